"""`arcscan condor queue`: how many jobs the local schedd has."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from backends.base import BackendUnavailable
from backends.commands import Command, Context, Gauge, Report, Table
from backends.condor.bindings import local_schedd
from backends.condor.pool import query
from backends.condor.pool.query import number_of

COUNTS = ("jobs", "idle", "running", "held")
_GROUP_ATTRIBUTES = {"owner": "Owner", "queue": "NordugridQueue"}
# By JobStatus. Like the schedd's summary, a job that is sending its output counts as running.
_STATES = {1: "idle", 2: "running", 5: "held", 6: "running"}
_USAGE_ATTRIBUTES = [
    *("JobStatus", "RequestCpus", "RequestMemory", "ResidentSetSize_RAW"),
    *("JobCurrentStartDate", "ServerTime", "RemoteUserCpu", "RemoteSysCpu"),
]
_USAGE_HELP = {
    "cores": "Cores that running jobs asked for",
    "requested_memory_bytes": "Memory that running jobs asked for",
    "used_memory_bytes": "Resident memory of running jobs",
    "wall_seconds": "Time since running jobs started, summed",
    "cpu_efficiency": "CPU time of running jobs over their wall time times cores",
}


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by", choices=list(_GROUP_ATTRIBUTES), help="add up counts and usage for each of these"
    )
    query.add_repetition(parser)
    query.add_timeout(parser)


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    def question(htcondor: Any) -> dict[str, Any]:
        schedd = local_schedd(htcondor)
        if not args.by:
            # The totals are kept up to date, so the schedd need not look at any job.
            (summary,) = schedd.query(limit=0, opts=htcondor.QueryOpt.SummaryOnly)
            return {name: summary["Allusers" + name.title()] for name in COUNTS}
        # The summary leaves out the scheduler universe too.
        attributes = [_GROUP_ATTRIBUTES[args.by], *_USAGE_ATTRIBUTES]
        return aggregate(schedd.query("JobUniverse =!= 7", attributes), args.by)

    for number in query.rounds(args):
        try:
            totals = query.ask("the schedd", question, context.options, args.timeout)
        except BackendUnavailable as error:
            if not args.interval:
                raise
            unknown = dict.fromkeys(COUNTS)
            shown = [] if args.by else [_counts_text(unknown, number)]
            yield Report({**unknown, "error": str(error)}, shown, [str(error)], status=1)
        else:
            yield _grouped_report(totals, args.by) if args.by else _counts_report(totals, number)


def aggregate(ads: list[Any], by: str) -> dict[str, Any]:
    """The four counts, and under "groups" those and the running jobs' usage for each group."""
    sums: dict[str | None, dict[str, float]] = defaultdict(lambda: defaultdict(int))
    for ad in ads:
        group = sums[query.text_of(ad, _GROUP_ATTRIBUTES[by])]
        state = _STATES.get(int(number_of(ad, "JobStatus")), "other")
        group["jobs"] += 1
        group[state] += 1
        if state != "running":
            continue
        cores = number_of(ad, "RequestCpus") or 1
        group["cores"] += cores
        group["requested"] += number_of(ad, "RequestMemory") * 2**20
        group["used"] += number_of(ad, "ResidentSetSize_RAW") * 2**10
        if started_at := number_of(ad, "JobCurrentStartDate"):
            wall_s = max(number_of(ad, "ServerTime") - started_at, 0)
            group["wall"] += wall_s
            group["core_s"] += wall_s * cores
            group["cpu_s"] += number_of(ad, "RemoteUserCpu") + number_of(ad, "RemoteSysCpu")

    totals: Counter[str] = Counter(dict.fromkeys(COUNTS, 0))
    groups = []
    for name, group in sorted(sums.items(), key=lambda item: item[0] or ""):
        counts = {count: int(group[count]) for count in COUNTS}
        totals.update(counts)
        usage = [round(group[key]) for key in ("cores", "requested", "used", "wall")]
        efficiency = round(group["cpu_s"] / group["core_s"], 4) if group["core_s"] else None
        groups.append({by: name, **counts, **dict(zip(_USAGE_HELP, [*usage, efficiency]))})
    return {**totals, "groups": groups}


def _counts_text(counts: Mapping[str, int | None], round_number: int) -> str:
    figures = ["-" if counts[name] is None else counts[name] for name in COUNTS]
    lines: list[Sequence[object]] = [figures] if round_number else [COUNTS, figures]
    return "\n".join(" ".join(f"{cell:>7}" for cell in line) for line in lines)


def _counts_report(counts: Mapping[str, int], round_number: int) -> Report:
    gauges = [
        Gauge(f"arcscan_condor_queue_{name}", f"The schedd's count of {name}", [({}, counts[name])])
        for name in COUNTS
    ]
    return Report(counts, [_counts_text(counts, round_number)], gauges=gauges)


def _grouped_report(totals: Mapping[str, Any], by: str) -> Report:
    groups = totals["groups"]
    rows = [
        [
            *(group[key] for key in (by, *COUNTS, "cores")),
            f"{group['requested_memory_bytes'] / 2**30:.1f}",
            f"{group['used_memory_bytes'] / 2**30:.1f}",
            f"{group['wall_seconds'] / 3600:.1f}",
            None if group["cpu_efficiency"] is None else f"{group['cpu_efficiency']:.0%}",
        ]
        for group in groups
    ]
    columns = [*map(str.title, (by, *COUNTS)), "Cores", "AskedGiB", "UsedGiB", "WallH", "CPU"]
    helps = {**{name: f"Count of {name}" for name in COUNTS}, **_USAGE_HELP}
    gauges = [
        Gauge(
            f"arcscan_condor_by_{by}_{key}",
            f"{text}, by {by}",
            [({by: group[by] or ""}, group[key]) for group in groups if group[key] is not None],
        )
        for key, text in helps.items()
    ]
    return Report(totals, [Table(columns, rows)], gauges=gauges)


COMMAND = Command("count the schedd's jobs", _add_arguments, _run, has_gauges=True)
