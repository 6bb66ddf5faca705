"""What a script that is started every minute gets for free, and a resident scanner must notice."""

from __future__ import annotations

import os
import stat
import sys
from contextlib import suppress

import scanner

_STDERR = 2


class Surroundings:
    def __init__(self, ends_with_parent: bool) -> None:
        self._parent = os.getppid() if ends_with_parent else None
        # The name that we were started under, and our code.
        self._program = [os.path.abspath(sys.argv[0]), scanner.__file__]
        self._installed = self._installation()
        self._log_path = ""
        self._log_was_missing = False

    def reason_to_exit(self) -> str:
        if self._parent is not None and os.getppid() != self._parent:
            return "A-REX has gone"
        if self._installation() != self._installed:
            return "this scanner has been upgraded, replaced or removed"
        return ""

    def follow_log(self) -> None:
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

    def _installation(self) -> list[tuple[int, int] | None]:
        return [_version_of(path) for path in self._program]


def _version_of(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
