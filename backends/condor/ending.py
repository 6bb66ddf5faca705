"""How a job ended, from its final ClassAd."""

from __future__ import annotations

import math

from backends.base import Cause, Ending, Limit, Limits, Usage, WrapperDecides, limit_reached
from backends.condor.ad import Ad
from backends.condor.policy import (
    Blame,
    Stop,
    is_a_persons,
    limit_of_policy,
    limit_of_stop,
    quotes_a_policy,
)
from backends.text import one_line

IDLE, RUNNING, REMOVED, COMPLETED, HELD, TRANSFERRING, SUSPENDED = range(1, 8)
BLOCKED, PREPARING = 9, 10  # in HTCondor 25; 8 is reserved
OWN_POLICY = "The job attribute PeriodicRemove expression"

# From here up, a VacateReasonCode is an eviction and not a hold.
_FIRST_EVICTION_CODE = 1000
# Holds that keep a job's output from coming back: it could not be sent, or was too large.
_OUTPUT_NOT_RETURNED = 12, 33
_LATEST_INSTANT = 1 << 33


def ending_of(ad: Ad) -> Ending | None:
    """None if the ad is not that of a completed or removed job."""
    status = ad.integer("JobStatus")
    if status not in (COMPLETED, REMOVED):
        return None
    usage = _usage(ad)
    # A completed job that was left in the queue is removed to clear it away.
    completed = COMPLETED in (status, ad.integer("LastJobStatus"))
    ending = _completion(ad) if completed else _removal(ad, usage)
    return ending._replace(limits=_limits(ad), usage=usage, record=str(ad))


def over_limit(limit: Limit, words: str = "", hold: Stop | None = None) -> Ending:
    return _stopped(Ending(Cause.OVER_LIMIT, words, limit=limit), hold)


def removed_for(reason: str, hold: Stop | None) -> Ending:
    """Somebody's removal, in their words."""
    words = f"RemoveReason: {one_line(reason, 300)}" if reason else "Job was cancelled"
    if "SYSTEM_PERIODIC_REMOVE" in reason:
        words += " (removed by the site's policy)"
    elif reason.startswith(OWN_POLICY):
        expression = one_line(reason[len(OWN_POLICY) :].removesuffix("evaluated to TRUE"), 300)
        words = f"PeriodicRemove evaluated to TRUE: removed by the job's own policy, {expression}"
    ending = Ending(Cause.CANCELLED, words, hold_reason=hold.reason if hold else "")
    return _stopped(ending, hold) if quotes_a_policy(reason) else ending


def interrupted(host: str, why: str, hold: Stop | None) -> Ending:
    """ARC's policy removes a job that is idle again after it has started."""
    what = "was stopped by a hold and then released" if hold else "was evicted"
    words = f"Job {what}{host and f' on {host}'}{why and f' ({why})'}, and ARC never restarts a job"
    return _stopped(Ending(Cause.EVICTED, words), hold)


def _stopped(ending: Ending, hold: Stop | None) -> Ending:
    """A policy or an eviction can come just as the script ends, or after the pilot has gone on."""
    lost_output = hold and hold.code in _OUTPUT_NOT_RETURNED
    return ending._replace(
        hold_reason=hold.reason if hold else "",
        wrapper_decides=WrapperDecides.NEVER if lost_output else WrapperDecides.ON_SUCCESS,
    )


def _completion(ad: Ad) -> Ending:
    if ad.source("ExitBySignal").lower() == "true":
        words = ad.text("ExitReason")
        words = words and f"ExitReason: {words}"
        return Ending(Cause.SIGNALLED, words, signal=ad.integer("ExitSignal"))
    return Ending(Cause.EXITED, exit_code=ad.integer("ExitCode"))


def _removal(ad: Ad, usage: Usage) -> Ending:
    reason = ad.text("RemoveReason")
    last_status = ad.integer("LastJobStatus")
    idle_again = last_status == IDLE and bool(ad.integer("NumJobStarts"))
    eviction = _stop(ad, "VacateReason") if idle_again else Stop()
    hold = None
    # An earlier hold, from which the job recovered, says nothing about its end.
    if last_status == HELD or (idle_again and (eviction.code or 0) < _FIRST_EVICTION_CODE):
        held = _stop(ad, "HoldReason" if ad.text("HoldReason") else "LastHoldReason")
        hold = held if held.reason else None
        if limit := _limit(limit_of_stop(held, usage, ad), usage, ad):
            return over_limit(limit, hold=hold)
    if is_a_persons(reason):
        return removed_for(reason, hold)
    # A site that retries with more memory has the job requeued where it would be held.
    if limit := _limit(limit_of_stop(eviction, usage, ad), usage, ad):
        return over_limit(limit, eviction.reason)
    if reason.startswith(OWN_POLICY):
        if idle_again and "NumJobStarts" in reason:
            return interrupted(_host(ad), "" if hold else eviction.reason, hold)
        if arcs_limit := _clause_that_fired(ad, reason):
            return _stopped(arcs_limit, hold)
    was_running = last_status not in (IDLE, HELD)
    if was_running and (limit := _limit(limit_of_policy(reason, usage, ad), usage, ad)):
        return over_limit(limit, removed_for(reason, None).words)
    removal = removed_for(reason, hold)
    # Policies are tried once more as the script exits, and can take a job that has succeeded.
    exited_with_0 = ad.integer("ExitCode") == 0 and ad.source("ExitBySignal").lower() == "false"
    if exited_with_0 and removal.wrapper_decides is WrapperDecides.ON_SUCCESS:
        return _completion(ad)
    return removal


