"""Keeps, for each job that is looked for, the newest record that is really its own."""

from __future__ import annotations

import math
import pwd
import time
from collections.abc import Iterable
from functools import lru_cache

from backends.base import CLOCK_SKEW_S, QUERY_DEADLINE_S, Job
from backends.sge.records import Record


class Search:
    """Offer it records, the newest first."""

    def __init__(self, jobs: Iterable[tuple[Job, float]]) -> None:
        """Each job comes with an instant before which its record cannot have been written."""
        self.found: dict[str, Record] = {}  # by grid id
        self.wanted: dict[str, dict[Job, float]] = {}  # by number
        for job, since in jobs:
            self.wanted.setdefault(job.batch_id, {})[job] = since - CLOCK_SKEW_S
        # One job that claims to be years old must not cost the others their answers.
        self._stop_at = time.monotonic() + QUERY_DEADLINE_S * 2 / 3
        self._uid_of = lru_cache(maxsize=None)(_uid_of)

    @property
    def is_over(self) -> bool:
        return not self.wanted or time.monotonic() > self._stop_at

    @property
    def since(self) -> float:
        """No record that is still wanted is older than this."""
        return min((min(jobs.values()) for jobs in self.wanted.values()), default=math.inf)

    def offer(self, record: Record, written_by: float = math.inf) -> None:
        """`written_by` dates a record that has no times of its own."""
        jobs = self.wanted.get(record.number)
        if not jobs or record.is_task:
            return
        dated = record.submitted_at or record.usage.started_at or written_by
        for job in list(jobs):
            if dated >= job.accepted_at - CLOCK_SKEW_S and self._uid_of(record.owner) == job.uid:
                self.found[job.grid_id] = record
                del jobs[job]
        if not jobs:
            del self.wanted[record.number]


def _uid_of(owner: str) -> int | None:
    try:
        return pwd.getpwnam(owner).pw_uid
    except (KeyError, ValueError):
        return None
