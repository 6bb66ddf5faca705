"""What a record's `failed` code and exit status say about how the job ended."""

from __future__ import annotations

import signal
from collections.abc import Mapping
from functools import partial

from backends.base import Cause, Ending, Limit, WrapperDecides, limit_reached
from backends.sge import limits
from backends.sge.records import Record
from backends.text import one_line, signal_name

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
# For each signal by which limits act, the share of a limit above which that one is blamed.
# SIGXCPU comes only from s_cpu and s_vmem, so less will do: a busy node records CPU time too low.
_SIGNALLED_LIMITS: dict[int | None, dict[Limit, float]] = {
    signal.SIGUSR1: {Limit.WALL: 0.95},
    signal.SIGXCPU: {Limit.CPU: 0.8, Limit.MEMORY: 0.95},
    signal.SIGKILL: {Limit.CPU: 0.95},
}
_ANY_LIMIT = dict.fromkeys(Limit, 0.95)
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


def may_be_over_a_limit(record: Record) -> bool:
    return _by_code(record).cause is Cause.OVER_LIMIT or _signal_of(record) in _SIGNALLED_LIMITS


def ending_of(record: Record, queue_limits: Mapping[str, str]) -> Ending:
    resources = {**queue_limits, **limits.requested(record.category)}
    usage, killed_by = record.usage, _signal_of(record)
    hard = limits.whole_job(resources, usage.cores or 1, soft_too=False)
    lowest = limits.whole_job(resources, usage.cores or 1, soft_too=True)
    ending = _by_code(record)._replace(limits=lowest, usage=usage, record=record.text)
    if ending.cause is Cause.OVER_LIMIT:
        # These codes are for hard limits, or for a soft one whose warning the job outlived.
        if hard_limit := limit_reached(hard, usage, _ANY_LIMIT):
            ending = ending._replace(limits=hard)
        return ending._replace(
            limit=ending.limit or hard_limit or limit_reached(lowest, usage, _ANY_LIMIT),
            wrapper_decides=WrapperDecides.NEVER if killed_by else WrapperDecides.ON_SUCCESS,
        )
    # A script that dies of SIGKILL may have been deleted, so the verdict is left to infer that one.
    if record.failed == 0 or (ending.cause is Cause.KILLED and killed_by != signal.SIGKILL):
        limit = limit_reached(lowest, usage, _SIGNALLED_LIMITS.get(killed_by, {}))
        if limit and ending.cause is not Cause.CANCELLED:
            return ending._replace(
                cause=Cause.OVER_LIMIT,
                words="",
                limit=limit,
                wrapper_decides=WrapperDecides.ON_SUCCESS,
            )
    return ending


def _by_code(record: Record) -> Ending:
    code, status, killed_by = record.failed, record.exit_status, _signal_of(record)
    words = f"SGE error {code} : {_DESCRIPTIONS.get(code, 'unknown failure code')}"
    where = "".join(f" on {one_line(host)}" for host in record.usage.hosts)
    deleter = record.deleted_by.partition("@")[0]
    # Where the record says nothing of the script's end, or is of an earlier attempt.
    ask_wrapper = partial(Ending, wrapper_decides=WrapperDecides.ALWAYS)
    if code in _OVER_LIMIT:
        return Ending(Cause.OVER_LIMIT, words, limit=_NAMED_LIMITS.get(code))
    if deleter == "execd":
        return Ending(Cause.OVER_LIMIT, f"enforced by {one_line(record.deleted_by)}")
    if code in _SENT_BACK:
        return ask_wrapper(Cause.EVICTED, f"{words} (the job did not run again)")
    if deleter not in ("", "qmaster"):
        return Ending(Cause.CANCELLED, f"Job was cancelled by {one_line(record.deleted_by)}")
    if code == status == 0 and record.usage.cpu_s is None:
        # `qdel -f` leaves the codes of a success, but none of the usage that any process has.
        return Ending(Cause.KILLED, "Job was removed from SGE with no report from its node")
    if code in (0, _EXITED_100):
        return Ending(Cause.EXITED, words if code else "", exit_code=status)
    if code in _LOST:
        words += f" (Grid Engine lost the job{where})"
        return Ending(Cause.NODE_FAILURE, words, wrapper_decides=WrapperDecides.ON_SUCCESS)
    if code in _NEVER_STARTED:
        return ask_wrapper(Cause.NEVER_STARTED, f"{words} (the job could not be started{where})")
    if killed_by:
        words += f" (killed by {signal_name(killed_by)})"
        return Ending(Cause.KILLED, words, signal=killed_by)
    # After an epilog that failed, the record has status 0 whatever the script's was.
    return Ending(Cause.KILLED, words) if code in _KILLED else ask_wrapper(Cause.FAILED, words)


def _signal_of(record: Record) -> int | None:
    """With `failed` 0 it ended only the payload, whose status ARC's wrapper passed on."""
    return record.exit_status - 128 if 128 < record.exit_status <= 128 + 64 else None
