"""Fork jobs: the batch id is the pid of the process that watches the job's wrapper."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import psutil

from backends.base import (
    Backend,
    Cause,
    Description,
    Ending,
    Job,
    Listed,
    News,
    NoRecord,
    State,
    Usage,
)

# Start times are worked out from the time of boot, which is known to the second.
_START_SLACK_S = 5


class ForkBackend(Backend):
    name = "fork"
    missing_words = "Job died unexpectedly"

    def queue(self, jobs: Sequence[Job]) -> Mapping[str, Listed | Ending]:
        return {job.grid_id: Listed(state) for job in jobs if (state := _state_of(job))}

    def accounting(self, jobs: Sequence[Job]) -> Mapping[str, Ending | NoRecord]:
        """Nobody keeps a record, so the wrapper's exit code decides, if there is one."""
        ending = Ending(Cause.UNKNOWN, usage=Usage(hosts=(os.uname().nodename,)))
        return {job.grid_id: ending for job in jobs}

    def describe(self) -> str:
        return f"processes on {os.uname().nodename}"

    def describe_jobs(self, batch_ids: Collection[str]) -> dict[str, Description]:
        found, host = {}, os.uname().nodename
        for pid in batch_ids:
            with suppress(psutil.Error, OverflowError):
                process = psutil.Process(int(pid))
                found[pid] = Description(
                    pid, process.uids().real, (process.cwd(),), host, (host,), process.create_time()
                )
        return found

    def other_ids(self) -> Collection[str]:
        """Nothing tells a job from any other process."""
        return ()

    def watched_paths(self) -> Sequence[str]:
        return ()

    def news(self, changed: Sequence[str]) -> News:
        """Looking asks no daemon, so it is done as often as the scanner allows."""
        return News(look_now=True)


def _state_of(job: Job) -> State | None:
    try:
        process = psutil.Process(int(job.batch_id))
        with process.oneshot():
            status = process.status()
            if status in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD) or not _is_of(process, job):
                return None
    except (psutil.NoSuchProcess, OverflowError):
        return None
    except psutil.AccessDenied:
        return State.RUNNING
    return State.SUSPENDED if status == psutil.STATUS_STOPPED else State.RUNNING


def _is_of(process: psutil.Process, job: Job) -> bool:
    """False for a pid that has been reused."""
    born_at = process.create_time()
    too_early = born_at < job.accepted_at - _START_SLACK_S
    too_late = job.submitted_by is not None and born_at > job.submitted_by + _START_SLACK_S
    if process.uids().real == job.uid and not (too_early or too_late):
        return True
    # Setting the clock shifts every start time, but ARC starts a job in its session directory.
    try:
        return os.path.basename(process.cwd()) == os.path.basename(job.session_dir)
    except psutil.AccessDenied:
        return False
