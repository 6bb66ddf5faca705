"""HTCondor's history files: looking jobs up in them, and following them as they grow."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from backends.backwards import blocks_from_end, end_of_last_record
from backends.condor.ad import Ad

# Each ad is followed by a line that starts so.
BANNER = b"\n*** "

_BANNER_LINE = re.compile(rb"\n\*\*\* [^\n]*\n")
_CLUSTER = re.compile(rb"ClusterId ?= ?(\d+)")
_LEFT_AT = re.compile(rb"\nEnteredCurrentStatus = (\d{1,12})\n")
_MOST_BYTES_AT_ONCE = 4 << 20


def read_per_job_file(path: str) -> Ad | None:
    """HTCondor renames these into place, and accounting probes take them away."""
    try:
        with open(path, "rb") as file:
            return Ad(file.read().decode(errors="replace"))
    except FileNotFoundError:
        return None


def search(history: str, is_sought: Callable[[str], bool], not_before: float) -> Iterator[Ad]:
    """The ads of the clusters sought, newest first, back to the given time."""
    for path in _newest_first(history):
        with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_mtime < not_before:
                return
            for block in blocks_from_end(file.fileno(), BANNER, 1 << 20):
                for start, end, cluster in reversed(list(_records(block))):
                    if is_sought(cluster):
                        yield Ad(block[start:end].decode(errors="replace"))
                if _all_left_before(block, not_before):
                    return


class Follower:
    """Gives each ad once, as it is appended, through rotations."""

    def __init__(self, path: str, known_size: int) -> None:
        """Ads that were whole when the file had this size are not news."""
        self.path = path
        self._descriptor = -1
        self._unfinished = b""
        if self._open():
            start = max(min(known_size, os.fstat(self._descriptor).st_size) - (1 << 20), 0)
            known = os.pread(self._descriptor, min(known_size - start, 1 << 20), start)
            os.lseek(self._descriptor, start + end_of_last_record(known, BANNER), os.SEEK_SET)

    def new_ads(self) -> list[Ad]:
        if self._descriptor < 0 and not self._open():
            return []
        # Looked at first, so that whatever went into the old file is read before we leave it.
        replaced = self._is_replaced()
        fresh = os.read(self._descriptor, _MOST_BYTES_AT_ONCE)
        data = self._unfinished + fresh
        whole = end_of_last_record(data, BANNER)
        self._unfinished = data[whole:]
        ads = [Ad(data[start:end].decode(errors="replace")) for start, end, _ in _records(data)]
        if replaced and len(fresh) < _MOST_BYTES_AT_ONCE:
            self.close()
            ads += self.new_ads()
        return ads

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


def _records(data: bytes) -> Iterator[tuple[int, int, str]]:
    """(start, end, cluster) of each ad that has its banner."""
    start = 0
    for banner in _BANNER_LINE.finditer(data):
        cluster = _CLUSTER.search(banner[0])
        yield start, banner.start(), cluster[1].decode() if cluster else ""
        start = banner.end()


def _newest_first(history: str) -> Iterator[str]:
    yield history
    # Listed only now, so that a rotation while the first file was being opened hides nothing.
    directory, name = os.path.split(history)
    rotation = re.compile(re.escape(name) + r"\.\d{8}T\d{6}")
    by_age = []
    with suppress(FileNotFoundError), os.scandir(directory) as entries:
        for entry in entries:
            if rotation.fullmatch(entry.name):
                with suppress(FileNotFoundError):
                    # The names are in local time, which runs backwards once a year.
                    by_age.append((entry.stat().st_mtime, entry.path))
    yield from (path for _, path in sorted(by_age, reverse=True))


def _all_left_before(block: bytes, instant: float) -> bool:
    """An ad that was left in the queue is written long after its time, and proves nothing."""
    newest = _LEFT_AT.match(block, max(block.rfind(b"\nEnteredCurrentStatus = "), 0))
    if newest is None or int(newest[1]) >= instant:
        return False
    times = _LEFT_AT.findall(block)
    return max(map(int, times)) < instant and (
        block.count(b"\nLeaveJobInQueue = false\n") >= len(times)
    )
