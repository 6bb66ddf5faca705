"""How a job ended, from its user log: all there is at a site that keeps no history."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from typing import NamedTuple

from backends.base import Cause, Ending, Evidence, Job, Usage, WrapperDecides
from backends.condor.ending import OWN_POLICY, interrupted, over_limit, removed_for
from backends.condor.policy import Blame, Stop, is_a_persons, limit_of_policy, limit_of_stop

_EXECUTING, _EVICTED, _TERMINATED, _IMAGE_SIZE, _ABORTED, _HELD, _RELEASED = 1, 4, 5, 6, 9, 12, 13
_SHADOW_EXCEPTION, _RECONNECT_FAILED = 7, 24
_STOPPED_FOR_REMOVAL = 1023  # the code of the eviction that a removal itself causes
_HEADER = (
    r"(?P<kind>\d{3}) \((?P<cluster>\d{1,18})\.\d+\.\d+\) "
    r"(?P<day>\S+)[ T](?P<clock>\d\d:\d\d:\d\d)(?:\.\d+)?(?P<utc>Z?) "
)


class _Event(NamedTuple):
    kind: int
    instants: tuple[float, ...]  # several without a year, or in the hour that autumn repeats
    text: str

    @property
    def first_line(self) -> str:
        return "".join(self.text.split("\n")[1:2]).strip()

    @property
    def stop(self) -> Stop:
        """Of a hold. An eviction has codes only in newer releases."""
        code, subcode = (self.find(rf"\b{word} (\d{{1,9}})") for word in ("Code", "Subcode"))
        # An eviction's reason follows its usage.
        after_usage = self.find(r"Received By Job\n\t(?!Partitionable)(?:Reason: )?(.*)")
        reason = after_usage if self.kind == _EVICTED else self.first_line
        return Stop(reason, int(code) if code else None, int(subcode) if subcode else None)

    def find(self, pattern: str) -> str:
        found = re.search(pattern, self.text)
        return found[1] if found else ""

    def nearest(self, instant: float) -> float | None:
        return min(self.instants, key=lambda each: abs(each - instant), default=None)


def read_user_log(job: Job, text: str, written_at: float) -> Evidence:
    events = []
    for chunk in text.split("\n...\n"):
        header = re.match(_HEADER, chunk)
        if header and str(int(header["cluster"])) == job.batch_id:
            events.append(_Event(int(header["kind"]), _instants(header, written_at), chunk))
    starts = [index for index, event in enumerate(events) if event.kind == _EXECUTING]
    # What stopped an earlier attempt says nothing about the one that ran last.
    attempt = events[max(starts, default=0) :]
    last = {event.kind: event for event in attempt}
    final = last.get(_TERMINATED) or last.get(_ABORTED)
    if final is None:
        return Evidence()
    usage = _usage(events, last, final, written_at)
    ending = _completion(final) if final.kind == _TERMINATED else _removal(attempt, final, usage)
    return Evidence(ending._replace(usage=usage))


def _completion(event: _Event) -> Ending:
    if code := event.find(r"\(return value (\d{1,3})\)"):
        return Ending(Cause.EXITED, exit_code=int(code))
    signal = event.find(r"\(signal (\d{1,2})\)")
    words = signal and f"ExitReason: died on signal {signal}"
    return Ending(Cause.SIGNALLED, words, signal=int(signal) if signal else None)


def _removal(attempt: list[_Event], final: _Event, usage: Usage) -> Ending:
    reason = final.first_line
    last = {event.kind: event for event in attempt}
    started = _EXECUTING in last
    holds = [event.kind for event in attempt if event.kind in (_HELD, _RELEASED)]
    still_held = holds[-1:] == [_HELD]
    hold = last[_HELD].stop if _HELD in last and (started or still_held) else None
    blame = limit_of_stop(hold, usage) if hold else Blame()
    if blame.limit:
        return over_limit(blame.limit, hold=hold)
    removal = removed_for(reason, hold)
    if not started:
        return removal
    left = last.get(_EVICTED) or last.get(_RECONNECT_FAILED) or last.get(_SHADOW_EXCEPTION)
    eviction = left.stop if left and left.stop.code != _STOPPED_FOR_REMOVAL else None
    is_policy = not is_a_persons(reason)
    if is_policy and eviction and not still_held:
        if limit := limit_of_stop(eviction, usage).limit:
            return over_limit(limit)
        if reason.startswith(OWN_POLICY):
            return interrupted("".join(usage.hosts), "", hold)
    if is_policy and not hold and not reason.startswith(OWN_POLICY):
        blame = limit_of_policy(reason, usage)
        if blame.limit:
            return over_limit(blame.limit, removal.words)
    if blame.suspects or reason.startswith(OWN_POLICY):
        # The log lacks the job's limits. The scanner knows them, and sees if one was reached.
        rule = removal.wrapper_decides or WrapperDecides.NEVER
        return removal._replace(cause=Cause.KILLED, wrapper_decides=rule)
    return removal


def _usage(
    events: list[_Event], last: dict[int, _Event], final: _Event, written_at: float
) -> Usage:
    start = last.get(_EXECUTING)
    if start is None:
        return Usage(ended_at=final.nearest(written_at))
    stop = last.get(_TERMINATED) or last.get(_EVICTED) or last.get(_HELD) or final
    ended_at = stop.nearest(written_at)
    busy_s = stop.find(r"TimeSlotBusy \(s\) +: +(\d{1,9})")
    started_at = start.nearest(ended_at - int(busy_s or 0)) if ended_at else None
    elapsed_s = max(ended_at - started_at, 0) if ended_at and started_at else None
    cpu = stop.find(r"(Usr .*) +- +Run Remote Usage")
    samples = [event for event in events if event.kind == _IMAGE_SIZE]

    def peak(pattern: str) -> int | None:
        return max((int(sample.find(pattern) or 0) for sample in samples), default=0) or None

    host = start.find(r"SlotName: (\S+)").rpartition("@")[2] or start.find(r"alias=([\w.-]+)")
    return Usage(
        wall_s=int(busy_s) if busy_s else elapsed_s,
        user_cpu_s=_seconds("Usr", cpu),
        system_cpu_s=_seconds("Sys", cpu),
        resident_kb=peak(r"\t(\d{1,12}) +- +ResidentSetSize"),
        virtual_kb=peak(r"Image size of job updated: (\d{1,12})"),
        started_at=started_at,
        ended_at=ended_at,
        cores=int(start.find(r"\tCpus = (\d{1,6})") or 0) or None,
        hosts=(host,) if host else (),
    )


def _seconds(label: str, text: str) -> int | None:
    found = re.search(rf"{label} (\d{{1,6}}) (\d\d):(\d\d):(\d\d)", text)
    if not found:
        return None
    days, hours, minutes, seconds = map(int, found.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _instants(header: re.Match[str], written_at: float) -> tuple[float, ...]:
    """What a time on the CE's clock can mean."""
    from datetime import datetime, timezone

    days = [header["day"]]
    if re.fullmatch(r"\d\d/\d\d", header["day"]):  # HTCondor's LEGACY format has no year
        year = time.gmtime(written_at).tm_year
        days = [f"{year + more}-{header['day'].replace('/', '-')}" for more in (-1, 0, 1)]
    instants = set()
    for day in days:
        with suppress(ValueError):
            shown = datetime.fromisoformat(f"{day} {header['clock']}")
            if 1970 < shown.year < time.gmtime().tm_year + 2:
                shown = shown.replace(tzinfo=timezone.utc if header["utc"] else None)
                instants |= {shown.replace(fold=fold).timestamp() for fold in (0, 1)}
    return tuple(instants)
