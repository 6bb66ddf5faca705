"""Why a job ended, from its final state, its wait status and its events."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence

from backends.base import Cause, Ending, Limit, Limits, Usage, WrapperDecides
from backends.oar.records import Event, Record


def _node(what: str) -> Ending:
    return Ending(Cause.NODE_FAILURE, f"Node fail: {what}")


def _launch(what: str) -> Ending:
    return Ending(Cause.NEVER_STARTED, f"Job never started: {what}")


# After these, OAR resubmits any batch job.
_RESUBMITTED_FAULTS = {
    "PING_CHECKER_NODE_SUSPECTED": _node("a node did not answer at the launch"),
    "CPUSET_ERROR": _node("a node could not set up the job's cpuset"),
    "PROLOGUE_ERROR": _node("the node's prologue failed"),
    "CANNOT_WRITE_NODE_FILE": _node("the node could not write the job's list of hosts"),
    "CANNOT_WRITE_PID_FILE": _node("the node could not write the job's pid file"),
    "CANNOT_CREATE_TMP_DIRECTORY": _node("the node could not create OAR's temporary directory"),
    "USER_SHELL": _node("the node has no shell for the job's owner"),
    "LAUNCHING_OAREXEC_TIMEOUT": _node("the launch on the node timed out"),
    "SERVER_PROLOGUE_ERROR": _launch("the server's prologue could not be run"),
    "SERVER_PROLOGUE_EXIT_CODE_ERROR": _launch("the server's prologue failed"),
    "SERVER_PROLOGUE_TIMEOUT": _launch("the server's prologue timed out"),
}
_FAULTS = {
    **_RESUBMITTED_FAULTS,
    **dict.fromkeys(
        ["WORKING_DIRECTORY", "WORKING_DIRECTOR"],  # the second is OAR 3's spelling
        _launch("the node could not enter the working directory"),
    ),
    "OUTPUT_FILES": _launch("the node could not open the job's output files"),
    "RESERVATION_NO_NODE": _launch("none of the reserved nodes was available"),
    "SSH_TRANSFER_TIMEOUT": _node("sending the job to the node timed out"),
    "BAD_HASHTABLE_DUMP": _node("the node received the job damaged"),
    "SUSPEND_ERROR": _node("a node could not suspend the job"),
    "RESUME_ERROR": _node("a node could not resume the job"),
    "EXIT_VALUE_OAREXEC": _node("OAR lost its connection to the job"),
    "EXTERMINATE_JOB": _node("the node did not answer when OAR tried to stop the job"),
    "FORCE_TERMINATE_FINISHING_JOB": _node("the job's clean-up was stuck and was forced"),
}
# OAR's own kills are logged under these names too.
_ADMINISTRATORS = ("root", "oar")


def successor(record: Record) -> int | None:
    """The id under which an event says that OAR has resubmitted the job."""
    for event in record.events:
        if event.type == "RESUBMIT_JOB_AUTOMATICALLY":
            found = re.search(r"(?:=> |new id = \(?)([0-9]{1,18})\b", event.description)
            if found and int(found[1]) > record.id:
                return int(found[1])
    return None


def awaits_resubmission(record: Record) -> bool:
    """Whether it had a fault that OAR answers with a new job, and no event tells of one yet."""
    types = {event.type for event in record.events}
    return "RESUBMIT_JOB_AUTOMATICALLY" not in types and not types.isdisjoint(_RESUBMITTED_FAULTS)


def may_have_lost_a_node(record: Record) -> bool:
    """OAR kills the jobs of a node that is set Dead or Absent, and logs no cause."""
    return bool(record.hosts) and _deleted_by(record) in _ADMINISTRATORS and not _cause(record)


def ending(chain: Sequence[Record], lost_nodes: Sequence[str] = ()) -> Ending:
    """The end of the last of a job's attempts. A lost node reads like "node2 is Dead"."""
    record = chain[-1]
    found = _cause(record) or _causeless(record, lost_nodes)
    if found.cause in (Cause.OVER_LIMIT, Cause.EVICTED, Cause.NODE_FAILURE):
        # OAR logs a kill when it decides on one. The script may end before the kill reaches it.
        found = found._replace(wrapper_decides=WrapperDecides.ON_SUCCESS)
    start, stop = record.started_at, record.stopped_at
    # OAR notes the end late, so its span only stands in where the wrapper could measure none.
    is_measured = found.cause is Cause.EXITED
    wall_s = stop - start if start and stop and stop >= start and not is_measured else None
    cores = len(record.slots) or None
    return found._replace(
        limits=Limits(wall_s=record.wall_limit_s),
        usage=Usage(wall_s, started_at=start, ended_at=stop, cores=cores, hosts=record.hosts),
        record="\n".join(map(_written_out, chain)),
    )


