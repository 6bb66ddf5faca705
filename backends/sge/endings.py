"""What a record's `failed` code and exit status say about how the job ended."""

from __future__ import annotations

import signal

from backends.base import Cause, Ending, Limit
from backends.sge import limits
from backends.sge.records import Record
from backends.text import one_line

# qacct's descriptions, which ARC's own scanner passes on and which frameworks therefore know.
_NEVER_STARTED = {
    1: "assumedly before job",
    2: "on executing shepherd",
    3: "before writing config",
    4: "before writing pid",
    5: "on reading config file",
    6: "setting processor set",
    7: "before prolog",
    8: "in prolog",
    9: "before pestart",
    10: "in pestart",
    11: "before job",
    26: "opening input/output file",
    27: "searching requested shell",
    28: "changing into working directory",
    29: "AFS setup",
    31: "accessing sgepasswd file",
    32: "entry is missing in sgepasswd file",
    33: "wrong password",
    34: "communicating with Grid Engine Helper Service",
    35: "before job in Grid Engine Helper Service",
    36: "checking configured daemons",
    38: "adding supplementary group",
}
_AFTER_THE_SCRIPT = {
    12: "before pestop",
    13: "in pestop",
    14: "before epilog",
    15: "in epilog",
    16: "releasing processor set",
}
_LOST = {
    18: "shepherd returned error",
    19: "before writing exit_status",
    20: "found unexpected error file",
    21: "in recognizing job",
    23: "reading the job's process ids",
}
_SENT_BACK = {24: "migrating", 25: "rescheduling"}
_KILLED = {17: "through signal", 22: "removed manually", 100: "assumedly after job"}
_OVER_LIMIT = {
    37: "qmaster enforced h_rt, h_cpu, or h_vmem limit",
    44: "execd enforced h_rt limit",
    45: "execd enforced h_cpu limit",
    46: "execd enforced h_vmem limit",
    47: "execd enforced h_rss limit",
    52: "cgroups enforced memory limit",
}
_NAMED_LIMITS = {44: Limit.WALL, 45: Limit.CPU, **dict.fromkeys((46, 47, 52), Limit.MEMORY)}
_EXITED_100 = 30  # which asks for the error state
_DESCRIPTIONS = {
    **_NEVER_STARTED,
    **_AFTER_THE_SCRIPT,
    **_LOST,
    **_SENT_BACK,
    **_KILLED,
    **_OVER_LIMIT,
    _EXITED_100: "application error returned",
}
_MAY_RUN_AGAIN = {*_NEVER_STARTED, *_AFTER_THE_SCRIPT, *_LOST, *_SENT_BACK, _EXITED_100}


def will_run_again(record: Record) -> bool:
    """Unless it is deleted."""
    return record.failed in _SENT_BACK


def may_run_again(record: Record) -> bool:
    """On another node, or once its error state is cleared; and then it gets another record."""
    return record.failed in _MAY_RUN_AGAIN


def ending_of(record: Record) -> Ending:
    code, status = record.failed, record.exit_status
    words = f"SGE error {code} : {_DESCRIPTIONS.get(code, 'unknown failure code')}"
    where = "".join(f" on {one_line(host)}" for host in record.usage.hosts)
    deleter = record.deleted_by.partition("@")[0]
    killed_by = status - 128 if 128 < status <= 128 + 64 else None
    if code in _OVER_LIMIT:
        ending = Ending(Cause.OVER_LIMIT, words, limit=_NAMED_LIMITS.get(code))
    elif deleter == "execd":
        ending = Ending(Cause.OVER_LIMIT, f"enforced by {one_line(record.deleted_by)}")
    elif code in _SENT_BACK:
        ending = Ending(Cause.EVICTED, f"{words} (the job did not run again)")
    elif deleter not in ("", "qmaster"):
        ending = Ending(Cause.CANCELLED, f"Job was cancelled by {one_line(record.deleted_by)}")
    elif code == status == 0 and record.usage.cpu_s is None:
        # `qdel -f` leaves the codes of a success, but none of the usage that any process has.
        ending = Ending(Cause.KILLED, "Job was removed from SGE with no report from its node")
    elif code in (0, _EXITED_100):
        ending = Ending(Cause.EXITED, words if code else "", exit_code=status)
    elif code in _LOST:
        ending = Ending(Cause.NODE_FAILURE, f"{words} (Grid Engine lost the job{where})")
    elif code in _NEVER_STARTED:
        ending = Ending(Cause.NEVER_STARTED, f"{words} (the job could not be started{where})")
    else:
        # Also after an epilog that failed, whose record has status 0 whatever the script's was.
        how = f" (killed by {_signal_name(killed_by)})" if killed_by else ""
        ending = Ending(Cause.KILLED, words + how, signal=killed_by)
    return with_limits(ending._replace(usage=record.usage, record=record.text), record, {})


def with_limits(ending: Ending, record: Record, of_queue: dict[str, str]) -> Ending:
    resources = {**of_queue, **limits.requested(record.category)}
    soft_too = ending.cause is not Cause.OVER_LIMIT  # those codes are for hard limits
    slots = record.usage.cores or 1
    return ending._replace(limits=limits.whole_job(resources, slots, soft_too=soft_too))


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
