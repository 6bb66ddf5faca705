"""The recorder's child. It does all that may wait: for the store, the disk or the name service."""

from __future__ import annotations

import pwd
import signal
import socket
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from backends import process
from backends.base import BackendUnavailable
from backends.text import one_line
from scanner.arc import past_jobs
from scanner.arc.identity import default_vos
from scanner.arc.outside_failures import read_outside_failure
from scanner.history.channel import Inbox, Outbox
from scanner.history.rows import ResultRow, row_of_failure
from scanner.history.schema import SetAside
from scanner.history.store import Store
from scanner.history.totals import LastPass
from scanner.site import Site

# It writes this seldom, unless this many rows have come.
_SPACING_S, _MOST_ROWS = 1.0, 5000
# A trickle of results is written this seldom: a write costs more than finishing a job does.
_TRICKLE_SPACING_S = 5.0
_RETRY_S = 5.0
_LOCK_WAIT_S = 60.0
_LOOKUP_DEADLINE_S, _KEEP_NAMES_S = 2.0, 300.0
_SEARCHED_AT_ONCE = 5000


class ToStore(NamedTuple):
    """From the recorder."""

    rows: list[ResultRow]
    last_pass: LastPass | None


class FromWriter(NamedTuple):
    outside_failures: list[ResultRow]
    complaint: str = ""


class Writer:
    def __init__(self, site: Site, channel: socket.socket, searches: bool) -> None:
        self._site, self._store, self._channel = site, Store(site), channel
        self._inbox, self._outbox = Inbox(channel), Outbox()
        self._search = OutsideSearch(site, self._store.searched_to()) if searches else None
        self._names = UserNames()
        self._rows: list[ResultRow] = []
        self._failures: list[ResultRow] = []
        self._last_pass: LastPass | None = None
        self._more_to_expire = False

    def run(self) -> None:
        """Until the recorder has gone and what it sent is stored."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        write_at = rows_due_at = 0.0
        while not self._inbox.has_ended:
            self._outbox.send(self._channel)
            is_full = len(self._rows) >= _MOST_ROWS
            if not is_full and process.readable(
                [self._channel.fileno()], write_at - time.monotonic()
            ):
                self._receive()
                continue
            if self._search and not is_full and len(self._failures) < _MOST_ROWS:
                self._failures += self._search.advance()
            write_at = time.monotonic() + _SPACING_S
            if self._rows:
                if time.monotonic() < rows_due_at and not (is_full or self._last_pass):
                    continue
                rows_due_at = time.monotonic() + _TRICKLE_SPACING_S
            if not self._save() and self._inbox.wait_for_end(_RETRY_S):
                break
        self._save()
        self._outbox.send(self._channel)

    def _receive(self) -> None:
        for message in self._inbox.take():
            self._rows += message.rows
            self._last_pass = message.last_pass or self._last_pass

    def _save(self) -> bool:
        """Returns whether nothing is left unsaved."""
        if not (self._rows or self._failures or self._last_pass or self._more_to_expire):
            return True
        try:
            try:
                self._write()
            except SetAside as damage:
                self._complain(f"{self._store.path} is started afresh: {damage}")
                self._write()
        except (OSError, sqlite3.Error) as error:
            why = getattr(error, "strerror", error)
            self._complain(f"cannot keep results in {self._store.path}: {why}")
            return False
        return True

    def _write(self) -> None:
        rows, failures = map(self._names.filled_in, (self._rows, self._failures))
        with self._store.changing(_LOCK_WAIT_S) as changes:
            more_to_expire = changes.expire(self._site.settings.keep_results)
            changes.add_results(rows)
            new = changes.add_outside_failures(failures)
            if self._last_pass:
                changes.put_pass(self._last_pass)
            if self._search:
                changes.put_searched_to(self._search.searched_to)
        self._rows, self._failures, self._last_pass = [], [], None
        self._more_to_expire = more_to_expire
        if new:
            self._outbox.put(FromWriter(new))

    def _complain(self, complaint: str) -> None:
        self._outbox.put(FromWriter([], complaint))
        self._outbox.send(self._channel)


class OutsideSearch:
    """Finds the jobs that failed outside the batch system, a slice at a time."""

    def __init__(self, site: Site, searched_to: float | None) -> None:
        from scanner.arc.finished_jobs import FinishedJobs

        # A new store starts here: older failures without the successes beside them would mislead.
        self.searched_to = searched_to or time.time()
        self._backend, self._default_vos = site.backend, default_vos(site.arc)
        self._followed = {each: FinishedJobs(each, self.searched_to) for each in site.controls}
        self._round: Iterator[ResultRow | None] = iter(())
        self._held_back: list[ResultRow] = []

    def advance(self) -> list[ResultRow]:
        """What the call before found, so that a job's result is stored ahead of its failure."""
        found = self._held_back
        self.searched_to = min(each.searched_to for each in self._followed.values())
        looked_at = list(islice(self._round, _SEARCHED_AT_ONCE))
        if not looked_at:
            self._round = self._look()
            looked_at = list(islice(self._round, _SEARCHED_AT_ONCE))
        self._held_back = list(filter(None, looked_at))
        return found

    def _look(self) -> Iterator[ResultRow | None]:
        for control, finished in self._followed.items():
            with suppress(OSError):
                for files in finished.new():
                    failure = read_outside_failure(files, control.lrms)
                    # A-REX writes the status again when it deletes a job, days later.
                    if failure and past_jobs.state_in(files) == "FINISHED":
                        batch_id = self._backend.batch_id(failure.local_id) or ""
                        yield row_of_failure(failure, batch_id, time.time(), self._default_vos)
                    else:
                        yield None


class UserNames:
    """One lookup for each account now and then. Without an answer, the uid stands for the name."""

    def __init__(self) -> None:
        self._names: dict[int | None, str] = {}
        self._asked: set[int] = set()
        self._forget_at = 0.0

    def filled_in(self, rows: list[ResultRow]) -> list[ResultRow]:
        if time.monotonic() > self._forget_at:
            self._asked, self._forget_at = set(), time.monotonic() + _KEEP_NAMES_S
        if uids := {row.uid for row in rows if row.uid is not None} - self._asked:
            self._asked |= uids
            self._names = {**{uid: str(uid) for uid in uids}, **self._names}
            with suppress(BackendUnavailable):
                found = process.call("the name service", lambda: _look_up(uids), _LOOKUP_DEADLINE_S)
                self._names.update(found)
        return [row._replace(user=self._names.get(row.uid, "")) for row in rows]


def _look_up(uids: set[int]) -> dict[int | None, str]:
    names: dict[int | None, str] = {}
    for uid in uids:
        with suppress(KeyError):
            names[uid] = one_line(pwd.getpwuid(uid).pw_name)
    return names
