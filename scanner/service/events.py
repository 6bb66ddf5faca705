"""Turns a backend's news into results, at a cost that follows the news and not the queue."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Sequence

from backends.base import BackendUnavailable, Ended, News, Watches
from scanner.arc.control import ControlDir, grid_id_of
from scanner.passes.survey import due
from scanner.service.running import Running

# A short job can end before A-REX has marked it INLRMS. Its ending is kept this long.
_KEEP_UNMATCHED_S = 60
_MOST_UNMATCHED = 2000
# A-REX marks a job CANCELING before it has the batch system delete it.
_LOOKS_AFTER_A_CANCEL_S = 1, 4, 15


class Events:
    def __init__(self, running: Running) -> None:
        self._running = running
        backend = running.site.backend
        self._source = backend if isinstance(backend, Watches) else None
        self._unmatched: dict[str, tuple[Ended, float]] = {}
        self._look_at: set[int] = set()

    def watched_paths(self, controls: Sequence[ControlDir]) -> list[str]:
        theirs = self._source.watched_paths() if self._source else ()
        return [*theirs, *(control.processing for control in controls)]

    def handle(self, changed: Sequence[str], controls: Sequence[ControlDir]) -> bool:
        """Returns whether a full pass is wanted."""
        by_directory = {control.processing: control for control in controls}
        theirs = []
        for path in changed:
            directory, name = os.path.split(path)
            if directory in by_directory:
                self._state_changed(by_directory[directory], grid_id_of(name))
            else:
                theirs.append(path)
        try:
            news = self._source.news(theirs) if self._source else News()
        except (OSError, BackendUnavailable) as error:
            self._running.log.trouble("news", f"results will wait for a full pass: {error}")
            news = News()
        for ended in news.ended:
            if not self._take(ended, controls):
                self._unmatched.pop(ended.grid_id, None)
                self._unmatched[ended.grid_id] = ended, time.monotonic()
        self._drop_old()
        passed = {instant for instant in self._look_at if instant <= time.monotonic()}
        self._look_at -= passed
        return news.look_now or bool(passed)

    def _take(self, ended: Ended, controls: Sequence[ControlDir]) -> bool:
        """Returns whether there is such a job."""
        for control in controls:
            if current := control.refresh(ended.grid_id, ended.batch_id):
                control.forget(ended.grid_id)
                ready = due(current.job, ended.ending, self._running.memos.get(control, {}))
                self._running.finisher.finish(control, ready, urgent=True)
                return True
        return False

    def _state_changed(self, control: ControlDir, grid_id: str) -> None:
        control.forget(grid_id)
        if not self._running.site.backend.records_unstarted_jobs and control.is_cancelling(grid_id):
            now = math.ceil(time.monotonic())
            self._look_at.update(now + after_s for after_s in _LOOKS_AFTER_A_CANCEL_S)
        kept = self._unmatched.get(grid_id)
        if kept and self._take(kept[0], [control]):
            del self._unmatched[grid_id]

    def _drop_old(self) -> None:
        while self._unmatched:
            grid_id, (_, kept_at) = next(iter(self._unmatched.items()))
            is_recent = time.monotonic() - kept_at < _KEEP_UNMATCHED_S
            if is_recent and len(self._unmatched) <= _MOST_UNMATCHED:
                return
            del self._unmatched[grid_id]
