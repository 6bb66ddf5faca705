"""File events. They only shorten a wait: whatever they miss is found by the next pass."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

from inotify_simple import INotify, flags

_GAINS_A_FILE = flags.MOVED_TO | flags.CLOSE_WRITE


class Wakeups:
    def __init__(self) -> None:
        self._inotify = None
        self._paths: dict[int, str] = {}
        # The kernel allows each user only so many.
        with suppress(OSError):
            self._inotify = INotify(nonblocking=True)

    @property
    def descriptors(self) -> list[int]:
        return [self._inotify.fileno()] if self._inotify else []

    def watch(self, paths: Sequence[str]) -> None:
        """Watch just these, as they are now: a file may have been rotated since the last call."""
        if self._inotify is None:
            return
        before, self._paths = self._paths, {}
        for path in paths:
            with suppress(OSError):
                mask = _GAINS_A_FILE if os.path.isdir(path) else flags.MODIFY | flags.MOVE_SELF
                self._paths[self._inotify.add_watch(path, mask)] = path
        for stale in before.keys() - self._paths.keys():
            with suppress(OSError):
                self._inotify.rm_watch(stale)

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()

    def changes(self) -> list[str]:
        """The files that have changed."""
        events = self._inotify.read(timeout=0) if self._inotify else []
        changed = ((self._paths.get(event.wd), event.name) for event in events)
        return list(
            dict.fromkeys(f"{path}/{name}" if name else path for path, name in changed if path)
        )
