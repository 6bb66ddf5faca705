"""Notices the jobs that A-REX is done with."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import suppress

from inotify_simple import INotify, flags

from scanner.arc import past_jobs
from scanner.arc.control import ControlDir, JobFiles, grid_id_of

# Without file events, the whole of finished/ is listed this seldom.
_LISTING_SPACING_S = 300


class FinishedJobs:
    """Follows finished/, which holds days of jobs, at a cost that follows the new ones."""

    def __init__(self, control: ControlDir, since: float) -> None:
        self.searched_to = since
        self._control = control
        self._is_watched = False
        self._listed_at = -math.inf
        self._inotify = None
        # The kernel allows each user only so many.
        with suppress(OSError):
            self._inotify = INotify(nonblocking=True)

    def new(self) -> Iterator[JobFiles]:
        """Those that have finished since the last call. Some may come again."""
        started_at = time.time()
        names = self._arrivals()
        if names is not None:
            found = (self._control.find(grid_id_of(name), ("finished",)) for name in names)
            yield from filter(None, found)
        elif self._watch() or time.monotonic() > self._listed_at + _LISTING_SPACING_S:
            self._listed_at = time.monotonic()
            # The filesystem's clock may not be ours.
            since = self.searched_to - _LISTING_SPACING_S
            yield from past_jobs.files_in(self._control, "finished", since)
        else:
            return
        self.searched_to = started_at

    def _arrivals(self) -> set[str] | None:
        """The names of the new status files, or None if some may have been missed."""
        if not (self._inotify and self._is_watched):
            return None
        events = self._inotify.read(timeout=0)
        if any(event.mask & (flags.Q_OVERFLOW | flags.IGNORED) for event in events):
            self._is_watched = False
            return None
        return {event.name for event in events if event.name.endswith(".status")}

    def _watch(self) -> bool:
        if self._inotify:
            with suppress(OSError):
                directory = f"{self._control.path}/finished"
                self._inotify.add_watch(directory, flags.MOVED_TO | flags.CLOSE_WRITE)
                self._is_watched = True
        return self._is_watched
