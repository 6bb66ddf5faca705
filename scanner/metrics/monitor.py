"""The observer that keeps an exporter running, and tells it the scanner's figures.

Serving, the text file and the schedule are all that program's work, so none can delay a pass. One
socket is its standard input, on which it gets a Start and then Figures, and its standard error.
"""

from __future__ import annotations

import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from scanner.arc.environment import started_by_arex
from scanner.history.recorder import Recorder
from scanner.history.totals import LastPass
from scanner.metrics.job_counts import JobCounts
from scanner.metrics.programs import command_line
from scanner.passes.judge import Result
from scanner.passes.observer import Observer, PassSummary
from scanner.reports.backlog import Blockage, blockages
from scanner.site import Site

_RESTART_AFTER_S = 5.0


class Start(NamedTuple):
    site: Site
    scanner_pid: int
    by_arex: bool


class Figures(NamedTuple):
    counts: dict[str, float]
    last_pass: LastPass | None
    jobs: Mapping[str, int] = {}  # without those that have their result
    blocked: Sequence[Blockage] = ()
    written: Sequence[str] = ()  # grid ids with a result, which the exporter follows from now on


class Monitor(Observer):
    def __init__(self, site: Site, recorder: Recorder) -> None:
        self._site, self._recorder = site, recorder
        self._channel: socket.socket | None = None
        self._start_at = 0.0
        self._unsent = b""
        self._jobs = JobCounts()
        self._blocked: list[Blockage] = []
        self._sent: Figures | None = None

    def finished(self, result: Result) -> None:
        self._jobs.finished(result.job.grid_id)

    def passed(self, summary: PassSummary) -> None:
        self._jobs.passed(summary)
        self._blocked = [
            each
            for found in summary.surveys
            for each in blockages(found, {**found.blocked(), **summary.obstacles})
        ]

    def idle(self) -> None:
        if self._channel is None and time.monotonic() >= self._start_at:
            self._start()
        if self._channel and not self._exchange(self._channel):
            self.close()
            raise ChildProcessError("the metrics exporter has died, and will be started again")

    def close(self) -> None:
        """The exporter writes its file once more, and ends by itself."""
        if self._channel:
            self._exchange(self._channel)
            self._channel.close()
            self._channel = None

    def _exchange(self, channel: socket.socket) -> bool:
        """Send the figures if they are new, and log what it has said. False if it has gone."""
        if not self._unsent:
            self._unsent = self._news()
        with suppress(OSError):
            self._unsent = self._unsent[channel.send(self._unsent, socket.MSG_NOSIGNAL) :]
        try:
            said = channel.recv(1 << 16)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        with suppress(OSError):
            os.write(sys.stderr.fileno(), said)
        return bool(said)

    def _news(self) -> bytes:
        counts, last_pass = self._recorder.counts.copy(), self._recorder.last_pass
        figures = Figures(counts, last_pass, dict(self._jobs.counts), self._blocked)
        written = self._jobs.take_written()
        if figures == self._sent and not written:
            return b""
        self._sent = figures
        return pickle.dumps(figures._replace(written=written))

    def _start(self) -> None:
        self._start_at = time.monotonic() + _RESTART_AFTER_S
        # As the scanner has it, since the files may have been spoilt since they were read.
        site = self._site.reread()
        site.arc, site.settings = self._site.arc, self._site.settings
        self._sent = None
        self._unsent = pickle.dumps(Start(site, os.getpid(), started_by_arex())) + self._news()
        ours, theirs = socket.socketpair()
        with theirs:
            self._exporter = subprocess.Popen(
                command_line("scanner.metrics.exporter"),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=theirs.fileno(),
                start_new_session=True,
            )
        threading.Thread(target=self._exporter.wait, daemon=True).start()
        ours.setblocking(False)
        self._channel = ours
