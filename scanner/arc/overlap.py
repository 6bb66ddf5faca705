"""Many small reads of a filesystem: in turn where it is quick, and side by side where it is not."""

from __future__ import annotations

import errno
import threading
import time
from collections.abc import Callable, Collection
from typing import TypeVar

from scanner.arc.activity import NO_ANSWER

T = TypeVar("T")

DEADLINE_S = 5.0
_MOST_THREADS = 32
# A thread that hangs cannot be ended, and is left behind.
_MOST_LEFT_BEHIND = 256
# With fewer answers than this in one look, the threads are doubled.
_LOOK_S, _FEW_ANSWERS = 0.02, 20


class Overlap:
    """It does not read a name again while an earlier read of it hangs."""

    def __init__(self) -> None:
        self._hanging: set[str] = set()

    @property
    def hangs(self) -> bool:
        return bool(self._hanging)

    def map(self, read: Callable[[str], T], names: Collection[str]) -> dict[str, T | OSError]:
        """By name, what `read` returned, or the OSError that it raised."""
        wanted = [name for name in names if name not in self._hanging]
        answers: dict[str, T | OSError] = {}
        if wanted and len(self._hanging) < _MOST_LEFT_BEHIND:
            answers = self._read_all(read, wanted)
        if len(answers) < len(names):
            silence = TimeoutError(errno.ETIMEDOUT, NO_ANSWER)
            answers = {name: answers.get(name, silence) for name in names}
        return answers

    def _read_all(self, read: Callable[[str], T], names: list[str]) -> dict[str, T | OSError]:
        answers: dict[str, T | OSError] = {}
        unread, under_way, done = iter(names), set[str](), threading.Event()
        bugs: list[Exception] = []

        def work() -> None:
            for name in unread:
                under_way.add(name)
                try:
                    answers[name] = read(name)
                except OSError as error:
                    answers[name] = error.with_traceback(None)
                except Exception as error:
                    bugs.append(error)
                under_way.discard(name)
                self._hanging.discard(name)
            if len(answers) + len(bugs) == len(names):
                done.set()

        threads, more, seen, progress_at = 0, 1, 0, time.monotonic()
        while time.monotonic() < progress_at + DEADLINE_S:
            for _ in range(more):
                threading.Thread(target=work, daemon=True).start()
            threads += more
            if done.wait(_LOOK_S):
                break
            gained, seen = len(answers) - seen, len(answers)
            progress_at = time.monotonic() if gained else progress_at
            room = min(_MOST_THREADS, len(names) - seen) - threads
            more = max(min(threads, room), 0) if gained < _FEW_ANSWERS else 0
        names.clear()
        self._hanging.update(under_way)
        self._hanging.difference_update(self._hanging & answers.keys())
        if bugs:
            raise bugs[0]
        return answers if done.is_set() else answers.copy()
