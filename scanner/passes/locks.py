"""Keeps the scanners that share a control directory out of each other's way."""

from __future__ import annotations

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock

from backends.base import ConfigError
from scanner.arc.control import ControlDir

_RESIDENT_BYTE, _FIRST_CLAIM_BYTE = 0, 1


def lock_path(control: ControlDir) -> str:
    return f"{control.path}/arcscan-{control.lrms}.lock"


class Locks:
    """POSIX locks on bytes of one empty file, which no job's owner can open.

    They end with their process, are not inherited, and work over NFS.
    Closing any descriptor of the file drops them all, so a process opens it once.
    """

    def __init__(self, control: ControlDir) -> None:
        self.path = lock_path(control)
        self._descriptor, self._opening = -1, Lock()

    def become_resident(self) -> bool:
        """Whether we are, or have now become, the directory's one resident scanner."""
        self.reopen_if_stale()
        return self._try(_RESIDENT_BYTE)

    def reopen_if_stale(self) -> None:
        """The file may have been removed, or its filesystem mounted again or failed over."""
        if self._descriptor >= 0:
            with suppress(OSError):
                if os.path.samestat(os.fstat(self._descriptor), os.stat(self.path)):
                    return
            self.close()
        try:
            self._descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        except PermissionError as error:
            if os.geteuid() == 0:
                raise  # only a file server refuses root, and that may pass
            raise ConfigError(f"cannot write {self.path}: {error.strerror}") from None

    def touch(self) -> None:
        self._open()
        os.utime(self._descriptor)

    @contextmanager
    def claim(self, name: str) -> Iterator[bool]:
        """Yields whether we alone may write what belongs to a job, or to a file, of this name."""
        byte = _FIRST_CLAIM_BYTE + zlib.crc32(os.fsencode(name))
        ours = self._try(byte)
        try:
            yield ours
        finally:
            if ours and self._descriptor >= 0:
                with suppress(OSError):
                    fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, byte)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            with suppress(OSError):
                os.close(descriptor)

    def _open(self) -> None:
        with self._opening:
            if self._descriptor < 0:
                self.reopen_if_stale()

    def _try(self, byte: int) -> bool:
        self._open()
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except (BlockingIOError, PermissionError):
            return False
        except OSError:
            self.close()
            raise
        return True
