"""Turns a backend's news into due jobs, at a cost that follows the news and not the queue."""

from __future__ import annotations

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import NamedTuple

from backends import process
from backends.base import BackendUnavailable, Ended, Watches
from scanner.arc.control import ControlDir, grid_id_of
from scanner.passes.dispatcher import Turn
from scanner.passes.survey import survey_endings
from scanner.service.polling import Polling
from scanner.service.scanner import TICK_S, Scanner
from scanner.service.wakeups import Wakeups

# A short job can end before A-REX has marked it INLRMS. Its ending is kept this long.
_KEEP_UNMATCHED_S = 60
_MOST_UNMATCHED = 2000
# A-REX marks a job CANCELING before it has the batch system delete it.
_PASSES_AFTER_A_CANCEL_S = 1, 4, 15
# Each queued ending holds its whole record, so the rest of a mass ending stays unread.
_BATCH, _MOST_QUEUED = 200, 1000
_PAUSE_S = 0.05


class _Unmatched(NamedTuple):
    ended: Ended
    kept_at: float


class Events:
    def __init__(
        self, scanner: Scanner, ask_for_pass: Callable[[], None], polling: Polling
    ) -> None:
        self._scanner, self._ask_for_pass, self._polling = scanner, ask_for_pass, polling
        backend = scanner.site.backend
        self._source = backend if isinstance(backend, Watches) else None
        self._unread: deque[Iterator[Ended]] = deque()
        self._unmatched: dict[str, _Unmatched] = {}
        self._pass_at: set[int] = set()

    def run(self) -> None:
        with closing(Wakeups()) as wakeups:
            scanner, watch_at, watched_after = self._scanner, 0.0, None
            while not scanner.closed.is_set():
                is_asked = scanner.watch_asked.is_set()
                changed, controls = wakeups.changes(), scanner.controls
                if is_asked or time.monotonic() >= watch_at or watched_after is not scanner.memos:
                    watch_at, watched_after = time.monotonic() + TICK_S, scanner.memos
                    theirs = self._source.watched_paths() if self._source and controls else ()
                    wakeups.watch([*theirs, *(control.processing for control in controls)])
                if is_asked:
                    scanner.watch_asked.clear()
                    scanner.is_watching.set()
                if not controls:
                    scanner.watch_asked.wait(TICK_S)
                    continue
                self.handle(changed)
                wait_s = (0 if self._has_room() else _PAUSE_S) if self._unread else TICK_S
                process.readable(wakeups.descriptors, wait_s)

    def handle(self, changed: Sequence[str]) -> None:
        by_directory = {control.processing: control for control in self._scanner.controls}
        theirs = []
        for path in changed:
            directory, name = os.path.split(path)
            if directory in by_directory:
                self._state_changed(by_directory[directory], grid_id_of(name))
            else:
                theirs.append(path)
        try:
            self._read_news(theirs)
        except (OSError, BackendUnavailable) as error:
            self._scanner.log.trouble("news", f"results will wait for a full pass: {error}")
        self._drop_old()
        if passed := {instant for instant in self._pass_at if instant <= time.monotonic()}:
            self._pass_at -= passed
            self._ask_for_pass()

    def _read_news(self, changed: Sequence[str]) -> None:
        if self._source:
            news = self._source.news(changed)
            self._unread.extend([iter(news.ended)] if news.ended else [])
            if news.look_now:
                self._ask_for_pass()
        batch: list[Ended] = []
        while self._unread and len(batch) < _BATCH and self._has_room():
            batch += islice(self._unread[0], _BATCH - len(batch))
            if len(batch) < _BATCH:
                self._unread.popleft()
        for ended in self._take(batch):
            self._unmatched.pop(ended.grid_id, None)
            self._unmatched[ended.grid_id] = _Unmatched(ended, time.monotonic())

    def _has_room(self) -> bool:
        return self._scanner.finisher.backlog < _MOST_QUEUED

    def _take(self, endings: list[Ended]) -> list[Ended]:
        """Returns those that match no tracked job."""
        for control in self._scanner.controls if endings else ():
            dues = survey_endings(control, endings, self._scanner.memos.get(control, {}))
            self._scanner.finisher.finish(control, dues, Turn.EVENT)
            matched = {due.job.grid_id for due in dues}
            endings = [ended for ended in endings if ended.grid_id not in matched]
        return endings

    def _state_changed(self, control: ControlDir, grid_id: str) -> None:
        control.forget(grid_id)
        self._polling.state_changed(control, grid_id)
        if not self._scanner.site.backend.records_unstarted_jobs:
            with suppress(OSError):
                if control.is_cancelling(grid_id):
                    now = math.ceil(time.monotonic())
                    self._pass_at.update(now + after_s for after_s in _PASSES_AFTER_A_CANCEL_S)
        kept = self._unmatched.get(grid_id)
        if kept and not self._take([kept.ended]):
            del self._unmatched[grid_id]

    def _drop_old(self) -> None:
        while self._unmatched:
            grid_id, oldest = next(iter(self._unmatched.items()))
            is_recent = time.monotonic() - oldest.kept_at < _KEEP_UNMATCHED_S
            if is_recent and len(self._unmatched) <= _MOST_UNMATCHED:
                return
            del self._unmatched[grid_id]
