"""`arcscan compare`."""

from __future__ import annotations

import math
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any, cast

from backends.base import BackendUnavailable
from backends.commands import Command, Context, Report, Table
from backends.text import duration_argument, moment, some
from scanner.cli.results_tables import hours
from scanner.cli.tables import labelled
from scanner.cli.times import FORMS, time_argument
from scanner.passes.standings import no_answer
from scanner.reports.compare import RESULT, Comparer, Comparison, Side, Totals
from scanner.site import Site

_MOST_SHOWN = 20
_TITLES = {
    RESULT: "Result",
    "wall_s": "Wall time",
    "cpu_s": "CPU time",
    "resident_kb": "Resident memory",
    "virtual_kb": "Virtual memory",
    "cores": "Cores",
    "started_at": "Start",
    "ended_at": "End",
}
_PUBLISHED = {
    "wall_s": "Wall hours",
    "core_s": "Core-hours",
    "cpu_s": "CPU hours",
    "nodes": "Node count",
}


def _add_arguments(parser: ArgumentParser) -> None:
    def add_time(flag: str, effect: str, **more: Any) -> None:
        parser.add_argument(flag, metavar="TIME", type=duration_argument, help=effect, **more)

    since = f"take the jobs that finished from then (default: 1h): {FORMS}"
    parser.add_argument("--since", metavar="TIME", type=time_argument, default="1h", help=since)
    parser.add_argument(
        "--watch", action="store_true", help="go on until Ctrl-C, and judge jobs as they end"
    )
    add_time("--for", "watch for this long", dest="duration")
    add_time("--interval", "while watching, between two looks (default: 15s)", default=15.0)
    parser.add_argument("--all", action="store_true", help=f"list more than {_MOST_SHOWN} jobs")


def _run(args: Namespace, context: Context) -> Iterator[Report | bytes]:
    comparer = Comparer(cast(Site, context), args.since.instant)
    totals = Totals()
    if args.watch or args.duration:
        yield from _watch(comparer, totals, args)
        return
    try:
        differing = totals.add(comparer.new_comparisons())
    except BackendUnavailable as error:
        raise BackendUnavailable(no_answer(error)) from None
    notable = [each for each in differing if not each.is_memory_alone]
    listed = differing if args.all else notable[:_MOST_SHOWN]
    shown = [*map(_text, listed), *_totals_shown(comparer, totals, args.since.words, args.all)]
    if len(listed) < len(differing):
        shown.append(f"--all lists the other {len(differing) - len(listed)}.")
    yield Report({"jobs": list(map(_data, differing)), **_totals_data(comparer, totals)}, shown)


def _watch(comparer: Comparer, totals: Totals, args: Namespace) -> Iterator[Report | bytes]:
    """The differences as they appear, then the totals."""
    stop_at, status = time.monotonic() + (args.duration or math.inf), 0
    try:
        while True:
            try:
                comparer.judge_ahead()
                status, differing = 0, totals.add(comparer.new_comparisons())
            except BackendUnavailable as error:
                status, differing = 1, []
                yield Report({"jobs": []}, warnings=[no_answer(error)])
            if differing:
                listed = [each for each in differing if args.all or not each.is_memory_alone]
                yield Report({"jobs": list(map(_data, differing))}, map(_text, listed))
                if listed and not args.form:
                    yield b"\n"
            if time.monotonic() >= stop_at:
                break
            time.sleep(max(min(args.interval, stop_at - time.monotonic()), 0))
    except KeyboardInterrupt:
        pass
    shown = _totals_shown(comparer, totals, "", args.all)
    yield Report(_totals_data(comparer, totals), shown, status=status)


def _totals_data(comparer: Comparer, totals: Totals) -> dict[str, Any]:
    return {
        "compared": totals.compared,
        "differing": totals.differing,
        "memory_alone": totals.memory_alone,
        "without_record": totals.without_record,
        "finished_by_arcscan": comparer.finished_by_us,
        "differences": {key: totals.differences[key] for key in _TITLES},
        "published": {"stock": totals.stock, "ours": totals.ours},
        "results": [{**change._asdict(), "jobs": jobs} for change, jobs in totals.changes.items()],
    }


def _totals_shown(
    comparer: Comparer, totals: Totals, period: str, every: bool
) -> Iterator[Table | str]:
    counts = {title.lower(): totals.differences[key] for key, title in _TITLES.items()}
    kinds = ", ".join(f"{title} {jobs}" for title, jobs in counts.items() if jobs)
    unjudged, own, memory = totals.without_record, comparer.finished_by_us, totals.memory_alone
    no_record = f"{unjudged} that the batch system has no record of; --watch can judge such jobs"
    yield labelled(
        [
            ("Compared", f"{some(totals.compared, 'job')} finished by stock {period}"),
            ("Different", f"{totals.differing}" + (kinds and f": {kinds.replace('cpu', 'CPU')}")),
            ("Memory", memory and f"{some(memory, 'job')} with no other difference"),
            ("Left out", unjudged and no_record),
            ("Left out", own and f"{own} that arcscan finished itself"),
        ]
    )
    if changes := list(totals.changes.items()):
        rows = [
            [jobs, change.stock, change.ours + " (was a success)" * change.fails_a_success]
            for change, jobs in (changes if every else changes[:_MOST_SHOWN])
        ]
        yield Table(["Jobs", "Stock's result", "Ours"], rows)
    if totals.compared:
        rows = [_moved(name, totals.stock[name], totals.ours[name]) for name in _PUBLISHED]
        yield Table(["Published", "Stock", "Ours", "Change"], rows)


def _moved(name: str, stock: float, ours: float) -> list[object]:
    amounts = [f"{each:,.0f}" if name == "nodes" else hours(each) for each in (stock, ours)]
    change = "0" if ours == stock else f"{ours / stock - 1:+.1%}" if stock else None
    return [_PUBLISHED[name], *amounts, change]


def _text(comparison: Comparison) -> str:
    job, stock, ours = comparison.job, comparison.stock, comparison.ours
    lines = []
    for name in comparison.differences:
        theirs, mine = (_value(name, side) for side in (stock, cast(Side, ours)))
        title = f"  {_TITLES[name]:15}"
        if name == RESULT:
            lines += [(title, f"stock: {theirs}"), ("", f"ours: {mine}")]
        else:
            lines.append((title, f"stock: {theirs}, ours: {mine}"))
    return f"{labelled([(f'Job {job.batch_id}', job.grid_id)])}\n{labelled(lines)}"


def _value(name: str, side: Side) -> str:
    if name == RESULT:
        return str(side.line)
    figure = side.usage.get(name)
    if figure is None:
        return "none"
    if name.endswith("_at"):
        return moment(figure).removesuffix(" UTC")
    if name.endswith("_kb"):
        return f"{math.ceil(figure / 1024)} MB"
    return f"{figure:.0f} s" if name.endswith("_s") else f"{figure:.0f}"


def _data(comparison: Comparison) -> dict[str, Any]:
    sides = {"stock": comparison.stock, "ours": cast(Side, comparison.ours)}
    return {
        "grid_id": comparison.job.grid_id,
        "batch_id": comparison.job.batch_id,
        "differences": comparison.differences,
        "exact": comparison.exact,
        **{who: {**side.line._asdict(), **side.usage} for who, side in sides.items()},
    }


COMMAND = Command(
    "list the jobs for which the stock scanner's result differs", _add_arguments, _run
)
