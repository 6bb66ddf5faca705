"""What a job's state means. The state decides; the exit code only adds to it."""

from __future__ import annotations

from backends.base import Cause, Ending, Limit, Listed, State, WrapperDecides
from backends.slurm import fields, usage
from backends.slurm.records import Record, Row

_LIVE = {
    "PENDING": State.WAITING,
    "CONFIGURING": State.WAITING,
    "POWER_UP_NODE": State.WAITING,
    "EXPEDITING": State.WAITING,
    "REQUEUED": State.WAITING,
    "REQUEUE_FED": State.WAITING,
    "LAUNCH_FAILED": State.WAITING,
    "RECONFIG_FAIL": State.WAITING,
    "REVOKED": State.WAITING,  # another cluster of the federation has taken it
    "RUNNING": State.RUNNING,
    "RESIZING": State.RUNNING,
    "SIGNALING": State.RUNNING,
    "UPDATE_DB": State.RUNNING,
    "SUSPENDED": State.SUSPENDED,
    "STOPPED": State.SUSPENDED,
    "REQUEUE_HOLD": State.HELD,
    "RESV_DEL_HOLD": State.HELD,
    "SPECIAL_EXIT": State.HELD,
    "COMPLETING": State.ENDING,
    "STAGE_OUT": State.ENDING,
}
_FINAL = {
    "COMPLETED": Ending(Cause.EXITED),
    "FAILED": Ending(Cause.EXITED, "Job failed"),
    "CANCELLED": Ending(Cause.CANCELLED, "Job was cancelled"),
    "TIMEOUT": Ending(Cause.OVER_LIMIT, limit=Limit.WALL),
    "OUT_OF_MEMORY": Ending(Cause.OVER_LIMIT, limit=Limit.MEMORY),
    "NODE_FAIL": Ending(Cause.NODE_FAILURE, "Node fail"),
    "BOOT_FAIL": Ending(Cause.NODE_FAILURE, "Node fail: the node did not boot"),
    "PREEMPTED": Ending(Cause.EVICTED, "Job was pre-empted"),
    "DEADLINE": Ending(Cause.NEVER_STARTED, "Job could not be run before its deadline"),
}
FINAL_STATES = tuple(_FINAL)
_OUT_OF_MEMORY_MARK = 125  # in the place of a signal
# slurmd's own errors, from 4000 up, are stored as a wait status, and so look like these signals.
_FIRST_LAUNCH_ERROR = 4000 & 0x7F
_LAUNCH_ERRORS = {
    4020 & 0x7F: "its script could not be executed",
    4021 & 0x7F: "its output file could not be opened",
}


def is_final(row: Row) -> bool:
    return row.state_name in _FINAL


def has_exit_code(row: Row) -> bool:
    """Whether the script exited by itself, with a code that fits the state."""
    code = fields.code_and_signal(row.exit_status).code
    return code is not None and (code == 0) == (row.state == "COMPLETED")


def listed(row: Row) -> Listed:
    """For a row that is not final."""
    state = _LIVE.get(row.state)
    if state is None:
        return Listed(State.UNKNOWN, row.state)
    # Every kind of hold sets the priority to 0, whatever words it leaves as the reason.
    if row.state == "PENDING" and row.priority == "0":
        state = State.HELD
    return Listed(state, _reason(row) or (row.state if state is State.HELD else ""))


def is_complete(record: Record) -> bool:
    """Whether all of a final record has reached the database, which gets it in pieces."""
    job, step = record.job, record.batch_step
    # Until a step's end arrives, sacct lends it the job's state, with no code and no usage.
    awaits_step = (
        step is not None
        and job.state_name in ("CANCELLED", "TIMEOUT", "PREEMPTED", "OUT_OF_MEMORY")
        and (step.state, step.exit_status, step.all_tasks) == (job.state_name, "0:0", "")
    )
    return bool(job.time_limit) and not awaits_step


