"""Turns OAR's bookings into intervals, and finds room in them."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from backends.oar.records import STARTED_STATES, Booking, Resource
from backends.oar.sources import Schedule
from backends.text import natural

KINDS = ("host", "vlan", "subnet")
# A job that has outlived its wall time still has its resources. OAR looks again this often.
_OVERDUE_S = 60


# A plan can have a million intervals, so they are made once, in the form that --json prints.
class Busy(TypedDict):
    start: int
    end: int
    jobs: list[int]


class Free(TypedDict):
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


class _Span(NamedTuple):
    start: int
    end: int
    job_id: int
    slots: tuple[int, ...]


class _Window(NamedTuple):
    """When a job of some duration could start on a host."""

    host: str
    first: int
    last: float


def plan(schedule: Schedule, now: int, ignore_besteffort: bool = False) -> list[Line]:
    groups: dict[tuple[str, str], list[Resource]] = defaultdict(list)
    for resource in schedule.resources:
        if resource.kind and resource.usable(now):
            groups[resource.kind, resource.name].append(resource)
    lines = [Line(kind, name, [], []) for kind, name in groups]
    position_of = {each.id: at for at, group in enumerate(groups.values()) for each in group}
    bookings = [each for each in schedule.bookings if not (ignore_besteffort and each.besteffort)]
    # In the order of their starts, a job can only extend a line's last interval or follow it.
    for start, end, job_id, slots in sorted(_span(booking, now) for booking in bookings):
        for position in set(map(position_of.get, slots)) if end > now else ():
            if position is not None:
                busy = lines[position].busy
                if not busy or start > (last := busy[-1])["end"]:
                    busy.append({"start": start, "end": end, "jobs": [job_id]})
                else:
                    last["jobs"].append(job_id)
                    last["end"] = max(last["end"], end)
    for line, group in zip(lines, groups.values()):
        last_day = min(filter(None, (each.available_until for each in group)), default=None)
        line.free.extend(_between(line.busy, now, last_day))
    return sorted(lines, key=lambda line: (KINDS.index(line.kind), natural(line.name), line.name))


def first_opening(lines: Sequence[Line], hosts: int, duration_s: int) -> Opening | None:
    """The first time at which that many hosts are each free for that long."""
    windows = [
        _Window(line.name, free["start"], last)
        for line in lines
        if line.kind == "host"
        for free in line.free
        if (last := (free["end"] or math.inf) - duration_s) >= free["start"]
    ]
    closings = sorted(window.last for window in windows)
    for opened, moment in enumerate(sorted(window.first for window in windows), 1):
        if opened - bisect_left(closings, moment) >= hosts:
            return Opening(moment, [w.host for w in windows if w.first <= moment <= w.last])
    return None


def _span(booking: Booking, now: int) -> _Span:
    start, end = max(booking.start, now), booking.start + booking.wall_limit_s
    if booking.state in STARTED_STATES:
        start, end = now, end if end > now else now + _OVERDUE_S
    return _Span(start, end, booking.job_id, booking.slots)


def _between(busy: list[Busy], now: int, last_day: int | None) -> list[Free]:
    starts = [now, *(each["end"] for each in busy)]
    ends: list[int | None] = [*(each["start"] for each in busy), None]
    if last_day:
        ends = [min(end or last_day, last_day) for end in ends]
    return [
        {"start": start, "end": end} for start, end in zip(starts, ends) if not end or start < end
    ]
