"""Keeps, for each job that is looked for, the newest record that is really its own."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from functools import cache

from backends.accounts import uid_of
from backends.base import CLOCK_SKEW_S, QUERY_DEADLINE_S, Job, Provisional, foreign_record
from backends.sge.records import Record


class Search:
    """Offer it records, the newest first."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        # By grid id: the job's record, or what to answer if its number has only another job's.
        self.found: dict[str, Record | Provisional] = {}
        self.wanted: dict[str, list[Job]] = {}  # by number
        for job in jobs:
            self.wanted.setdefault(job.batch_id, []).append(job)
        # One job that claims to be years old must not cost the others their answers.
        self._stop_at = time.monotonic() + QUERY_DEADLINE_S * 2 / 3
        self._uid_of = cache(uid_of)  # so that a name service that is away is asked once

    @property
    def is_over(self) -> bool:
        return not self.wanted or time.monotonic() > self._stop_at

    @property
    def since(self) -> float:
        """No record that is still wanted is older than this."""
        times = (job.accepted_at for jobs in self.wanted.values() for job in jobs)
        return min(times, default=math.inf) - CLOCK_SKEW_S

    def offer(self, record: Record, written_by: float | None = None) -> None:
        """`written_by` dates a record that has no times of its own."""
        jobs = self.wanted.get(record.number)
        if not jobs or record.is_task:
            return
        dated = record.submitted_at or record.usage.started_at or written_by
        for job in list(jobs):
            if foreign := foreign_record(job, self._uid_of(record.owner), dated):
                self.found.setdefault(job.grid_id, foreign)
            else:
                self.found[job.grid_id] = record
                jobs.remove(job)
        if not jobs:
            del self.wanted[record.number]
