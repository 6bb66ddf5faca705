"""Looks for endings between passes, on a batch system that has to be asked for them.

A look is only a hint: whatever it misses is found by the next pass.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from backends.base import BackendUnavailable, ConfigError, Job, Listed, Polls, State
from scanner.arc.control import ControlDir
from scanner.passes.dispatcher import Turn
from scanner.passes.standings import Awaiting, Survey
from scanner.passes.survey import survey_endings
from scanner.service.scanner import TICK_S, Scanner

# There are no looks once none of our jobs has been submitted, started or ended for this long.
QUIET_AFTER_S = 600
# Looks keep the batch system busy for no more than one part in this many of the time.
_SPACING = 5
_LONGEST_PAUSE_S = 300
_LONGEST_SLEEP_S = 5  # the inbox holds whole surveys


class _Pass(NamedTuple):
    started_at: float
    surveys: Sequence[Survey]


class _Change(NamedTuple):
    control: ControlDir
    grid_id: str


class Polling:
    """One thread calls run(). The others tell it what they see, and never wait for it."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        site, backend = scanner.site, scanner.site.backend
        self._source: Polls | None = None
        if isinstance(backend, Polls) and site.settings.look_between_passes:
            self._source = backend if 0 < (backend.poll_s or 0) < site.interval_s else None
        self._inbox: deque[_Pass | _Change] = deque()
        # By grid id. They follow the passes and A-REX's changes, so a look lists no directory.
        self._jobs: dict[str, Job] = {}
        self._added_at: dict[str, float] = {}
        self._activity = 0
        self._active_at = self._look_at = time.monotonic()
        self._pause_s = 0.0
        self._is_answering = False  # in the last pass

    def passed(self, started_at: float, surveys: Sequence[Survey]) -> None:
        if self._source:
            self._inbox.append(_Pass(started_at, surveys))

    def state_changed(self, control: ControlDir, grid_id: str) -> None:
        if self._source:
            self._inbox.append(_Change(control, grid_id))

    def pass_interval_s(self) -> float:
        site = self._scanner.site
        if self._source and site.settings.interval is None and self._is_quiet():
            return self._source.quiet_interval_s
        return site.interval_s

    def run(self) -> None:
        while self._source and not self._scanner.closed.is_set():
            self.step()
            wait_s = self._look_at - time.monotonic()
            self._scanner.closed.wait(min(wait_s, _LONGEST_SLEEP_S) if wait_s > 0 else TICK_S)

    def step(self) -> None:
        """Take in what has happened, and look if it is time to."""
        while self._inbox:
            news = self._inbox.popleft()
            if isinstance(news, _Pass):
                self._follow_pass(news)
            else:
                with suppress(OSError):
                    self._follow_change(news)
        is_wanted = self._jobs and self._scanner.controls and not self._is_quiet()
        if self._source and self._is_answering and is_wanted and time.monotonic() >= self._look_at:
            self._look(self._source)

    def _is_quiet(self) -> bool:
        return time.monotonic() >= self._active_at + QUIET_AFTER_S

    def _look(self, source: Polls) -> None:
        scanner, started_at = self._scanner, time.monotonic()
        try:
            endings = source.poll(list(self._jobs.values()))
            self._pause_s = max(source.poll_s or 0, (time.monotonic() - started_at) * _SPACING)
            for control in scanner.controls if endings else ():
                dues = survey_endings(control, endings, scanner.memos.get(control, {}))
                scanner.finisher.finish(control, dues, Turn.EVENT)
        except (BackendUnavailable, ConfigError, OSError) as error:
            scanner.log.trouble("look", f"results will wait for a full pass: {error}")
            slow_s = (time.monotonic() - started_at) * _SPACING
            self._pause_s = max(2 * self._pause_s, 2 * (source.poll_s or 0), slow_s)
        else:
            scanner.log.resolved("look", "results come between passes again")
            for ended in endings:
                self._jobs.pop(ended.grid_id, None)
                self._active_at = started_at
        self._pause_s = min(self._pause_s, _LONGEST_PAUSE_S)
        self._look_at = started_at + self._pause_s

    def _follow_pass(self, last: _Pass) -> None:
        self._is_answering = not any(each.outage or each.records_outage for each in last.surveys)
        if not self._is_answering:
            return
        # It has found what a look would have.
        self._look_at = max(self._look_at, last.started_at + self._pause_s)
        # The pass has not seen the jobs that came while it ran.
        self._added_at = {key: at for key, at in self._added_at.items() if at >= last.started_at}
        jobs = {key: self._jobs[key] for key in self._added_at if key in self._jobs}
        running = []
        for found in last.surveys:
            for grid_id, job in found.jobs.items():
                entry = found.listing.get(grid_id)
                if isinstance(entry, Listed) or isinstance(found.over.get(grid_id), Awaiting):
                    jobs.setdefault(grid_id, job)
                if isinstance(entry, Listed) and entry.state is State.RUNNING:
                    running.append(grid_id)
        activity = hash((frozenset(jobs), frozenset(running)))
        if activity != self._activity:
            self._activity, self._active_at = activity, time.monotonic()
        self._jobs = jobs

    def _follow_change(self, change: _Change) -> None:
        control, grid_id = change.control, change.grid_id
        files = control.find(grid_id)
        job = control.read_local(files) if files else None
        current = control.refresh(grid_id, job.batch_id) if job else None
        if current is None or current.has_result:
            self._jobs.pop(grid_id, None)
            return
        if self._jobs.get(grid_id) != current.job:
            self._active_at = time.monotonic()
        self._jobs[grid_id], self._added_at[grid_id] = current.job, time.monotonic()