def _stop(ad: Ad, name: str) -> Stop:
    return Stop(ad.text(name), ad.integer(f"{name}Code"), ad.integer(f"{name}SubCode"))


def _limit(blame: Blame, usage: Usage, ad: Ad) -> Limit | None:
    """The one that was found, or else the suspect that the job was furthest over."""
    if not blame.suspects:
        return blame.limit
    memory_kb = ad.number("JobMemoryLimit") or (ad.number("RequestMemory") or 0) * 1024
    limits = _limits(ad)._replace(resident_kb=memory_kb)
    return limit_reached(limits, usage, dict.fromkeys(blame.suspects, 1))


def _limits(ad: Ad) -> Limits:
    return Limits(ad.number("JobTimeLimit"), ad.number("JobCpuLimit"), ad.number("JobMemoryLimit"))


def _clause_that_fired(ad: Ad, reason: str) -> Ending | None:
    """The reason quotes the whole of ARC's policy, so its clauses are worked through again."""
    cpu_s = (ad.number("RemoteUserCpu") or 0) + (ad.number("RemoteSysCpu") or 0)
    rounded_kb = ad.number("ResidentSetSize") or 0
    clauses = [
        (Limit.CPU, cpu_s, "JobCpuLimit"),
        (Limit.WALL, ad.number("RemoteWallClockTime") or 0, "JobTimeLimit"),
        (Limit.MEMORY, rounded_kb, "JobMemoryLimit"),
    ]
    ratios = {
        limit: used / max(allowed, 1)
        for limit, used, name in clauses
        if name in reason and (allowed := ad.number(name)) is not None and used > allowed
    }
    if not ratios:
        return None
    limit = max(ratios, key=lambda each: ratios[each])
    raw_kb = ad.number("ResidentSetSize_RAW") or rounded_kb
    only_by_rounding = limit is Limit.MEMORY and raw_kb <= (ad.number("JobMemoryLimit") or 0)
    words = f"HTCondor rounds that up to {math.ceil(rounded_kb / 1024)} MB"
    return Ending(Cause.OVER_LIMIT, words if only_by_rounding else "", limit=limit)


def _usage(ad: Ad) -> Usage:
    """The figures cover all attempts. The times are the last one's: ARC lets only one run."""

    def largest(*names: str) -> float | None:
        return max(
            (value for name in names if (value := ad.number(name)) is not None), default=None
        )

    def instant(name: str) -> float | None:
        value = ad.number(name)
        return value if value and value < _LATEST_INSTANT else None

    started_at = instant("JobCurrentStartDate") or instant("JobStartDate")
    left_at = instant("EnteredCurrentStatus")
    never_ran = not (started_at or ad.number("NumJobStarts") or ad.number("RemoteWallClockTime"))
    if never_ran:
        return Usage(wall_s=ad.number("RemoteWallClockTime"), ended_at=left_at)
    # A job that is removed days after a hold stopped running when it was vacated.
    ends = instant("CompletionDate"), instant("LastVacateTime"), left_at
    return Usage(
        wall_s=ad.number("RemoteWallClockTime"),
        user_cpu_s=largest("RemoteUserCpu", "CumulativeRemoteUserCpu"),
        system_cpu_s=largest("RemoteSysCpu", "CumulativeRemoteSysCpu"),
        resident_kb=ad.number("ResidentSetSize_RAW") or ad.number("ResidentSetSize") or None,
        virtual_kb=ad.number("ImageSize_RAW") or ad.number("ImageSize") or None,
        started_at=started_at,
        ended_at=next((end for end in ends if end and end >= (started_at or 0)), left_at),
        cores=ad.integer("CpusProvisioned") or ad.integer("RequestCpus") or None,
        hosts=(host,) if (host := _host(ad)) else (),
    )


def _host(ad: Ad) -> str:
    return ad.text("LastRemoteHost").rpartition("@")[2]
