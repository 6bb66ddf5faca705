"""Finds endings between passes, usually with one or two small queries to slurmdbd."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence

from backends.base import CLOCK_SKEW_S, Ended, Job
from backends.slurm import database, states
from backends.slurm.client import Client
from backends.slurm.controller import Controller
from backends.slurm.records import Record, Row

# Up to this many jobs are asked about by id. Beyond it, only those that have ended lately.
MOST_NAMED_JOBS = 20
# Without a database a look is a listing, so it is made only for a few jobs of one account.
_MOST_LISTED_JOBS = 200
_MOST_CONFIRMATIONS = 3
# Records come nearly in the order of their ends. That of a job that was submitted only just
# before its end can be 5 s late, and ends are in whole seconds.
_OVERLAP_S = 6
# An older record may be of a job that somebody has requeued since.
_FRESH_S = 7


class Poller:
    def __init__(self, client: Client, controller: Controller) -> None:
        self._client, self._controller = client, controller
        self.last_queries = 1  # to the database, in the last look
        # The window follows the records' own times, so neither clock skew nor lag loses any.
        self._newest_end = 0.0
        self._newest_seen_at = self._looked_at = 0.0

    def in_database(self, jobs: Sequence[Job], shown: Mapping[str, Row]) -> Iterator[Ended]:
        """`shown` has the controller's rows, as of the last pass."""
        is_many = len(jobs) > MOST_NAMED_JOBS
        jobs = self._ended_lately(jobs) if is_many else jobs
        self.last_queries = 2 if is_many and jobs else 1
        stored = database.records_of(self._client, [job.batch_id for job in jobs])
        over = [job for job in jobs if _is_end_of(job, stored.get(job.batch_id), shown)]
        doubtful = []
        for job in over:
            record = stored[job.batch_id]
            if self._is_beyond_doubt(record):
                yield Ended(job.grid_id, job.batch_id, states.ending(record))
            elif states.is_complete(record):
                doubtful.append(job)
        # The latest first, so that a few jobs that are stuck in their epilog block no others.
        doubtful.sort(key=lambda job: -stored[job.batch_id].job.ended_at)
        for job in doubtful[:_MOST_CONFIRMATIONS]:
            record, row = stored[job.batch_id], self._controller.row(job.batch_id)
            if row and states.is_final(row) and database.is_last_attempt(record, row):
                yield Ended(job.grid_id, job.batch_id, states.ending(record, row))

    def in_controller(self, jobs: Sequence[Job]) -> Iterator[Ended]:
        if len(jobs) > _MOST_LISTED_JOBS or len({job.uid for job in jobs}) > 1:
            return
        rows = self._controller.rows_of_account(jobs[0].uid, {job.batch_id for job in jobs})
        for job in jobs:
            row = rows.get(job.batch_id)
            if row and states.is_final(row) and not database.foreign(job, row):
                yield Ended(job.grid_id, job.batch_id, states.ending(Record(row), row))

    def _ended_lately(self, jobs: Sequence[Job]) -> list[Job]:
        now = time.monotonic()
        # While nothing ends, the window moves on all the same, a little further behind.
        idle_s = max(self._looked_at - self._newest_seen_at - _OVERLAP_S, 0)
        since = self._newest_end + idle_s - _OVERLAP_S if self._newest_end else 0
        since = max(since, time.time() - CLOCK_SKEW_S)
        ends = database.ended_since(self._client, since, {job.uid for job in jobs})
        newest_end = max(ends.values(), default=0)
        if newest_end > self._newest_end:
            self._newest_end, self._newest_seen_at = newest_end, now
        self._looked_at = now
        return [job for job in jobs if job.batch_id in ends]

    def _is_beyond_doubt(self, record: Record) -> bool:
        """Whether Slurm will not run the job again. The database alone does not say."""
        job, step = record.job, record.batch_step
        return (
            job.state in ("COMPLETED", "FAILED")
            and step is not None
            and (step.state, step.exit_status) == (job.state, job.exit_status)
            and states.has_exit_code(job)
            and bool(job.allocation)
            and time.time() - job.ended_at <= _FRESH_S
            and not self._controller.requeues_by_exit_code()
        )


def _is_end_of(job: Job, record: Record | None, shown: Mapping[str, Row]) -> bool:
    return (
        record is not None
        and database.is_last_attempt(record, shown.get(job.batch_id))
        and not database.foreign(job, record.job)
    )
