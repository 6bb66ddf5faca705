"""Bounded reads and repeatable writes of files whose content a job's owner controls."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Of a longer file than twice this, only the head and the tail are read.
EXCERPT_BYTES = 256 << 10
# More than the longest block that we write, so that one from an earlier try is always found.
_BLOCK_SEARCH_BYTES = 8 << 20


@contextmanager
def open_regular(path: str, flags: int = os.O_RDONLY) -> Iterator[tuple[int, os.stat_result]]:
    """Never follows a link, and never waits for the other end of a FIFO."""
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, 0o600)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", path)
        yield descriptor, status
    finally:
        os.close(descriptor)


def excerpt(descriptor: int, size: int) -> str:
    """The first `size` bytes as text, with whole lines left out of the middle if they are many."""
    if size <= 2 * EXCERPT_BYTES:
        return os.pread(descriptor, size, 0).decode(errors="replace")
    head = os.pread(descriptor, EXCERPT_BYTES, 0)
    head = head.rpartition(b"\n")[0] or head
    tail = os.pread(descriptor, EXCERPT_BYTES, size - EXCERPT_BYTES).partition(b"\n")[2]
    gap = b"\n[%d bytes left out]\n" % (size - len(head) - len(tail))
    return (head + gap + tail).decode(errors="replace")


def read_excerpt(path: str) -> str:
    """The text of a file, or nothing if it is missing."""
    with suppress(FileNotFoundError), open_regular(path) as (descriptor, status):
        return excerpt(descriptor, status.st_size)
    return ""


def find_block(descriptor: int, size: int, first_line: str) -> tuple[int, bytes]:
    """Where a block of ours starts, even a torn one, and the bytes from there on."""
    marker = first_line.encode() + b"\n"
    start = max(size - _BLOCK_SEARCH_BYTES, 0)
    tail = os.pread(descriptor, size - start, start)
    found = (b"\n" + tail).find(b"\n" + marker)
    if found < 0:
        last_line = tail.rfind(b"\n") + 1
        found = last_line if marker.startswith(tail[last_line:]) else len(tail)
    return start + found, tail[found:]


def put_block(descriptor: int, size: int, lines: list[str], sync: bool = True) -> None:
    """Append lines, in place of any earlier try. The first and last are markers."""
    block = "\n".join([*lines, ""]).encode(errors="replace")
    start, earlier = find_block(descriptor, size, lines[0])
    if not earlier.startswith(block):
        # What others have added since that try is kept.
        since = earlier.partition(f"\n{lines[-1]}\n".encode())[2]
        if earlier:
            os.ftruncate(descriptor, start)
        line_is_open = start and os.pread(descriptor, 1, start - 1) != b"\n"
        write_all(descriptor, (b"\n" if line_is_open else b"") + block + since)
    if sync:
        os.fdatasync(descriptor)


def put_whole(path: str, content: str) -> None:
    """Make a file appear with its content in it. The caller holds the lock that covers the path."""
    draft = f"{path}.draft"
    try:
        with open_regular(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as (descriptor, _):
            write_all(descriptor, content.encode())
            os.fdatasync(descriptor)
        os.rename(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
