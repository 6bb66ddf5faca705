"""`arcscan compare`."""

from __future__ import annotations

import math
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any, cast

from backends.base import BackendUnavailable
from backends.commands import Command, Context, Report
from backends.text import duration_argument, moment, some
from scanner.cli.tables import labelled
from scanner.cli.times import FORMS, time_argument
from scanner.passes.standings import no_answer
from scanner.reports.compare import RESULT, Comparer, Comparison, Side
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
    totals = Counter[str]()
    if args.watch or args.duration:
        yield from _watch(comparer, totals, args)
        return
    try:
        differing = _count(comparer.new_comparisons(), totals)
    except BackendUnavailable as error:
        raise BackendUnavailable(no_answer(error)) from None
    listed = differing if args.all else differing[:_MOST_SHOWN]
    shown = [*map(_text, listed), _totals_text(comparer, totals, args.since.words)]
    if len(listed) < len(differing):
        shown.append(f"--all lists the other {len(differing) - len(listed)}.")
    yield Report({"jobs": list(map(_data, differing)), **_totals_data(comparer, totals)}, shown)


def _watch(comparer: Comparer, totals: Counter[str], args: Namespace) -> Iterator[Report | bytes]:
    """The differences as they appear, then the totals."""
    stop_at, status = time.monotonic() + (args.duration or math.inf), 0
    try:
        while True:
            try:
                comparer.judge_ahead()
                status, differing = 0, _count(comparer.new_comparisons(), totals)
            except BackendUnavailable as error:
                status, differing = 1, []
                yield Report({"jobs": []}, warnings=[no_answer(error)])
            if differing:
                yield Report({"jobs": list(map(_data, differing))}, list(map(_text, differing)))
                if not args.form:
                    yield b"\n"
            if time.monotonic() >= stop_at:
                break
            time.sleep(max(min(args.interval, stop_at - time.monotonic()), 0))
    except KeyboardInterrupt:
        pass
    yield Report(
        _totals_data(comparer, totals), [_totals_text(comparer, totals, "")], status=status
    )


def _count(comparisons: list[Comparison], totals: Counter[str]) -> list[Comparison]:
    """Returns those that differ, first the ones whose result does."""
    for each in comparisons:
        totals.update(each.differences)
        totals["compared" if each.ours else "without_record"] += 1
        totals["differing"] += bool(each.differences)
    differing = [each for each in comparisons if each.differences]
    return sorted(
        differing, key=lambda each: (RESULT not in each.differences, -each.job.accepted_at)
    )


def _totals_data(comparer: Comparer, totals: Counter[str]) -> dict[str, Any]:
    return {
        **{key: totals[key] for key in ("compared", "differing", "without_record")},
        "finished_by_arcscan": comparer.finished_by_us,
        "differences": {key: totals[key] for key in _TITLES},
    }


def _totals_text(comparer: Comparer, totals: Counter[str], period: str) -> str:
    kinds = [f"{title.lower()} {totals[key]}" for key, title in _TITLES.items() if totals[key]]
    kinds = [kind.replace("cpu", "CPU") for kind in kinds]
    unjudged = totals["without_record"]
    no_record = f"{unjudged} that the batch system has no record of; --watch can judge such jobs"
    return labelled(
        [
            ("Compared", f"{some(totals['compared'], 'job')} finished by stock {period}"),
            ("Different", f"{totals['differing']}" + (f": {', '.join(kinds)}" if kinds else "")),
            ("Left out", unjudged and no_record),
            ("Left out", comparer.finished_by_us and f"{comparer.finished_by_us} that arcscan finished itself"),
        ]
    )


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
