"""Bounded reads and repeatable writes of files whose content a job's owner controls."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from scanner.arc import activity

# Of a longer file than twice this, only the head and the tail are read.
EXCERPT_BYTES = 256 << 10
# What is wrong with the file itself, and will stay wrong. Any other error may pass.
_ODD_FILE = {
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENXIO,
    errno.EINVAL,
    errno.EACCES,
    errno.EPERM,
    errno.ENAMETOOLONG,
    errno.EFBIG,
    errno.ETXTBSY,
    errno.ESPIPE,
}


def oddity(error: OSError) -> str:
    """What is wrong with a file that will stay so. An error that may pass is raised again."""
    if error.errno not in _ODD_FILE:
        raise error
    is_irregular = error.errno in (errno.ELOOP, errno.ENXIO)
    return "Not a regular file" if is_irregular else str(error.strerror)


@contextmanager
def open_regular(path: str, flags: int = os.O_RDONLY) -> Iterator[tuple[int, os.stat_result]]:
    """Never follows a link, and never waits for the other end of a FIFO."""
    activity.touch(path)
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
    """The text of a file, or nothing if it is missing or odd."""
    try:
        with open_regular(path) as (descriptor, status):
            return excerpt(descriptor, status.st_size)
    except OSError as error:
        oddity(error)
        return ""


def put_whole(path: str, content: str | bytes, mode: int | None = None, draft: str = "") -> None:
    """Make a file appear with its content in it. The caller holds the lock that covers the path."""

    def write(name: str) -> None:
        with open_regular(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as (descriptor, _):
            write_all(descriptor, content.encode() if isinstance(content, str) else content)
            if mode is None:
                os.fdatasync(descriptor)
            else:
                os.fchmod(descriptor, mode)
                os.fsync(descriptor)

    put_in_place(path, draft or f"{path}.draft", write)


def put_in_place(path: str, draft: str, create: Callable[[str], None]) -> None:
    """Create a file or a link under the draft's name, and rename it.

    A draft that is already there is removed and never written to, since it may be somebody's link.
    """
    try:
        try:
            create(draft)
        except FileExistsError:
            os.unlink(draft)
            create(draft)
        os.rename(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
