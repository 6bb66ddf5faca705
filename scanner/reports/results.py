"""Sums the store's results, in groups."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from backends.base import ConfigError
from scanner.history.selection import Selection
from scanner.history.store import Store, Sum

MOST_GROUPS = 75_000
# For each key of --by, the store's columns that it comes from.
KEYS = {
    "vo": ["vo"],
    "cause": ["cause"],
    "exit_code": ["code"],
    "message": ["message", "finding", "refusal"],
    "host": ["hosts"],
    "queue": ["queue"],
    "user": ["user"],
    "hour": [],
    "day": [],
}
# What makes one job's message differ from the next one's, though their trouble is the same.
_PARTICULARS = re.compile(
    r"; used \d+ \w+(?:, requested \d+ \w+)?(?=;|$)"
    r"|(?P<kept>\w://[^/\s]*/|(?<![^\s'\"(=])/[^/\s]+/)[^\s'\"]*[^\s'\":;,)]"
    r"|(?P<slot>slot)\S*@[\w.-]+"
)


class Group:
    """The jobs that agree in the keys."""

    __slots__ = (
        "core_s",
        "core_s_lost",
        "core_s_with_cpu",
        "cpu_s",
        "example",
        "example_batch_id",
        "example_rank",
        "failed",
        "jobs",
        "values",
        "wall_s",
    )

    def __init__(self, values: tuple[Any, ...] = ()) -> None:
        self.values = values  # of the keys, in their order
        self.jobs = self.failed = 0
        self.wall_s = self.cpu_s = self.core_s = self.core_s_lost = self.core_s_with_cpu = 0.0
        self.example, self.example_batch_id, self.example_rank = "", "", -math.inf

    def add(self, part: Sum | Group) -> None:
        self.jobs += part.jobs
        self.failed += part.failed
        self.wall_s += part.wall_s
        self.cpu_s += part.cpu_s
        self.core_s += part.core_s
        self.core_s_lost += part.core_s_lost
        self.core_s_with_cpu += part.core_s_with_cpu
        if part.example_rank > self.example_rank:
            self.example, self.example_batch_id = part.example, part.example_batch_id
            self.example_rank = part.example_rank

    @property
    def cpu_efficiency(self) -> float | None:
        return self.cpu_s / self.core_s_with_cpu if self.core_s_with_cpu else None


class Period(NamedTuple):
    """An hour or a day of the local clock."""

    start: float
    end: float


class Summary(NamedTuple):
    total: Group
    groups: list[Group]  # by time if that is a key, and then the largest first
    by_period: dict[Period, Group]  # each hour if that is a key, else each day, that has jobs


def summarise(
    store: Store, selection: Selection, keys: Sequence[str], progress: Callable[[float], None]
) -> Summary:
    """It asks for a period at a time, which keeps SQLite's sorts small and shows progress."""
    columns = [column for key in keys for column in KEYS[key]]
    total = Group()
    groups: dict[tuple[Any, ...], Group] = {}
    by_period: dict[Period, Group] = {}
    first_start: dict[tuple[Any, ...], float] = {}
    is_by_time = "hour" in keys or "day" in keys
    for period in _periods(store, selection, hourly="hour" in keys, progress=progress):
        until = period.end if selection.until is None else min(period.end, selection.until)
        since = period.start if selection.since is None else max(period.start, selection.since)
        start = datetime.fromtimestamp(period.start).astimezone()
        times = {"hour": start.isoformat(timespec="minutes"), "day": start.date().isoformat()}
        for part in store.sums(selection._replace(since=since, until=until), columns):
            values = tuple([times.get(key) or _value(key, part) for key in keys])
            if values not in groups:
                if len(groups) == MOST_GROUPS:
                    why = f"that makes over {MOST_GROUPS:,} groups"
                    raise ConfigError(f"{why}: ask for fewer keys or a shorter time")
                groups[values] = Group(values)
                if is_by_time:
                    first_start[values] = period.start
            groups[values].add(part)
            if period not in by_period:
                by_period[period] = Group()
            by_period[period].add(part)
    for each in by_period.values():
        total.add(each)
    ordered = sorted(
        groups.values(), key=lambda each: (first_start.get(each.values, 0), -each.jobs)
    )
    return Summary(total, ordered, by_period)


def period_at(instant: float, hourly: bool) -> Period:
    """A day may have 23 or 25 hours, and a zone's hours may start at half past."""
    local = datetime.fromtimestamp(math.floor(instant)).astimezone()
    if hourly:
        start = math.floor(instant) - local.minute * 60 - local.second
        return Period(start, start + 3600)
    midnight = datetime.combine(local.date(), datetime.min.time())
    return Period(midnight.timestamp(), (midnight + timedelta(days=1)).timestamp())


def reason(message: str, finding: str, refusal: str) -> str:
    """Why a job failed, in one line."""
    return ": ".join(filter(None, [message, finding, refusal]))


def without_particulars(message: str) -> str:
    return _PARTICULARS.sub(_masked, message)


def _periods(
    store: Store, selection: Selection, hourly: bool, progress: Callable[[float], None]
) -> Iterator[Period]:
    """Those in which some job ended."""
    first = at = store.begins_at(selection.since)
    until = math.inf if selection.until is None else selection.until
    last_end = -math.inf
    while first is not None and at is not None and at < until:
        progress((at - first) / max(min(until, time.time()) - first, 1))
        period = period_at(at, hourly)
        # A clock that is moved by half an hour would make two overlap.
        yield Period(max(period.start, last_end), period.end)
        last_end = period.end
        at = store.begins_at(last_end)


def _value(key: str, part: Sum) -> Any:
    if key == "message":
        columns = part.columns
        text = reason(columns["message"], columns["finding"], columns["refusal"])
        return without_particulars(text) or None
    if key == "host":
        return part.columns["hosts"].partition("\n")[0] or None
    (column,) = KEYS[key]
    value = part.columns[column]
    return None if value == "" else value


def _masked(found: re.Match[str]) -> str:
    kept = found["kept"] or found["slot"]
    return f"{kept}..." if kept else ""
