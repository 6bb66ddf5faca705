"""`arcscan accounting`."""

from __future__ import annotations

import math
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, cast

from backends.chunks import chunks
from backends.commands import Command, Context, Report, Table
from backends.text import ago, one_line
from scanner.arc.accounting import PAGE, AccountingDatabase, Target
from scanner.cli.export import Plain, csv_pieces, json_pieces
from scanner.cli.progress import progress
from scanner.cli.results import gap_words, names_among
from scanner.cli.results_tables import hours, key_title, period_words, short_id
from scanner.cli.tables import labelled
from scanner.cli.times import FORMS, local_time, time_argument, until_after
from scanner.history.selection import Selection
from scanner.history.store import Store
from scanner.reports import accounting
from scanner.reports.accounting import FIGURES, FINDINGS, KEYS, Audited, Balance, Summary, Sums
from scanner.site import Site

_KINDS = {
    accounting.MISSING: "missing from A-REX",
    accounting.DIFFERING: "A-REX has other figures",
    accounting.NO_CPU: "no CPU time",
    accounting.NO_VO: "no VO",
    accounting.PLACEHOLDER: "benchmark HEPSPEC:1.0",
    accounting.ADJUSTED: "arcscan gave A-REX a better figure",
    accounting.NOT_IN_STORE: "arcscan has no result to compare",
    accounting.NEVER_SUBMITTED: "never reached the batch system",
    accounting.UNFINISHED: "A-REX has not finished them yet",
}
_TOTALS = {
    "jobs": "Jobs",
    "core_hours": "Core-hours",
    "cpu_hours": "CPU hours",
    "cpu_efficiency": "CPU efficiency",
    "hs06_hours": "HS06 hours",
}
_SIDES = {
    "arex": "A-REX",
    "compared": "Compared",
    "batch": "Batch system",
    "difference": "Difference",
}
_UNITS = {"wall_s": "wall {} s", "cpu_s": "CPU {} s", "cores": "cores {}", "nodes": "nodes {}"}
_JOB_COLUMNS = (
    *("ended_at", "grid_id", "batch_id", "vo", "queue", "kinds", "differing", "benchmark"),
    *(f"{side}_{name}" for side in ("arex", "batch") for name in FIGURES),
)


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    since = f"jobs that A-REX finished from then (default: the store's beginning): {FORMS}"
    add("--since", metavar="TIME", type=time_argument, help=since)
    add("--until", metavar="TIME", type=time_argument, help="and before then")
    several = partial(add, nargs="+", action="extend", default=[])
    several("--vo", type=one_line, help="jobs of these VOs")
    either = partial(
        parser.add_mutually_exclusive_group().add_argument, nargs="+", action="extend", default=[]
    )
    keys, kinds = f"sum by any of {', '.join(KEYS)}", f"list the jobs of {', '.join(_KINDS)}"
    either("--by", metavar="KEY", type=partial(names_among, KEYS), help=keys)
    either("--list", metavar="KIND", type=partial(names_among, _KINDS), help=kinds)
    add("--csv", dest="form", action="store_const", const="csv", help="print CSV")


def _run(args: Namespace, context: Context) -> Iterator[Report | bytes]:
    site, until = cast(Site, context), until_after(args.since, args.until)
    store, database = Store(site), AccountingDatabase(site.arc)
    begins_at, targets = store.begins_at(), database.targets()
    if store.problem:
        raise OSError(store.problem)
    asked = Selection(args.since and args.since.instant, until, args.vo)
    selection = asked if args.since else asked._replace(since=begins_at and math.floor(begins_at))
    head = {"since": selection.since, "until": until, "store_begins_at": begins_at}
    keys = list(dict.fromkeys(name for names in args.by for name in names))
    kinds = {name for names in args.list for name in names}

    def audited(is_quiet: bool) -> Iterator[Audited]:
        with progress("Reading A-REX's records") as update:
            yield from accounting.audit(
                database, store, selection, (lambda _: None) if is_quiet else update
            )
        if store.problem:
            raise OSError(store.problem)

    if kinds:
        # On a terminal, the progress would be written into the list.
        jobs = (job for job in audited(sys.stdout.isatty()) if kinds.intersection(job.kinds))
        yield from _listed(args.form, head, jobs)
    else:
        summary = accounting.summarise(audited(is_quiet=False), keys)
        if args.form == "csv":
            yield from _sums_as_csv(keys, summary)
        else:
            data = {**head, "targets": [each._asdict() for each in targets], **_data(keys, summary)}
            yield Report(data, _shown(selection, targets, keys, summary))
    if gap := gap_words(store, asked, begins_at):
        sys.stdout.flush()
        print(f"arcscan: {gap}", file=sys.stderr)


