"""How a job ended, from its user log: all there is at a site that keeps no history."""

from __future__ import annotations

import re
import time
from typing import NamedTuple

from backends.base import Cause, Ending, Evidence, Job, Usage
from backends.condor.ending import OWN_POLICY, interrupted, limit_of_hold, removed_for

_EXECUTING, _EVICTED, _TERMINATED, _IMAGE_SIZE, _ABORTED, _HELD, _RELEASED = 1, 4, 5, 6, 9, 12, 13
_SHADOW_EXCEPTION, _RECONNECT_FAILED = 7, 24
_STOPPED_FOR_REMOVAL = 1023  # the code of the eviction that a removal itself causes
_HEADER = r"(\d{3}) \((\d{1,18})\.\d+\.\d+\) (\S+)[ T](\d\d:\d\d:\d\d)(?:\.\d+)?(Z?) "
_CPU = r"(\d{1,6}) (\d\d):(\d\d):(\d\d)"


class _Event(NamedTuple):
    kind: int
    instants: tuple[float, ...]  # two, in the hour that summer time's end repeats
    text: str

    @property
    def first_line(self) -> str:
        return "".join(self.text.split("\n")[1:2]).strip()

    @property
    def codes(self) -> tuple[int | None, ...]:
        """Of a hold, and in newer releases of an eviction."""
        found = (self.find(rf"\b{word} (\d{{1,9}})") for word in ("Code", "Subcode"))
        return tuple(int(code) if code else None for code in found)

    def find(self, pattern: str) -> str:
        found = re.search(pattern, self.text)
        return found[1] if found else ""

    def nearest(self, instant: float) -> float | None:
        return min(self.instants, key=lambda each: abs(each - instant), default=None)


def read_user_log(job: Job, text: str, written_at: float) -> Evidence:
    events = []
    for chunk in text.split("\n...\n"):
        header = re.match(_HEADER, chunk)
        if header and str(int(header[2])) == job.batch_id:
            events.append(_Event(int(header[1]), _instants(*header.groups()[2:]), chunk))
    last = {event.kind: event for event in events}
    final = last.get(_TERMINATED) or last.get(_ABORTED)
    if final is None:
        return Evidence()
    usage = _usage(events, last, final, written_at)
    ending = _completion(final) if final.kind == _TERMINATED else _removal(events, final, usage)
    return Evidence(ending._replace(usage=usage))


def _completion(event: _Event) -> Ending:
    if code := event.find(r"\(return value (\d{1,3})\)"):
        return Ending(Cause.EXITED, exit_code=int(code))
    signal = event.find(r"\(signal (\d{1,2})\)")
    words = signal and f"ExitReason: died on signal {signal}"
    return Ending(Cause.SIGNALLED, words, signal=int(signal) if signal else None)


def _removal(events: list[_Event], final: _Event, usage: Usage) -> Ending:
    reason = final.first_line
    kinds = [event.kind for event in events]
    started = _EXECUTING in kinds
    since_start = events[len(kinds) - kinds[::-1].index(_EXECUTING) :] if started else events
    later = {event.kind: event for event in since_start}
    hold = later.get(_HELD) if started or _RELEASED not in later else None
    hold_reason = hold.first_line if hold else ""
    if hold and (limit := limit_of_hold(*hold.codes)):
        return Ending(Cause.OVER_LIMIT, limit=limit, hold_reason=hold_reason)
    removal = removed_for(reason, hold_reason)
    if not (started and reason.startswith(OWN_POLICY)):
        return removal
    stop = later.get(_EVICTED) or later.get(_RECONNECT_FAILED) or later.get(_SHADOW_EXCEPTION)
    if stop and stop.codes[0] != _STOPPED_FOR_REMOVAL and (_RELEASED in later or not hold):
        if limit := limit_of_hold(*stop.codes):
            return Ending(Cause.OVER_LIMIT, limit=limit)
        return interrupted("".join(usage.hosts), "", hold_reason)
    # The log does not say which clause of the policy held.
    return removal._replace(cause=Cause.KILLED)


def _usage(
    events: list[_Event], last: dict[int, _Event], final: _Event, written_at: float
) -> Usage:
    start = last.get(_EXECUTING)
    if start is None:
        return Usage(ended_at=final.nearest(written_at))
    stop = last.get(_TERMINATED) or last.get(_EVICTED) or final
    ended_at = stop.nearest(written_at)
    busy_s = stop.find(r"TimeSlotBusy \(s\) +: +(\d{1,9})")
    started_at = start.nearest(ended_at - int(busy_s or 0)) if ended_at else None
    elapsed_s = max(ended_at - started_at, 0) if ended_at and started_at else None
    cpu = re.search(rf"Usr {_CPU}, Sys {_CPU} +- +Run Remote Usage", stop.text)
    samples = [event for event in events if event.kind == _IMAGE_SIZE]

    def peak(pattern: str) -> int | None:
        return max((int(sample.find(pattern) or 0) for sample in samples), default=0) or None

    host = start.find(r"SlotName: (\S+)").rpartition("@")[2] or start.find(r"alias=([\w.-]+)")
    return Usage(
        wall_s=int(busy_s) if busy_s else elapsed_s,
        user_cpu_s=_seconds(*cpu.groups()[:4]) if cpu else None,
        system_cpu_s=_seconds(*cpu.groups()[4:]) if cpu else None,
        resident_kb=peak(r"\t(\d{1,12}) +- +ResidentSetSize"),
        virtual_kb=peak(r"Image size of job updated: (\d{1,12})"),
        started_at=started_at,
        ended_at=ended_at,
        cores=int(start.find(r"\tCpus = (\d{1,6})") or 0) or None,
        hosts=(host,) if host else (),
    )


def _seconds(days: str, hours: str, minutes: str, seconds: str) -> int:
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + int(seconds)


def _instants(day: str, clock: str, utc: str) -> tuple[float, ...]:
    """What a time on the CE's clock can mean. The oldest format has no year, and is not used."""
    from datetime import datetime, timezone

    try:
        shown = datetime.fromisoformat(f"{day} {clock}")
        if not 1970 < shown.year < time.gmtime().tm_year + 2:
            return ()
    except ValueError:
        return ()
    if utc:
        return (shown.replace(tzinfo=timezone.utc).timestamp(),)
    return tuple({shown.replace(fold=fold).timestamp() for fold in (0, 1)})
