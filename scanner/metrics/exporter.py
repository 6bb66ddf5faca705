"""A resident scanner's child, which serves and writes its metrics and runs its schedule."""

from __future__ import annotations

import os
import pickle
import signal
import socket
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from backends import process
from scanner.arc.files import open_regular, write_all
from scanner.history.store import Run, Store
from scanner.history.totals import LastPass
from scanner.metrics import series
from scanner.metrics.exposition import exposition
from scanner.metrics.runs import Runs
from scanner.metrics.schedule import Entry
from scanner.service.running import log_for
from scanner.service.surroundings import Surroundings
from scanner.site import Site

if TYPE_CHECKING:
    from scanner.metrics.endpoint import Endpoint

_TICK_S = 0.5
_BIND_SPACING_S = 2.0
# The text file is written this soon after a change, and this often without one.
_SOONEST_WRITE_S, _LATEST_WRITE_S = 2.0, 15.0


class Exporter:
    def __init__(
        self,
        site: Site,
        channel: socket.socket,
        address: tuple[str, int] | None,
        schedule: Sequence[Entry],
    ) -> None:
        self._site, self._channel, self._address = site, channel, address
        self._log, self._surroundings = log_for(site), Surroundings(ends_with_parent=False)
        self._names = [entry.name for entry in schedule]
        self._runs = Runs(schedule, site)
        self._endpoint: Endpoint | None = None
        self._counts: dict[str, float] = {}
        self._last_pass: LastPass | None = None
        self._ended: dict[str, Run] = {}
        self._scheduled_text = ""
        self._bind_at = self._write_at = self._written_at = 0.0
        self._stopping = False

    def run(self) -> None:
        """Until the scanner has gone, or tells us to stop."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        try:
            ready: list[int] = []
            while self._receive() and not self._stopping:
                self._surroundings.follow_log()
                self._serve(ready)
                for run, complaint in self._runs.advance(ready):
                    self._take(run, complaint)
                if time.monotonic() >= self._write_at:
                    self._write_file()
                sockets = filter(None, [self._channel, self._endpoint])
                watched = [*(each.fileno() for each in sockets), *self._runs.descriptors]
                ready = process.readable(watched, _TICK_S)
            # The last word may be that the stock scanner has been put back.
            self._write_file()
        except Exception as error:
            self._log.say(f"the metrics exporter has failed: {error!r}")
        finally:
            self._runs.close()

    def text(self) -> str:
        last = self._last_pass
        own = [
            *(series.queue_figures(None if last.outage else last.jobs) if last else ()),
            *series.pass_figures(last),
            *series.site_figures(self._site),
        ]
        return exposition([*own, *series.result_figures(self._counts)]) + self._scheduled_text

    def _receive(self) -> bool:
        """Returns whether the scanner is still there."""
        with suppress(BlockingIOError):
            while news := self._channel.recv(1 << 16, socket.MSG_DONTWAIT):
                self._counts, self._last_pass = pickle.loads(news)
                self._write_soon()
            return False
        return True

    def _serve(self, ready: Sequence[int]) -> None:
        if self._endpoint:
            if self._endpoint.fileno() in ready:
                self._endpoint.handle_request()
            self._endpoint.collect_children()
        elif self._address and time.monotonic() >= self._bind_at:
            from scanner.metrics.endpoint import Endpoint

            self._bind_at = time.monotonic() + _BIND_SPACING_S
            place = self._site.settings.metrics_listen
            try:
                self._endpoint = Endpoint(self._address, self.text, self._channel)
                self._log.resolved("listen", f"serving metrics on {place}")
            except (OSError, UnicodeError) as error:
                self._log.trouble("listen", f"cannot serve metrics on {place}: {error}")

    def _take(self, run: Run, complaint: str) -> None:
        self._ended[run.name] = run
        self._scheduled_text = exposition(series.scheduled_figures(list(self._ended.values())))
        self._write_soon()
        subject = f"the scheduled command {run.name}"
        if run.status:
            why = complaint and f": {complaint}"
            self._log.trouble(subject, f"{subject} exited with {run.status}{why}")
        else:
            self._log.resolved(subject, f"{subject} works again")
        # The scanner reports a store that cannot be written.
        with suppress(OSError, sqlite3.Error):
            Store(self._site).put_run(run, self._names)

    def _write_soon(self) -> None:
        self._write_at = min(self._write_at, self._written_at + _SOONEST_WRITE_S)

    def _write_file(self) -> None:
        self._written_at = time.monotonic()
        self._write_at = self._written_at + _LATEST_WRITE_S
        path = self._site.settings.metrics_file
        # Before the first pass, the file of the scanner before us says more.
        if not path or self._last_pass is None:
            self._written_at = 0
            return
        draft = f"{path}.draft"
        try:
            # The directory may be node-exporter's own, so nothing that is in it is written to.
            with suppress(FileNotFoundError):
                os.unlink(draft)
            with open_regular(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as (descriptor, _):
                os.fchmod(descriptor, 0o644)
                write_all(descriptor, self.text().encode())
            os.rename(draft, path)
            self._log.resolved("file", f"writing metrics to {path}")
        except OSError as error:
            self._log.trouble("file", f"cannot write metrics to {path}: {error.strerror}")
