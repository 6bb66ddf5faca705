"""Starts the scanner's threads afresh if they hang on a control directory that has been replaced.

After `umount -l` of a server that is dead, a call that waits for it goes on waiting.
"""

from __future__ import annotations

import time
from contextlib import suppress

from backends.base import ConfigError
from scanner.arc.mounts import Mounts
from scanner.service.pass_loop import PassLoop
from scanner.service.scanner import TICK_S, Scanner

_SILENT_FOR_S = 5.0


class Remounts:
    def __init__(self, scanner: Scanner, passes: PassLoop) -> None:
        self._scanner, self._passes = scanner, passes
        self._first_mounts = self._mounts()

    def run(self) -> None:
        while not self._scanner.closed.wait(4 * TICK_S):
            if self._may_hang() and self._mounts() != self._first_mounts:
                site = self._scanner.site.reread()
                with suppress(ConfigError, OSError):  # the new mount may not be there yet
                    _ = site.settings, site.controls, site.default_memory_mb
                    self._passes.next_site = site
                    return

    def _may_hang(self) -> bool:
        is_silent = time.monotonic() - self._passes.heard_at > _SILENT_FOR_S
        return is_silent or any(each.overlap.hangs for each in self._scanner.site.controls)

    def _mounts(self) -> list[str]:
        mounts = Mounts()
        return [mounts.id_at(control.path) for control in self._scanner.site.controls]
