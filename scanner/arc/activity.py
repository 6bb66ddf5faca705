"""Which file a worker is touching, so that the scanner can name the one that hangs."""

from __future__ import annotations

import errno
import mmap
import os
import struct
import time

NO_ANSWER = "it gave no answer"
_FORM = struct.Struct("d4096s")  # when, and the path


class Activity:
    """Memory that a process shares with the child that it forks next."""

    def __init__(self) -> None:
        self.avoided: tuple[str, ...] = ()  # paths that have hung, with all below them
        self._shared = mmap.mmap(-1, _FORM.size)

    def note(self, path: str) -> None:
        _FORM.pack_into(self._shared, 0, time.monotonic(), os.fsencode(path))

    @property
    def since(self) -> float:
        noted_at, _ = _FORM.unpack(self._shared)
        return float(noted_at)

    @property
    def path(self) -> str:
        _, padded = _FORM.unpack(self._shared)
        return os.fsdecode(padded.partition(b"\0")[0])


_ours: list[Activity] = []


def adopt(activity: Activity) -> None:
    _ours[:] = [activity]


def touch(path: str) -> None:
    """Call it before using a path. Outside a worker it does nothing."""
    for activity in _ours:
        activity.note(path)
        if any(f"{path}/".startswith(f"{each}/") for each in activity.avoided):
            raise OSError(errno.ETIMEDOUT, NO_ANSWER, path)


def last_touched() -> str:
    return "".join(activity.path for activity in _ours)