def _listed(form: str, head: dict[str, Any], jobs: Iterable[Audited]) -> Iterator[Report | bytes]:
    if form == "json":
        yield from json_pieces(head, "jobs", map(_job_data, jobs))
    elif form == "csv":
        yield from csv_pieces(_JOB_COLUMNS, map(_job_cells, jobs))
    else:
        page = None
        for page in chunks(jobs, PAGE):
            yield Report(None, [_job_table(page)])
        if page is None:
            yield Report(None, ["No job is of that kind."])


def _job_data(job: Audited) -> dict[str, Any]:
    record, run = job.record, job.run
    return {
        "ended_at": job.ended_at,
        "grid_id": job.known.grid_id,
        "batch_id": run.batch_id if run else record and record.local_id,
        "vo": job.known.vo,
        "queue": job.known.queue,
        "kinds": job.kinds,
        "differing": list(job.differing),
        "benchmark": record and record.benchmark,
        **{f"arex_{name}": getattr(record, name, None) for name in FIGURES},
        **{f"batch_{name}": getattr(run, f"batch_{name}", None) for name in FIGURES},
    }


def _job_cells(job: Audited) -> dict[str, Any]:
    data = _job_data(job)
    batch_id = Plain(data["batch_id"]) if data["batch_id"].isdigit() else data["batch_id"]
    return {**data, "ended_at": Plain(local_time(job.ended_at, zone=False)), "batch_id": batch_id}


def _job_table(jobs: Iterable[Audited], title: str = "") -> Table:
    def row(job: Audited) -> list[object]:
        data = _job_data(job)

        def figures(side: str) -> str | None:
            values = {name: data[f"{side}_{name}"] for name in job.differing or ("wall_s", "cpu_s")}
            known = (_UNITS[name].format(round(n)) for name, n in values.items() if n is not None)
            return ", ".join(known) or None

        # A terminal would fold a long id, which could then not be copied.
        job_id = short_id(data["grid_id"], data["batch_id"] if sys.stdout.isatty() else "")
        return [job_id, data["vo"] or None, figures("arex"), figures("batch")]

    return Table(["Job", "VO", "A-REX", "Batch system"], map(row, jobs), title)


def _figures(sums: Sums) -> dict[str, float | None]:
    with_cpu = sums.core_s_with_cpu
    return {
        "jobs": sums.jobs,
        "core_hours": round(sums.core_s / 3600, 6),
        "cpu_hours": round(sums.cpu_s / 3600, 6),
        "cpu_efficiency": round(sums.cpu_s / with_cpu, 6) if with_cpu else None,
        "hs06_hours": round(sums.work_s / 3600, 6),
    }


def _sides(balance: Balance) -> dict[str, dict[str, float | None]]:
    compared, batch = _figures(balance.compared), _figures(balance.batch)

    def less(one: float | None, other: float | None) -> float | None:
        return None if one is None or other is None else round(one - other, 6)

    difference = {name: less(compared[name], batch[name]) for name in _TOTALS}
    arex = _figures(balance.arex)
    return {"arex": arex, "compared": compared, "batch": batch, "difference": difference}


