"""Turns OAR's bookings into intervals, and finds room in them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from backends.oar.ordering import natural
from backends.oar.records import STARTED_STATES
from backends.oar.sources import Schedule

KINDS = ("host", "vlan", "subnet")
# A job that has outlived its wall time still has its resources. OAR looks again this often.
_OVERDUE_S = 60


class Busy(NamedTuple):
    start: int
    end: int
    jobs: list[int]


class Free(NamedTuple):
    start: int
    end: int | None


class Line(NamedTuple):
    """A host is busy while any of its usable resources is."""

    kind: str
    name: str
    busy: list[Busy]
    free: list[Free]


class Opening(NamedTuple):
    start: int
    hosts: list[str]  # all that are free for long enough


def plan(schedule: Schedule, now: int, ignore_besteffort: bool = False) -> list[Line]:
    line_of: dict[int, tuple[str, str]] = {}
    last_day: dict[tuple[str, str], int] = {}
    for resource in schedule.resources:
        if resource.kind and resource.usable(now):
            line = line_of[resource.id] = resource.kind, resource.name
            if until := resource.available_until:
                last_day[line] = min(until, last_day.get(line, until))
    spans: dict[tuple[str, str], list[tuple[int, int, int]]] = defaultdict(list)
    for booking in schedule.bookings:
        start, end = max(booking.start, now), booking.start + booking.wall_limit_s
        if booking.state in STARTED_STATES:
            start, end = now, end if end > now else now + _OVERDUE_S
        if end > now and not (ignore_besteffort and booking.besteffort):
            for line in {line_of[slot] for slot in booking.slots if slot in line_of}:
                spans[line].append((start, end, booking.job_id))
    lines = []
    for line in sorted(set(line_of.values()), key=lambda k: (KINDS.index(k[0]), natural(k[1]), k)):
        busy = _merged(spans[line])
        lines.append(Line(*line, busy, _between(busy, now, last_day.get(line))))
    return lines


def first_opening(lines: Sequence[Line], hosts: int, duration_s: int) -> Opening | None:
    """The first time at which that many hosts are each free for that long."""
    windows = [
        (line.name, free.start, None if free.end is None else free.end - duration_s)
        for line in lines
        if line.kind == "host"
        for free in line.free
        if free.end is None or free.end - free.start >= duration_s
    ]
    changes = Counter(first for _, first, _ in windows)
    changes.subtract(last + 1 for _, _, last in windows if last is not None)
    ready = 0
    for moment in sorted(changes):
        ready += changes[moment]
        if ready >= hosts:
            names = [n for n, a, b in windows if a <= moment and (b is None or moment <= b)]
            return Opening(moment, names)
    return None


def _merged(spans: list[tuple[int, int, int]]) -> list[Busy]:
    merged: list[Busy] = []
    for start, end, job in sorted(spans):
        if merged and start <= merged[-1].end:
            last = merged[-1]
            last.jobs.append(job)
            merged[-1] = Busy(last.start, max(last.end, end), last.jobs)
        else:
            merged.append(Busy(start, end, [job]))
    return merged


def _between(busy: list[Busy], now: int, last_day: int | None) -> list[Free]:
    starts = [now, *(each.end for each in busy)]
    ends: list[int | None] = [*(each.start for each in busy), None]
    if last_day:
        ends = [min(end or last_day, last_day) for end in ends]
    return [Free(start, end) for start, end in zip(starts, ends) if end is None or start < end]