def ending(record: Record, in_queue: Row | None = None) -> Ending:
    """For a final record. Reasons come from the queue alone: the database keeps outdated ones."""
    job = record.job
    known = _FINAL[job.state_name]._replace(
        limits=usage.limits_of(record), usage=usage.usage_of(record), record=record.text()
    )
    if job.state_name == "COMPLETED":
        return known._replace(exit_code=0)
    if job.state_name == "FAILED":
        return _failed(known, record, in_queue)
    if known.cause is Cause.CANCELLED:
        return _cancelled(known, job, in_queue)
    if job.state_name == "NODE_FAIL" and known.usage.hosts:
        known = known._replace(words=f"{known.words} on {job.node_list}")
    return known._replace(wrapper_decides=_wrapper_decides(record, in_queue))


def _wrapper_decides(record: Record, in_queue: Row | None) -> WrapperDecides:
    """Slurm gives a bad state also to a script that it never had to kill.

    The wrapper's 0 is not enough: after writing it, the script may still be moving output.
    """
    job, step = record.job, record.batch_step
    code, signal = fields.code_and_signal((step or in_queue or job).exit_status)
    if job.state_name == "OUT_OF_MEMORY":
        # Any process that is killed sets this state, and a mark that hides the script's own code.
        ran_to_its_end = code == 0 or signal == _OUT_OF_MEMORY_MARK
    elif step and step.state != "RESIZING":
        ran_to_its_end = step.state == "COMPLETED" and code == 0
    else:
        # The controller has the script's status, unless it lost the node or the job.
        code = fields.code_and_signal((in_queue or job).exit_status).code
        ran_to_its_end = job.state_name == "TIMEOUT" and code == 0
    return WrapperDecides.ON_SUCCESS if ran_to_its_end else WrapperDecides.NEVER


def _failed(known: Ending, record: Record, in_queue: Row | None) -> Ending:
    code, signal = fields.code_and_signal(record.job.exit_status)
    if any(map(_was_killed_for_memory, record.steps)):
        return known._replace(
            cause=Cause.OVER_LIMIT,
            words="",
            limit=Limit.MEMORY,
            wrapper_decides=WrapperDecides.ON_SUCCESS,
        )
    if not known.usage.hosts or (signal or 0) >= _FIRST_LAUNCH_ERROR:
        why = _LAUNCH_ERRORS.get(signal or 0) or _reason(in_queue)
        words = f"{known.words}: Slurm could not start it" + (f" ({why})" if why else "")
        return known._replace(cause=Cause.NEVER_STARTED, words=words)
    if not (code or signal):
        words = f"{known.words}: Slurm recorded no exit code"
        decides = _wrapper_decides(record, in_queue)
        return known._replace(cause=Cause.FAILED, words=words, wrapper_decides=decides)
    if signal is None:
        return known._replace(exit_code=code)
    step = record.batch_step
    # Slurm's polling for memory cancels the step and names no reason.
    if step and step.state.startswith("CANCELLED by"):
        words = f"{known.words}: Slurm killed its script"
        return known._replace(cause=Cause.KILLED, words=words, signal=signal)
    words = f"{known.words}: its script was killed"
    return known._replace(cause=Cause.SIGNALLED, words=words, signal=signal)


def _was_killed_for_memory(step: Row) -> bool:
    """With cgroups the state says so. Slurm's polling only cancels the step."""
    allowed_kb = usage.allocated_kb(step)
    is_over = allowed_kb is not None and usage.resident_kb(step) > allowed_kb
    return step.state == "OUT_OF_MEMORY" or (step.state.startswith("CANCELLED by") and is_over)


def _cancelled(known: Ending, job: Row, in_queue: Row | None) -> Ending:
    words = known.words
    if uid := job.state.partition(" by ")[2]:
        # Other names are not looked up, since the site's directory service can hang.
        name = {job.uid: job.owner, "0": "root"}.get(uid)
        words += f" by {name} (uid {uid})" if name else f" by uid {uid}"
    if known.usage.hosts:
        return known._replace(words=words)
    hold_reason = _reason(in_queue) if in_queue and in_queue.priority == "0" else ""
    return known._replace(words=f"{words} before it started", hold_reason=hold_reason)


def _reason(row: Row | None) -> str:
    return row.reason if row and row.reason != "None" else ""
