"""From the record of a job that is over to how it ended."""

from __future__ import annotations

import re
from signal import SIGKILL, SIGXCPU

from backends.base import Cause, Ending, Evidence, Job, Limit, Limits, WrapperDecides
from backends.pbs.dialects import Dialect
from backends.pbs.records import Record
from backends.text import one_line

# The status is this plus the signal that ended the job's shell.
SIGNALLED = 256
# The shell's own status, after the kernel has ended its child for CPU time or for memory.
_CHILD_KILLED = {128 + SIGKILL: SIGKILL, 128 + SIGXCPU: SIGXCPU}
_LIMITS = {
    "walltime": Limit.WALL,
    **dict.fromkeys(("cput", "pcput"), Limit.CPU),
    **dict.fromkeys(("mem", "vmem", "pmem", "pvmem"), Limit.MEMORY),
}
_EXCEEDED = re.compile(r" and exceeded resource (\w+)$")
_KILL_NOTICE = re.compile(r"^=>> PBS: job killed: ((\w+) [^\n]{0,80}exceeded limit \S+)", re.M)


def ending_of(record: Record, dialect: Dialect) -> Ending:
    ending = _cause_of(record, dialect)
    # PBS polls, so it can kill a job for a limit, or lose its node, after the script has ended.
    is_pbs_doing = ending.cause not in (Cause.EXITED, Cause.SIGNALLED, Cause.KILLED, Cause.UNKNOWN)
    return ending._replace(
        limits=record.limits or Limits(),
        usage=record.usage,
        record=record.text,
        wrapper_decides=WrapperDecides.ON_SUCCESS if is_pbs_doing else None,
    )


def read_comment_file(job: Job, text: str, written_at: float) -> Evidence:
    """The node appends a line to a job's output when it kills the job for a limit."""
    notices = [notice for notice in _KILL_NOTICE.finditer(text) if notice[2] in _LIMITS]
    if not notices:
        return Evidence()
    words, resource = notices[-1].groups()
    return Evidence(
        Ending(
            Cause.OVER_LIMIT,
            one_line(f"PBS: {words}"),
            limit=_LIMITS[resource],
            wrapper_decides=WrapperDecides.ON_SUCCESS,
        )
    )


def _cause_of(record: Record, dialect: Dialect) -> Ending:
    status = record.status
    if record.deleted_by is not None and (status is None or status >= 0 or record.is_requeued):
        return _deletion(record, dialect)
    if status is None:
        return Ending(Cause.UNKNOWN, "Job ended, and PBS recorded no exit status")
    if status < 0:
        unknown = Ending(Cause.FAILED, f"Job was killed by PBS, with exit status {status}")
        return dialect.endings.get(status, unknown)
    if (exceeded := _EXCEEDED.search(record.comment)) and exceeded[1] in _LIMITS:
        return Ending(Cause.OVER_LIMIT, limit=_LIMITS[exceeded[1]])
    if status > SIGNALLED:
        return _kill(record, status - SIGNALLED)
    # PBS leaves one process's CPU time to an rlimit, and memory to a cgroup if there is one.
    if status in _CHILD_KILLED and _used_up_its_cpu_time(record):
        return Ending(Cause.OVER_LIMIT, limit=Limit.CPU)
    if status in _CHILD_KILLED and (record.limits is None or 0.95 < _memory_share(record) <= 1.05):
        return Ending(Cause.KILLED, signal=int(_CHILD_KILLED[status]), exit_code=status)
    return Ending(Cause.EXITED, exit_code=status)


def _deletion(record: Record, dialect: Dialect) -> Ending:
    who = one_line(record.deleted_by or "", 100)
    limit = _time_limit_reached(record)
    if limit and who.partition("@")[0] in dialect.schedulers and not record.is_requeued:
        return Ending(Cause.OVER_LIMIT, f"deleted by {who}", limit=limit)
    when = "" if record.usage.started_at else " before it started"
    return Ending(Cause.CANCELLED, f"Job was cancelled{who and f' by {who}'}{when}")


def _kill(record: Record, signal: int) -> Ending:
    """Older releases have no status of their own for a limit."""
    if limit := _time_limit_reached(record):
        return Ending(Cause.OVER_LIMIT, limit=limit, signal=signal)
    # Many sites do not enforce `mem`, so to be far over it is no sign that it ended the job.
    cause = Cause.SIGNALLED if _memory_share(record) > 1.05 else Cause.KILLED
    return Ending(cause, "Job was killed by PBS", signal=signal)


def _time_limit_reached(record: Record) -> Limit | None:
    usage, limits = record.usage, record.limits or Limits()
    if limits.wall_s and (usage.wall_s or 0) >= limits.wall_s:
        return Limit.WALL
    if limits.cpu_s and (usage.cpu_s or 0) >= limits.cpu_s:
        return Limit.CPU
    return None


def _used_up_its_cpu_time(record: Record) -> bool:
    """PBS rounds down, and may miss the last moments."""
    allowed_s, used_s = record.limits and record.limits.cpu_s, record.usage.cpu_s
    return bool(allowed_s and used_s and used_s >= min(0.95 * allowed_s, allowed_s - 1))


def _memory_share(record: Record) -> float:
    allowed_kb = record.limits and record.limits.resident_kb
    return (record.usage.resident_kb or 0) / allowed_kb if allowed_kb else 0
