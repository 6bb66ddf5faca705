"""The scanner's log, on standard error: a line for each result and for each trouble."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress

from backends.text import one_line

_MOST_TROUBLES = 100_000


class Log:
    def __init__(self, program: str) -> None:
        self._program = program
        self._troubles: set[str] = set()

    def say(self, message: str) -> None:
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        # A full disk under the log must not cost a result.
        with suppress(OSError):
            line = f"{now} {self._program}: {one_line(message, 1000)}\n"
            os.write(sys.stderr.fileno(), line.encode())

    def trouble(self, subject: str, message: str) -> None:
        """Say it once, until the subject is resolved()."""
        if subject not in self._troubles:
            if len(self._troubles) >= _MOST_TROUBLES:
                self._troubles.clear()
            self._troubles.add(subject)
            self.say(message)

    def resolved(self, subject: str, message: str = "") -> None:
        if subject in self._troubles:
            self._troubles.remove(subject)
            if message:
                self.say(message)
