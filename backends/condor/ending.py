"""How a job ended, from its final ClassAd."""

from __future__ import annotations

import math

from backends.base import Cause, Ending, Limit, Limits, Usage
from backends.condor.ad import Ad
from backends.text import one_line

IDLE, RUNNING, REMOVED, COMPLETED, HELD, TRANSFERRING, SUSPENDED = range(1, 8)
BLOCKED, PREPARING = 9, 10  # in HTCondor 25; 8 is reserved
OWN_POLICY = "The job attribute PeriodicRemove expression"

_OUT_OF_RESOURCES, _OUT_OF_DISK = 34, 104
_LIMIT_OF_HOLD_CODE = {_OUT_OF_RESOURCES: Limit.MEMORY, 46: Limit.WALL, 47: Limit.WALL}
# From here up, a VacateReasonCode is an eviction and not a hold.
_FIRST_EVICTION_CODE = 1000
_LATEST_INSTANT = 1 << 33


def ending_of(ad: Ad) -> Ending | None:
    """None if the ad is not that of a completed or removed job."""
    status = ad.integer("JobStatus")
    if status not in (COMPLETED, REMOVED):
        return None
    ending = _completion(ad) if status == COMPLETED else _removal(ad)
    limits = Limits(
        ad.number("JobTimeLimit"), ad.number("JobCpuLimit"), ad.number("JobMemoryLimit")
    )
    return ending._replace(limits=limits, usage=_usage(ad), record=str(ad))


def limit_of_hold(code: int | None, subcode: int | None) -> Limit | None:
    is_disk = (code, subcode) == (_OUT_OF_RESOURCES, _OUT_OF_DISK)
    return None if is_disk else _LIMIT_OF_HOLD_CODE.get(code or 0)


def removed_for(reason: str, hold_reason: str) -> Ending:
    """Somebody's removal, in their words."""
    words = f"RemoveReason: {one_line(reason, 300)}" if reason else "Job was cancelled"
    if "SYSTEM_PERIODIC_REMOVE" in reason:
        words += " (removed by the site's policy)"
    elif reason.startswith(OWN_POLICY):
        expression = one_line(reason[len(OWN_POLICY) :].removesuffix("evaluated to TRUE"), 300)
        words = f"PeriodicRemove evaluated to TRUE: removed by the job's own policy, {expression}"
    return Ending(Cause.CANCELLED, words, hold_reason=hold_reason)


def interrupted(host: str, why: str, hold_reason: str) -> Ending:
    """ARC's policy removes a job that is idle again after it has started."""
    what = "was stopped by a hold and then released" if hold_reason else "was evicted"
    words = f"Job {what}{host and f' on {host}'}{why and f' ({why})'}, and ARC never restarts a job"
    return Ending(Cause.EVICTED, words, hold_reason=hold_reason)


def _completion(ad: Ad) -> Ending:
    if ad.source("ExitBySignal").lower() == "true":
        words = ad.text("ExitReason")
        words = words and f"ExitReason: {words}"
        return Ending(Cause.SIGNALLED, words, signal=ad.integer("ExitSignal"))
    return Ending(Cause.EXITED, exit_code=ad.integer("ExitCode"))


def _removal(ad: Ad) -> Ending:
    reason = ad.text("RemoveReason")
    last_status = ad.integer("LastJobStatus")
    idle_again = last_status == IDLE and bool(ad.integer("NumJobStarts"))
    evicted = (ad.integer("VacateReasonCode") or 0) >= _FIRST_EVICTION_CODE
    hold_reason = ""
    # An earlier hold, from which the job recovered, says nothing about its end.
    if last_status == HELD or (idle_again and not evicted):
        hold = "HoldReason" if ad.text("HoldReason") else "LastHoldReason"
        hold_reason = ad.text(hold)
        if limit := limit_of_hold(ad.integer(f"{hold}Code"), ad.integer(f"{hold}SubCode")):
            return Ending(Cause.OVER_LIMIT, limit=limit, hold_reason=hold_reason)
    if reason.startswith(OWN_POLICY):
        if idle_again and "NumJobStarts" in reason:
            why = "" if hold_reason else ad.text("VacateReason")
            # A site that retries with more memory has the job requeued where it would be held.
            codes = ad.integer("VacateReasonCode"), ad.integer("VacateReasonSubCode")
            if limit := limit_of_hold(*codes):
                return Ending(Cause.OVER_LIMIT, ad.text("VacateReason"), limit=limit)
            return interrupted(_host(ad), why, hold_reason)
        if over_limit := _clause_that_fired(ad, reason):
            return over_limit
    return removed_for(reason, hold_reason)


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
    """Over all of the job's attempts, though ARC's policy allows only one."""

    def largest(*names: str) -> float | None:
        return max(
            (value for name in names if (value := ad.number(name)) is not None), default=None
        )

    def instant(name: str) -> float | None:
        value = ad.number(name)
        return value if value and value < _LATEST_INSTANT else None

    started_at = instant("JobStartDate") or instant("JobCurrentStartDate")
    left_at = instant("EnteredCurrentStatus")
    never_ran = not (started_at or ad.number("NumJobStarts") or ad.number("RemoteWallClockTime"))
    if never_ran:
        return Usage(wall_s=ad.number("RemoteWallClockTime"), ended_at=left_at)
    return Usage(
        wall_s=ad.number("RemoteWallClockTime"),
        user_cpu_s=largest("RemoteUserCpu", "CumulativeRemoteUserCpu"),
        system_cpu_s=largest("RemoteSysCpu", "CumulativeRemoteSysCpu"),
        resident_kb=ad.number("ResidentSetSize_RAW") or ad.number("ResidentSetSize") or None,
        virtual_kb=ad.number("ImageSize_RAW") or ad.number("ImageSize") or None,
        started_at=started_at,
        # A job that is removed days after a hold stopped running when it was vacated.
        ended_at=instant("CompletionDate") or instant("LastVacateTime") or left_at,
        cores=ad.integer("CpusProvisioned") or ad.integer("RequestCpus") or None,
        hosts=(host,) if (host := _host(ad)) else (),
    )


def _host(ad: Ad) -> str:
    return ad.text("LastRemoteHost").rpartition("@")[2]
