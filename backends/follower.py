"""Follows a file of records as it grows."""

from __future__ import annotations

import os
from contextlib import suppress

from backends.backwards import end_of_last_record

_MOST_BYTES_AT_ONCE = 4 << 20
_LONGEST_RECORD = 1 << 20


class Follower:
    """Gives each record once, as it is appended, also when the file is replaced or emptied.

    A record ends with the line in which `boundary` ends.
    """

    def __init__(self, path: str, known_size: int, boundary: bytes = b"\n") -> None:
        """Records that were whole when the file had this size are not news."""
        self.path, self._boundary = path, boundary
        self._descriptor = -1
        self._unfinished = b""
        if self._open():
            end = min(known_size, os.fstat(self._descriptor).st_size)
            start = max(end - _LONGEST_RECORD, 0)
            known = os.pread(self._descriptor, end - start, start)
            os.lseek(self._descriptor, start + end_of_last_record(known, boundary), os.SEEK_SET)

    def new_records(self) -> bytes:
        """Whole records, and only a few MB of them: the next call gives more."""
        if self._descriptor < 0 and not self._open():
            return b""
        # Looked at first, so that whatever went into the old file is read before we leave it.
        replaced = self._is_replaced()
        fresh = os.read(self._descriptor, _MOST_BYTES_AT_ONCE)
        data = self._unfinished + fresh
        whole = end_of_last_record(data, self._boundary)
        self._unfinished = data[whole:]
        if replaced and len(fresh) < _MOST_BYTES_AT_ONCE:
            self.close()
            return data[:whole] + self.new_records()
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