def _cause(record: Record) -> Ending | None:
    types = {event.type for event in record.events}
    # A failing epilogue turns either final state into the other.
    if "SWITCH_INTO_TERMINATE_STATE" in types or (
        record.state == "Terminated" and "SWITCH_INTO_ERROR_STATE" not in types
    ):
        return _by_itself(record.wait_status)
    for event in record.events:
        if event.type == "WALLTIME" and "current time" in event.description:  # else it was granted
            return Ending(Cause.OVER_LIMIT, limit=Limit.WALL)
        if event.type == "BESTEFFORT_KILL":
            return Ending(Cause.EVICTED, "Job was pre-empted: OAR needed its best-effort resources")
        if event.type in _FAULTS:
            fault = _FAULTS[event.type]
            return fault._replace(words=f"{fault.words} ({event.type})")
        user = _requester(event)
        if user and user not in _ADMINISTRATORS and _deleted_by(record):
            return Ending(Cause.CANCELLED, f"Job was cancelled by {user}")
    return None


def _by_itself(wait_status: int | None) -> Ending:
    if wait_status is None or not 0 <= wait_status <= 0xFFFF:
        return Ending(Cause.EXITED)
    number = wait_status & 127
    if not number:
        return Ending(Cause.EXITED, exit_code=wait_status >> 8)
    words = "Job was killed by a signal, and dumped core" if wait_status & 128 else ""
    return Ending(Cause.SIGNALLED, words, signal=number)


def _causeless(record: Record, lost_nodes: Sequence[str]) -> Ending:
    user = _deleted_by(record)
    if user and lost_nodes:
        return _node(f"OAR killed the job, and {', '.join(lost_nodes)}")
    if user:
        doubt = ": an administrator, or OAR on losing a node" if record.hosts else ""
        return Ending(Cause.CANCELLED, f"Job was cancelled by {user}{doubt}")
    if record.hosts or record.slots:
        words = "OAR ended the job in the state Error, and names no cause"
        return Ending(Cause.FAILED, words, wrapper_decides=WrapperDecides.ALWAYS)
    return _launch(_explanation(record) or "OAR names no cause")


def _deleted_by(record: Record) -> str:
    """Who asked for the deletion, unless that came after the scheduler had refused the job."""
    if not record.hosts and _explanation(record):
        return ""
    return next(filter(None, map(_requester, record.events)), "")


def _requester(event: Event) -> str:
    if event.type != "FRAG_JOB_REQUEST":
        return ""
    found = re.match(r"User (\S+) requested", event.description)
    return found[1] if found else "root"


def _explanation(record: Record) -> str:
    """The message, unless it is the scheduler's summary of the request or tells of a kill."""
    return "" if re.match(r"R=\d|.* by Leon", record.message) else record.message


def _written_out(record: Record) -> str:
    lines = []
    for name, value in record._asdict().items():
        if name == "events":
            lines += [f"event = {event.type}: {event.description}" for event in value]
        elif isinstance(value, tuple):
            lines += [f"{name} = {' '.join(map(str, value))}"] if value else []
        elif name.endswith("_at") and value and 0 < value < 2**35:
            lines.append(f"{name} = {time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(value))}")
        elif value not in (None, ""):
            lines.append(f"{name} = {value}")
    return "\n".join(lines) + "\n"
