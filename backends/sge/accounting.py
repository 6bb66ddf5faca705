"""Where a site's records come from: the accounting file, qacct, or nowhere."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from backends import process
from backends.accounts import uid_of
from backends.base import BackendUnavailable, ConfigError, Job, Provisional
from backends.sge import accounting_file
from backends.sge.cell import Cell
from backends.sge.records import Record
from backends.sge.search import Search

_POLL_EVERY_S = 2.0
_POLL_DEADLINE_S = 1.0
_POLL_AGAIN_AFTER_HANG_S = 60.0


class _Reading(NamedTuple):
    file: str | None  # as accounting_file.read() returns it
    found: dict[str, Record | Provisional]


class Accounting:
    def __init__(self, cell: Cell, setting: str) -> None:
        self._cell = cell
        if setting.startswith("/") and not setting.endswith("/"):
            self.paths = [setting]
        elif setting.lower() in ("qacct", "none"):
            self.paths = []
        elif setting.lower() in ("auto", ""):
            self.paths = [f"{cell.common}/accounting.jsonl", f"{cell.common}/accounting"]
        else:
            raise ConfigError(
                f"accounting in [sge]: {setting[:60]!r} is not auto, qacct, none or a file's path"
            )
        self._is_kept = setting.lower() != "none"
        # Once there has been a source, to be without one is an outage and not the site's way.
        self._has_answered = False
        self._sizes: dict[int, int] | None = None
        self._poll_at = self._hung_until = -math.inf

    def newest_records(self, jobs: Sequence[Job]) -> dict[str, Record | Provisional] | None:
        """As Search finds them. None if this host has no way to the site's records."""
        file, found = self._read_files(jobs)
        if not file and self._is_kept:
            # Also where the directory can be read: it may be a local copy, with a remote qacct.
            from backends.sge import qacct

            search = Search(jobs)
            if qacct.read(self._cell, search):
                self._has_answered = True
                return search.found
        if file is None and self._has_answered:
            raise BackendUnavailable("Grid Engine's records can no longer be read")
        self._has_answered |= bool(file)
        return None if file is None else found

    def source(self) -> str:
        from backends.sge import qacct

        file = self._read_files([]).file
        if file:
            return file
        if self._is_kept and qacct.is_usable(self._cell):
            return "qacct"
        return "" if file is None else f"{self.paths[-1]}, which does not exist yet"

    def has_grown(self, was_touched: bool) -> bool:
        """Whether a file's size has changed since the last call. NFS sends no event, so we poll."""
        now = time.monotonic()
        if not self.paths or now < (self._hung_until if was_touched else self._poll_at):
            return False
        self._poll_at = now + _POLL_EVERY_S
        try:
            sizes = process.call(
                "the accounting file", lambda: accounting_file.sizes(self.paths), _POLL_DEADLINE_S
            )
        except BackendUnavailable:
            self._poll_at = self._hung_until = now + _POLL_AGAIN_AFTER_HANG_S
            return False
        before, self._sizes = self._sizes, sizes
        return bool(sizes) and sizes != before

    def _read_files(self, jobs: Sequence[Job]) -> _Reading:
        def read() -> _Reading:
            search = Search(jobs)
            return _Reading(accounting_file.read(self.paths, search), search.found)

        reading = process.call("the accounting file", read) if self.paths else _Reading(None, {})
        # What the child looked up has gone with it. This way the next child inherits the answers.
        for owner in {each.owner for each in reading.found.values() if isinstance(each, Record)}:
            uid_of(owner)
        return reading
