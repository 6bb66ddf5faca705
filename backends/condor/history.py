"""HTCondor's history files: looking jobs up in them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from backends.backwards import blocks_from_end
from backends.condor.ad import Ad

# Each ad is followed by a line that starts so.
BANNER = b"\n*** "

_BANNER_LINE = re.compile(rb"\n\*\*\* [^\n]*\n")
_CLUSTER = re.compile(rb"ClusterId ?= ?(\d+)")
_LEFT_AT = re.compile(rb"\nEnteredCurrentStatus = (\d{1,12})\n")


class Record(NamedTuple):
    """Where an ad is in a block of the file."""

    start: int
    end: int
    cluster: str

    def ad(self, block: bytes) -> Ad:
        return Ad(block[self.start : self.end].decode(errors="replace"))


class Rotation(NamedTuple):
    path: str
    stat: os.stat_result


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
                for record in reversed(list(records(block))):
                    if is_sought(record.cluster):
                        yield record.ad(block)
                if _all_left_before(block, not_before):
                    return


def records(block: bytes) -> Iterator[Record]:
    """Of each ad that has its banner."""
    start = 0
    for banner in _BANNER_LINE.finditer(block):
        cluster = _CLUSTER.search(banner[0])
        yield Record(start, banner.start(), cluster[1].decode() if cluster else "")
        start = banner.end()


def rotations(history: str) -> list[Rotation]:
    """Oldest first."""
    directory, name = os.path.split(history)
    is_rotation = re.compile(re.escape(name) + r"\.\d{8}T\d{6}").fullmatch
    found = []
    with suppress(FileNotFoundError):
        for each in filter(is_rotation, os.listdir(directory)):
            path = os.path.join(directory, each)
            with suppress(FileNotFoundError):
                found.append(Rotation(path, os.stat(path)))
    # The names are in local time, which runs backwards once a year.
    return sorted(found, key=lambda each: (each.stat.st_mtime_ns, each.path))


def _newest_first(history: str) -> Iterator[str]:
    yield history
    # Listed only now, so that a rotation while the first file was being opened hides nothing.
    yield from (each.path for each in reversed(rotations(history)))


def _all_left_before(block: bytes, instant: float) -> bool:
    """An ad that was left in the queue is written long after its time, and proves nothing."""
    newest = _LEFT_AT.match(block, max(block.rfind(b"\nEnteredCurrentStatus = "), 0))
    if newest is None or int(newest[1]) >= instant:
        return False
    times = _LEFT_AT.findall(block)
    return max(map(int, times)) < instant and (
        block.count(b"\nLeaveJobInQueue = false\n") >= len(times)
    )
