"""Reads a file of records from its end, so that the cost follows their age and not its size."""

from __future__ import annotations

import os
from collections.abc import Iterator


def blocks_from_end(
    descriptor: int, boundary: bytes = b"\n", size: int = 1 << 18
) -> Iterator[bytes]:
    """Blocks of whole records, the newest block first.

    A record ends with the line in which `boundary` ends. One that is half written is left out.
    """
    position = os.fstat(descriptor).st_size
    carried = b""
    reached_whole_record = False
    while position:
        # A record longer than a block doubles the next read, which keeps the copying linear.
        start = max(position - max(size, len(carried)), 0)
        data = os.pread(descriptor, position - start, start) + carried
        position = start
        if not reached_whole_record:
            end = end_of_last_record(data, boundary)
            if not end:
                carried = data
                continue
            data, reached_whole_record = data[:end], True
        cut = _end_of_record(data, data.find(boundary), boundary) if start else 0
        carried = data[:cut]
        if cut < len(data):
            yield data[cut:]


def end_of_last_record(data: bytes, boundary: bytes) -> int:
    """The length of the whole records at the start of the data."""
    found = data.rfind(boundary, 0, data.rfind(b"\n") + 1)
    return _end_of_record(data, found, boundary) if found >= 0 else 0


def _end_of_record(data: bytes, boundary_at: int, boundary: bytes) -> int:
    if boundary_at < 0:
        return len(data)
    return data.index(b"\n", boundary_at + len(boundary) - 1) + 1
