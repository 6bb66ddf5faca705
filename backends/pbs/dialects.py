"""What differs between OpenPBS and Torque, apart from the forms of their output."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from backends.base import Cause, Ending, Limit

NODE_LOST = -20


class Dialect(NamedTuple):
    title: str
    # A negative exit status is PBS's own account of the end, and means another thing in each.
    endings: Mapping[int, Ending]
    # The accounts under which a scheduler deletes a job that is over its limits.
    schedulers: tuple[str, ...]


def _over(limit: Limit) -> Ending:
    return Ending(Cause.OVER_LIMIT, limit=limit)


def _not_started(why: str) -> Ending:
    return Ending(Cause.NEVER_STARTED, f"Job could not be started by PBS: {why}")


def _node_failure(why: str) -> Ending:
    return Ending(Cause.NODE_FAILURE, f"Node fail: {why}")


def _evicted(why: str) -> Ending:
    return Ending(Cause.EVICTED, f"Job was stopped by PBS {why}")


def _killed(why: str) -> Ending:
    return Ending(Cause.FAILED, f"Job was killed by PBS: {why}")


_SHARED = {
    -1: _not_started("its launch failed"),
    -2: _not_started("its launch or the prologue failed"),
    -3: _not_started("its launch failed, and was to be tried again"),
    **dict.fromkeys((-4, -5, -6), _node_failure("the job was aborted when pbs_mom restarted")),
    -7: _not_started("the restart from a checkpoint failed"),
}

OPENPBS = Dialect(
    "OpenPBS",
    {
        **_SHARED,
        -10: _not_started("its user or group is not valid on the node"),
        -11: _evicted("to be run again"),
        -12: _evicted("after a checkpoint"),
        -13: _not_started("its password was refused"),
        -14: _node_failure("one of the job's other nodes failed"),
        -15: _evicted("to be run again from a checkpoint"),
        -16: _not_started("a hook refused it"),
        -17: _not_started("a hook refused it"),
        -18: _evicted("to be run again, at a hook's request"),
        -19: _killed("a hook deleted it"),
        NODE_LOST: _node_failure("PBS lost the job's first node"),
        -21: _not_started("the node's spool directory is insecure"),
        -22: _killed("a hook failed"),
        -23: _not_started("it has no Kerberos credentials"),
        **dict.fromkeys((-24, -25), _killed("it used more cores than it asked for")),
        -26: _over(Limit.MEMORY),
        -27: _over(Limit.MEMORY),
        -28: _over(Limit.CPU),
        -29: _over(Limit.WALL),
        -30: _not_started("its other nodes did not join"),
    },
    schedulers=("Scheduler",),
)

TORQUE = Dialect(
    "Torque",
    {
        **_SHARED,
        -8: _not_started("its script could not be run"),
        -9: _not_started("its output files could not be opened"),
        -10: _over(Limit.MEMORY),
        -11: _over(Limit.WALL),
        -12: _over(Limit.CPU),
        -13: _not_started("its cgroup could not be made"),
    },
    schedulers=("root", "maui", "moab"),
)
