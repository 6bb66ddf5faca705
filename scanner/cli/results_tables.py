"""How `arcscan results` looks to a person."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from backends.commands import Table
from backends.text import one_line, span
from scanner.cli.tables import labelled
from scanner.cli.times import local_time
from scanner.history.rows import ResultRow
from scanner.history.selection import Selection
from scanner.reports.results import Group, Summary, period_at, reason

_MOST_GROUPS_SHOWN, _MOST_BARS = 50, 2000
_BAR_WIDTH = 36
_LONGEST_ID = 13


def period_words(selection: Selection) -> str:
    ends = {"from": selection.since, "until": selection.until}
    return " ".join(f"{word} {local_time(at)}" for word, at in ends.items() if at is not None)


def heading(selection: Selection, total: Group) -> str:
    failed = f", of which {_failures(total)} failed" if total.jobs else ""
    used = f"{hours(total.core_s)}, of which {hours(total.core_s_lost)} lost"
    return labelled(
        [
            ("Ended", period_words(selection)),
            ("Jobs", f"{total.jobs:,}{failed}"),
            ("Core-hours", total.jobs and used),
        ]
    )


def job_table(rows: Iterable[ResultRow]) -> Table:
    columns = ["Ended", "Job", "VO", "Host", "Wall", "Result"]
    return Table(columns, map(_job_row, rows), brief=sys.stdout.isatty())


def _job_row(row: ResultRow) -> list[object]:
    return [
        time.strftime("%m-%d %H:%M", time.localtime(row.dated_at)),
        _fitted(short_id(row.grid_id, row.batch_id)),
        row.vo or None,
        row.hosts.partition("\n")[0] or None,
        None if row.wall_s is None else span(row.wall_s),
        reason(row.message, row.finding, row.refusal) or row.cause,
    ]


def group_parts(keys: Sequence[str], summary: Summary, every: bool) -> Iterator[Table | str]:
    if not summary.groups:
        return
    is_by_time = "hour" in keys or "day" in keys
    if is_by_time:
        yield _bars(summary, hourly="hour" in keys)
    groups = summary.groups
    if not every and len(groups) > _MOST_GROUPS_SHOWN and set(keys) - {"hour", "day"}:
        largest = set(sorted(groups, key=lambda each: -each.jobs)[:_MOST_GROUPS_SHOWN])
        groups = [each for each in groups if each in largest]
    # A message is long, so it comes last.
    before = [key for key in keys if key != "message"]
    after = [key for key in keys if key == "message"]

    def cells(group: Group) -> list[object]:
        labels = {key: key_label(key, value) for key, value in zip(keys, group.values)}
        efficiency = group.cpu_efficiency
        return [
            *(labels[key] for key in before),
            f"{group.jobs:,}",
            _percent(group.jobs / summary.total.jobs),
            f"{group.failed:,}",
            hours(group.core_s),
            hours(group.core_s_lost),
            None if efficiency is None else _percent(efficiency),
            _fitted(short_id(group.example, group.example_batch_id)),
            *(labels[key] for key in after),
        ]

    figures = ["Jobs", "Share", "Failed", "Core-h", "Lost", "CPU", "Example"]
    yield Table([*map(key_title, before), *figures, *map(key_title, after)], map(cells, groups))
    ids = (short_id(each.example, each.example_batch_id) for each in groups)
    if cut := [each for each in ids if _fitted(each) != each]:
        yield "\n".join(["The examples in full:", *cut])
    if len(groups) < len(summary.groups):
        yield f"--all shows the {len(summary.groups) - len(groups):,} smaller groups."


def _bars(summary: Summary, hourly: bool) -> Table:
    """A period with no job gets its line too, since that may be the news."""
    failed_mark, other_mark = "█░" if "utf" in sys.stdout.encoding.lower() else "#."
    by_start = {period.start: group for period, group in summary.by_period.items()}
    period, last_start = period_at(min(by_start), hourly), max(by_start)
    while period.start < last_start and len(by_start) < _MOST_BARS:
        by_start.setdefault(period.start, Group())
        period = period_at(period.end, hourly)
    scale = _BAR_WIDTH / max(group.jobs for group in by_start.values())

    def length(jobs: int) -> int:
        return jobs and max(round(jobs * scale), 1)

    rows = [
        [
            time.strftime("%Y-%m-%d %H:%M" if hourly else "%Y-%m-%d", time.localtime(start)),
            f"{group.jobs:,}",
            _failures(group) if group.jobs else None,
            failed_mark * length(group.failed) + other_mark * length(group.jobs - group.failed),
        ]
        for start, group in sorted(by_start.items())
    ]
    legend = f"{failed_mark} failed  {other_mark} succeeded"
    return Table(["Hour" if hourly else "Day", "Jobs", "Failed", legend], rows)


def key_label(key: str, value: Any) -> Any:
    return value[: len("2027-01-04T02:00")].replace("T", " ") if key == "hour" else value


def key_title(key: str) -> str:
    return "VO" if key == "vo" else key.replace("_", " ").capitalize()


def short_id(grid_id: str, batch_id: str) -> str:
    """`explain` takes either, and ARC 6's grid ids would fill the line."""
    return batch_id if batch_id and len(grid_id) > _LONGEST_ID else grid_id


def _fitted(job_id: str) -> str:
    return one_line(job_id, _LONGEST_ID) if sys.stdout.isatty() else job_id


def _failures(group: Group) -> str:
    return f"{group.failed:,} ({_percent(group.failed / group.jobs)})"


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def hours(seconds: float) -> str:
    count = seconds / 3600
    return "<0.01" if 0 < count < 0.01 else f"{count:,.{2 if 0 < count < 10 else 0}f}"