def _data(keys: Sequence[str], summary: Summary) -> dict[str, Any]:
    groups = [
        {**{key: value or None for key, value in zip(keys, values)}, **_sides(balance)}
        for values, balance in summary.groups.items()
    ]
    kinds = {
        kind: {
            "jobs": tally.jobs,
            "core_hours": round(tally.core_s / 3600, 6),
            "examples": list(map(_job_data, tally.examples)),
        }
        for kind, tally in summary.tallies.items()
    }
    findings = {kind: kinds.pop(kind) for kind in FINDINGS}
    return {
        "total": _sides(summary.total),
        "groups": groups,
        "findings": findings,
        "remarks": kinds,
    }


def _sums_as_csv(keys: Sequence[str], summary: Summary) -> Iterator[bytes]:
    def cells(values: Sequence[str], balance: Balance) -> dict[str, object]:
        labels = zip(keys, values)
        sides = _sides(balance)
        return {
            **{key: Plain(value) if key in ("day", "month") else value for key, value in labels},
            **{f"{side}_{name}": sides[side][name] for name in _TOTALS for side in _SIDES},
        }

    groups = summary.groups if keys else {(): summary.total}
    columns = [*keys, *(f"{side}_{name}" for name in _TOTALS for side in _SIDES)]
    return csv_pieces(columns, (cells(values, balance) for values, balance in groups.items()))


def _shown(
    selection: Selection, targets: Sequence[Target], keys: Sequence[str], summary: Summary
) -> Iterator[Table | str]:
    published = [("Published", _published(target)) for target in targets]
    found = [kind for kind in FINDINGS if summary.tallies[kind].jobs]
    yield labelled(
        [
            ("Finished", period_words(selection)),
            *(published or [("Published", "never: arc.conf has no APEL or SGAS target")]),
            ("Findings", ", ".join(found) or "none"),
        ]
    )
    groups = dict(summary.groups)
    if len(groups) != 1:
        groups[("(all)",) * len(keys)] = summary.total
    rows = (row for values, balance in groups.items() for row in _balance_rows(values, balance))
    yield Table([*map(key_title, keys), "", *_SIDES.values()], rows)
    counts = [
        [kind, f"{tally.jobs:,}", hours(tally.core_s), _KINDS[kind]]
        for kind, tally in summary.tallies.items()
        if tally.jobs
    ]
    if counts:
        yield Table(["Kind", "Jobs", "Core-h", "Meaning"], counts)
    for kind in found:
        tally = summary.tallies[kind]
        more = f": the largest; --list {kind} has all" if tally.jobs > len(tally.examples) else ""
        yield _job_table(tally.examples, kind + more)


def _published(target: Target) -> str:
    name = target.name.removeprefix("arex/jura/")
    if target.published_at is None or target.published_until is None:
        return f"never to {name}"
    return f"{ago(target.published_at)} to {name}, up to {local_time(target.published_until)}"


def _balance_rows(values: Sequence[str], balance: Balance) -> Iterator[list[object]]:
    sides, labels = _sides(balance), [value or "-" for value in values]
    for name, title in _TOTALS.items():
        figures = [_amount(name, sides[side][name]) for side in ("arex", "compared", "batch")]
        difference, whole = sides["difference"][name], sides["batch"][name]
        change = _amount(name, difference and abs(difference))
        if difference and change:
            if not change.startswith("<"):
                change = ("+" if difference > 0 else "-") + change
            if whole and name != "cpu_efficiency":
                change += f" ({difference / whole:+.1%})"
        yield [*labels, title, *figures, change]
        labels = [""] * len(values)


def _amount(name: str, figure: float | None) -> str | None:
    if figure is None:
        return None
    if name == "cpu_efficiency":
        return f"{figure:.1%}"
    return f"{figure:,}" if name == "jobs" else hours(figure * 3600)


COMMAND = Command("check A-REX's accounting against the batch system", _add_arguments, _run)
