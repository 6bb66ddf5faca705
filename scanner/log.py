"""The scanner's log, on standard error: a line for each result and for each trouble."""

from __future__ import annotations

import os
import stat
import sys
import time
from contextlib import suppress

from backends.text import one_line

_STDERR = 2
_MOST_TROUBLES = 100_000


class Log:
    def __init__(self, program: str) -> None:
        self._program = program
        self._troubles: set[str] = set()
        self._log_path = ""
        self._log_was_missing = False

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
            self._troubles.discard(subject)
            if message:
                self.say(message)

    def follow_rotation(self) -> None:
        """Reopen standard error, if it is a file that has been rotated."""
        current = os.fstat(_STDERR)
        if not stat.S_ISREG(current.st_mode):
            return
        with suppress(OSError):
            self._log_path = self._log_path or os.readlink(f"/proc/self/fd/{_STDERR}")
            missing = not os.path.exists(self._log_path)
            # logrotate is given one turn to create the new file itself.
            give_way, self._log_was_missing = missing and not self._log_was_missing, missing
            if give_way or (not missing and os.path.samestat(current, os.stat(self._log_path))):
                return
            if not self._log_path.endswith(" (deleted)"):
                flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
                descriptor = os.open(self._log_path, flags, 0o600)
                os.dup2(descriptor, _STDERR)
                os.close(descriptor)
