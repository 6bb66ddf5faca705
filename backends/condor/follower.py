"""Follows HTCondor's history as it grows and rotates.

In a mass removal the schedd writes faster than results can be, and deletes each file within
seconds. So new ads are only marked, in files that stay open, and are read when their turn comes.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakSet

from backends.backwards import end_of_last_record
from backends.condor import history
from backends.condor.ad import Ad

# Each takes up the schedd's disk until it is read: by default 20 MB, or 4,000 ads.
MOST_OPEN_FILES = 64
_BLOCK_BYTES = 1 << 16
_BYTES_IN_AN_AD = 5000


class _OpenFile:
    """Closed once nothing refers to it."""

    descriptor = -1

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        self.marked = 0  # the end of the last ad that is no longer news

    def __del__(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)

    def stat(self) -> os.stat_result:
        return os.fstat(self.descriptor)

    def mark(self) -> Unread:
        """The whole ads that it has gained."""
        size = self.stat().st_size
        start = self.marked = self.marked if size >= self.marked else 0
        tail_at, length = size, _BLOCK_BYTES // 4
        while tail_at > start and self.marked == start:
            tail_at, length = max(size - length, start), length * 4
            tail = os.pread(self.descriptor, size - tail_at, tail_at)
            if whole := end_of_last_record(tail, history.BANNER):
                self.marked = tail_at + whole
        return _Stretch(self, start, self.marked)


class Unread:
    """Ads that can be gone through once, on any thread."""

    bytes_left = 0

    def __iter__(self) -> Iterator[Ad]:
        raise NotImplementedError


class _Stretch(Unread):
    def __init__(self, file: _OpenFile, start: int, end: int) -> None:
        self._file, self._end, self.bytes_left = file, end, end - start

    def __iter__(self) -> Iterator[Ad]:
        data = b""
        while self.bytes_left:
            length = min(max(_BLOCK_BYTES, len(data)), self.bytes_left)
            data += os.pread(self._file.descriptor, length, self._end - self.bytes_left)
            self.bytes_left -= length
            for record in history.records(data):
                yield record.ad(data)
            data = data[end_of_last_record(data, history.BANNER) :]
        del self._file


class PerJobFiles(Unread):
    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = [path for path in paths if os.path.basename(path).startswith("history.")]
        self.bytes_left = len(self._paths) * _BYTES_IN_AN_AD

    def __iter__(self) -> Iterator[Ad]:
        for path in self._paths:
            self.bytes_left -= _BYTES_IN_AN_AD
            if ad := history.read_per_job_file(path):
                yield ad


class _Identity(NamedTuple):
    """Of a rotated file. Its name or its inode alone may be used again."""

    inode: int
    size: int
    written_ns: int

    @classmethod
    def of(cls, stat: os.stat_result) -> _Identity:
        return cls(stat.st_ino, stat.st_size, stat.st_mtime_ns)


class Follower:
    """Gives each ad that is written from now on once, however often the file rotates."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._open_files: WeakSet[_OpenFile] = WeakSet()
        self._passed = {_Identity.of(each.stat) for each in history.rotations(path)}
        self._current = self._open(path)
        if self._current:
            self._current.mark()

    def mark_new(self) -> list[Unread]:
        """Oldest first. It reads no more than the end of each file."""
        marked = []
        if self._current:
            # Looked at first, so that whatever went into the old file is marked before we leave it.
            replaced = self._is_replaced(self._current)
            marked.append(self._current.mark())
            if replaced:
                self._passed.add(_Identity.of(self._current.stat()))
                self._current = None
        if not self._current:
            # An error leaves the rest to the next call, and must not lose what is marked.
            with suppress(OSError):
                marked.extend(self._catch_up())
        return [each for each in marked if each.bytes_left]

    def _catch_up(self) -> Iterator[Unread]:
        # Opened before the listing, so that no file can rotate unseen between the two.
        newest = self._open(self.path)
        if newest is None:
            return
        rotations = history.rotations(self.path)
        self._passed &= {_Identity.of(each.stat) for each in rotations}
        for each in rotations:
            is_newest = os.path.samestat(each.stat, newest.stat())
            if is_newest or _Identity.of(each.stat) in self._passed:
                continue
            if len(self._open_files) >= MOST_OPEN_FILES:
                return
            if file := self._open(each.path):
                self._passed.add(_Identity.of(file.stat()))
                yield file.mark()
        self._current = newest
        yield newest.mark()

    def _open(self, path: str) -> _OpenFile | None:
        if len(self._open_files) >= MOST_OPEN_FILES:
            return None
        try:
            file = _OpenFile(path)
        except OSError:
            return None
        self._open_files.add(file)
        return file

    def _is_replaced(self, file: _OpenFile) -> bool:
        try:
            return not os.path.samestat(os.stat(self.path), file.stat())
        except FileNotFoundError:
            return True
