"""Follows a log as it grows."""

from __future__ import annotations

import os
from contextlib import suppress

_MOST_BYTES_AT_ONCE = 4 << 20
_LONGEST_LINE = 1 << 20


class Follower:
    """Gives each line once, as it is appended, also when the file is replaced or emptied."""

    def __init__(self, path: str, known_size: int) -> None:
        """Lines that were whole when the file had this size are not news."""
        self.path = path
        self._descriptor = -1
        self._unfinished = b""
        if self._open():
            end = min(known_size, os.fstat(self._descriptor).st_size)
            start = max(end - _LONGEST_LINE, 0)
            known = os.pread(self._descriptor, end - start, start)
            os.lseek(self._descriptor, start + known.rfind(b"\n") + 1, os.SEEK_SET)

    def new_lines(self) -> bytes:
        """Whole lines, and only a few MB of them: the next call gives more."""
        if self._descriptor < 0 and not self._open():
            return b""
        # Looked at first, so that whatever went into the old file is read before we leave it.
        replaced = self._is_replaced()
        fresh = os.read(self._descriptor, _MOST_BYTES_AT_ONCE)
        data = self._unfinished + fresh
        whole = data.rfind(b"\n") + 1
        self._unfinished = data[whole:]
        if replaced and len(fresh) < _MOST_BYTES_AT_ONCE:
            self.close()
            return data[:whole] + self.new_lines()
        return data[:whole]

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor, self._unfinished = -1, b""

    __del__ = close

    def _open(self) -> bool:
        with suppress(OSError):
            self._descriptor = os.open(self.path, os.O_RDONLY)
        return self._descriptor >= 0

    def _is_replaced(self) -> bool:
        try:
            now = os.stat(self.path)
        except OSError:
            return True
        emptied = now.st_size < os.lseek(self._descriptor, 0, os.SEEK_CUR)
        return emptied or not os.path.samestat(now, os.fstat(self._descriptor))
