"""The observer that keeps results in the store, through a child, and totals for the metrics."""

from __future__ import annotations

import os
import signal
import socket
import time
from collections.abc import Callable

from backends import process
from backends.text import one_line
from scanner.arc.identity import default_vos
from scanner.history.channel import Inbox, Outbox
from scanner.history.rows import ResultRow, row_of
from scanner.history.totals import LastPass, add_to_totals
from scanner.history.writer import ToStore, Writer
from scanner.passes.judge import Result
from scanner.passes.observer import Observer, PassSummary
from scanner.settings import Settings
from scanner.site import Site

_BATCH = 200
# While the store cannot be written, this much waits in memory: some 200,000 rows.
_MOST_WAITING_BYTES = 100 << 20
_RESTART_AFTER_S = 5.0
# How long close() waits for the writer, which then goes on by itself.
_LAST_WAIT_S, _RESIDENTS_LAST_WAIT_S = 10.0, 0.2
_LONGEST_HANDOVER_S = 300

# Children of recorders that have been closed, until they are collected.
_left_behind: set[int] = set()


class Recorder(Observer):
    def __init__(self, site: Site, resident: bool) -> None:
        # Since this scanner started, so that its metrics do not depend on the store.
        self.counts: dict[str, float] = {}
        self.last_pass: LastPass | None = None
        self._site, self._resident = site, resident
        self._default_vos = default_vos(site.arc)
        self._rows: list[ResultRow] = []
        self._sent_pass: LastPass | None = None
        self._outbox = Outbox()
        self._writer: _WriterProcess | None = None
        self._start_at = 0.0
        self._complaints: list[str] = []
        # An ordinary user cannot be expected to write the default directory.
        self._silent = bool(os.geteuid()) and site.settings.state_dir == Settings().state_dir

    def finished(self, result: Result) -> None:
        self._rows.append(row_of(result, time.time(), self._default_vos))
        if len(self._rows) >= _BATCH:
            self.idle()

    def passed(self, summary: PassSummary) -> None:
        before = self.last_pass.succeeded_at if self.last_pass else None
        self.last_pass = LastPass(
            started_at=summary.started_at,
            duration_s=summary.duration_s,
            jobs=summary.jobs,
            outage=summary.outage and one_line(summary.outage),
            succeeded_at=before if summary.outage else summary.started_at,
            records_outage=one_line(summary.records_outage),
            interval_s=summary.interval_s,
            config_problem=one_line(summary.config_problem),
        )

    def idle(self) -> None:
        self._pack()
        self._listen()
        if self._writer is None and time.monotonic() >= self._start_at:
            self._start()
        if self._writer:
            self._outbox.send(self._writer.channel)
        process.collect(_left_behind)
        self._complain()

    def close(self) -> None:
        self._pack()
        self._listen()
        if self._writer is None and self._outbox.waiting_bytes:
            self._start()
        if writer := self._writer:
            writer.send_last(self._outbox)
            self._outbox = Outbox()
            writer.inbox.wait_for_end(_RESIDENTS_LAST_WAIT_S if self._resident else _LAST_WAIT_S)
            self._hear(writer)
            writer.leave()
            self._writer = None
        self._complain()

    def _pack(self) -> None:
        new_pass = None if self.last_pass is self._sent_pass else self.last_pass
        if self._rows or new_pass:
            add_to_totals(self._rows, self.counts)
            if self._outbox.waiting_bytes < _MOST_WAITING_BYTES:
                self._outbox.put(ToStore(self._rows, new_pass))
            else:
                self._complaints.append("results are left out of the store, which takes none")
            self._rows, self._sent_pass = [], self.last_pass

    def _start(self) -> None:
        self._start_at = time.monotonic() + _RESTART_AFTER_S
        self._outbox.rewind()
        # Under --once the search would list every finished job at each pass.
        self._writer = _WriterProcess(lambda end: Writer(self._site, end, self._resident).run())

    def _listen(self) -> None:
        if self._writer:
            self._hear(self._writer)
            if self._writer.inbox.has_ended:
                self._writer.leave()
                self._writer = None
                self._complaints.append("the store's writer has died, and will be started again")

    def _hear(self, writer: _WriterProcess) -> None:
        for message in writer.inbox.take():
            add_to_totals(message.outside_failures, self.counts)
            if message.complaint:
                self._complaints.append(message.complaint)

    def _complain(self) -> None:
        """The scanner logs what an observer raises, each message once."""
        complaints, self._complaints = dict.fromkeys(self._complaints), []
        if complaints and not self._silent:
            raise RuntimeError("; ".join(complaints))


class _WriterProcess:
    """A process and not a thread, since a fork while a thread is inside SQLite is not safe."""

    def __init__(self, work: Callable[[socket.socket], None]) -> None:
        self.channel, theirs = socket.socketpair()
        self.inbox = Inbox(self.channel)
        with theirs:
            self.pid = process.fork(lambda: work(theirs), keep=[theirs.fileno()])

    def send_last(self, outbox: Outbox) -> None:
        """What the socket does not take at once is sent by a child, so that we need not wait."""

        def send_the_rest() -> None:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            signal.alarm(_LONGEST_HANDOVER_S)
            outbox.send(self.channel, wait=True)
            self.channel.shutdown(socket.SHUT_WR)

        outbox.send(self.channel)
        if outbox.waiting_bytes:
            _left_behind.add(process.fork(send_the_rest, keep=[self.channel.fileno()]))
        else:
            self.channel.shutdown(socket.SHUT_WR)

    def leave(self) -> None:
        if self.inbox.wait_for_end(0):
            process.kill(self.pid)
        else:
            _left_behind.add(self.pid)
        self.channel.close()
        process.collect(_left_behind)
