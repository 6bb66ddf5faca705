"""The observer that keeps recent results in the store, and totals for the metrics."""

from __future__ import annotations

import os
import sqlite3
import time
from collections import deque
from contextlib import suppress

from backends.text import one_line
from scanner.history.rows import ResultRow, row_of
from scanner.history.store import Store, is_damage
from scanner.history.totals import LastPass, add_to_totals
from scanner.passes.judge import Result
from scanner.passes.observer import Observer, PassSummary
from scanner.settings import Settings
from scanner.site import Site

_BATCH = 1000
_MOST_UNSAVED = 5 * _BATCH
# A pass that found the same as the one before is saved, and a failure retried, this seldom.
_SPACING_S = 5.0
_LAST_WAIT_S = 0.2


class Recorder(Observer):
    def __init__(self, site: Site) -> None:
        # Since this scanner started, so that its metrics do not depend on the store.
        self.counts: dict[str, float] = {}
        self.last_pass: LastPass | None = None
        self._store = Store(site)
        self._unsaved: deque[ResultRow] = deque(maxlen=_MOST_UNSAVED)
        self._saved_counts: dict[str, float] = {}
        self._saved_pass: LastPass | None = None
        self._results = 0
        self._tried_at = self._retry_at = 0.0
        # An ordinary user cannot be expected to write the default directory.
        self._silent = bool(os.geteuid()) and site.settings.state_dir == Settings().state_dir

    def finished(self, result: Result) -> None:
        row = row_of(result, time.time())
        self._unsaved.append(row)
        add_to_totals(row, self.counts)
        self._results += 1
        if self._results % _BATCH == 0:
            self.idle()

    def passed(self, summary: PassSummary) -> None:
        before = self.last_pass.succeeded_at if self.last_pass else None
        self.last_pass = LastPass(
            summary.started_at,
            summary.duration_s,
            summary.jobs,
            summary.outage and one_line(summary.outage),
            before if summary.outage else summary.started_at,
        )

    def idle(self) -> None:
        if time.monotonic() >= self._retry_at and (self._unsaved or self._pass_is_due()):
            self._save(wait_s=0)

    def close(self) -> None:
        if self._unsaved or self.last_pass != self._saved_pass:
            self._save(_LAST_WAIT_S)

    def _pass_is_due(self) -> bool:
        now, saved = self.last_pass, self._saved_pass
        if now is None or now is saved:
            return False
        differs = saved is None or (now.jobs, now.outage) != (saved.jobs, saved.outage)
        return differs or time.monotonic() > self._tried_at + _SPACING_S

    def _save(self, wait_s: float) -> None:
        self._tried_at = time.monotonic()
        try:
            self._write(wait_s)
        except (OSError, sqlite3.Error) as error:
            if is_damage(error):
                with suppress(OSError, sqlite3.Error):
                    self._write(wait_s)
                self._complain(f"{self._store.path} is started afresh: {error}")
            # A lock is most likely a reader's, for a moment, and idle() will come again.
            elif wait_s or "locked" not in str(error) or len(self._unsaved) == _MOST_UNSAVED:
                self._retry_at = time.monotonic() + _SPACING_S
                why = getattr(error, "strerror", error)
                self._complain(f"cannot keep results in {self._store.path}: {why}")

    def _write(self, wait_s: float) -> None:
        steps = {
            key: value - self._saved_counts.get(key, 0)
            for key, value in self.counts.items()
            if value != self._saved_counts.get(key)
        }
        new_pass = None if self.last_pass is self._saved_pass else self.last_pass
        self._store.add(self._unsaved, steps, new_pass, wait_s)
        self._unsaved.clear()
        self._saved_counts, self._saved_pass = self.counts.copy(), self.last_pass

    def _complain(self, message: str) -> None:
        """The scanner logs what an observer raises, each message once."""
        if not self._silent:
            raise RuntimeError(message)
