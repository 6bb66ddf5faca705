"""When a resident scanner must make way: A-REX has gone, or our files have changed."""

from __future__ import annotations

import os
import sys

import scanner


class Lifetime:
    def __init__(self, ends_with_parent: bool) -> None:
        self._parent = os.getppid() if ends_with_parent else None
        # The name that we were started under, and our code.
        self._program = [os.path.abspath(sys.argv[0]), scanner.__file__]
        self._installed = self._installation()

    def reason_to_exit(self) -> str:
        if self._parent is not None and os.getppid() != self._parent:
            return "A-REX has gone"
        if self._installation() != self._installed:
            return "this scanner has been upgraded, replaced or removed"
        return ""

    def _installation(self) -> list[tuple[int, int] | None]:
        return [_version_of(path) for path in self._program]


def _version_of(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
