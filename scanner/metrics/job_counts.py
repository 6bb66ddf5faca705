"""Keeps the counts of jobs true between passes, as results are written and taken."""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence

from scanner.arc.control import ControlDir
from scanner.passes.observer import PassSummary
from scanner.passes.standings import ENDED, Written, state_of
from scanner.reports.backlog import results_written_at


class JobCounts:
    """In the scanner: the last pass's counts, less the jobs that have a result by now."""

    def __init__(self) -> None:
        self.counts = Counter[str]()
        self._states: dict[str, str] = {}
        self._finished_at: dict[str, float] = {}
        self._written: set[str] = set()

    def passed(self, summary: PassSummary) -> None:
        self.counts, self._states = Counter(summary.jobs), {}
        for found in summary.surveys:
            self._states.update(dict.fromkeys(found.queued, ENDED))
            for grid_id in found.jobs:
                if standing := found.standing(grid_id):
                    self._states[grid_id] = state_of(standing)
            for each in found.of_kind(Written):
                self._has_result(each.job.grid_id)
        # Results go on being written while a pass runs.
        for grid_id, finished_at in self._finished_at.items():
            if finished_at >= summary.started_at:
                self._has_result(grid_id)
        self._finished_at = {}

    def finished(self, grid_id: str) -> None:
        self._finished_at[grid_id] = time.time()
        self._has_result(grid_id)

    def take_written(self) -> list[str]:
        written, self._written = list(self._written), set()
        return written

    def _has_result(self, grid_id: str) -> None:
        self._written.add(grid_id)
        if state := self._states.pop(grid_id, None):
            self.counts[state] -= 1


class UntakenResults:
    """In the exporter: follows each result until A-REX has taken it."""

    def __init__(self, controls: Sequence[ControlDir]) -> None:
        self.written_at: dict[str, float] = {}  # replaced whole, since other threads read it
        self._controls = controls
        self._new: deque[str] = deque()

    def add(self, grid_ids: Iterable[str]) -> None:
        self._new.extend(grid_ids)

    def update(self) -> bool:
        """Returns whether anything has changed."""
        before = self.written_at
        grid_ids = {*before, *(self._new.popleft() for _ in range(len(self._new)))}
        self.written_at = {
            grid_id: written_at
            for control in self._controls
            for grid_id, written_at in results_written_at(control, grid_ids).items()
        }
        return self.written_at != before
