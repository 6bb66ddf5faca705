"""Keeps the scanners that share a control directory out of each other's way."""

from __future__ import annotations

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from backends.base import ConfigError
from scanner.arc.control import ControlDir

_RESIDENT_BYTE, _FIRST_CLAIM_BYTE = 0, 1


class Locks:
    """POSIX locks on bytes of one empty file, which no job's owner can open.

    They end with our process, are not inherited by a child that may hang, and work over NFS.
    Closing any descriptor of the file drops them all, so a process opens it once.
    """

    def __init__(self, control: ControlDir) -> None:
        self.path = f"{control.path}/arcscan-{control.lrms}.lock"
        self._descriptor = -1

    def become_resident(self) -> bool:
        """Whether we are, or have now become, the directory's one resident scanner."""
        if self._descriptor >= 0 and not os.fstat(self._descriptor).st_nlink:
            self.close()
        return self._try(_RESIDENT_BYTE)

    @contextmanager
    def claim(self, name: str) -> Iterator[bool]:
        """Yields whether we alone may write what belongs to a job, or to a file, of this name."""
        byte = _FIRST_CLAIM_BYTE + zlib.crc32(os.fsencode(name))
        ours = self._try(byte)
        try:
            yield ours
        finally:
            if ours and self._descriptor >= 0:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, byte)

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _try(self, byte: int) -> bool:
        if self._descriptor < 0:
            try:
                self._descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            except PermissionError as error:
                raise ConfigError(f"cannot write {self.path}: {error.strerror}") from None
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except (BlockingIOError, PermissionError):
            return False
        return True
