"""The program that serves and writes a resident scanner's metrics, and runs its schedule."""

from __future__ import annotations

import os
import pickle
import resource
import signal
import socket
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from socketserver import TCPServer

import psutil
from prometheus_client import CollectorRegistry, start_http_server

from backends import process
from backends.base import BackendUnavailable
from backends.commands import Gauge
from scanner.arc.files import put_whole
from scanner.history.store import Run, Store
from scanner.installer.state import InstallState, installed_state
from scanner.log import Log
from scanner.metrics import series
from scanner.metrics.black_holes import BlackHoles, Hook
from scanner.metrics.exposition import Families, Figure, exposition
from scanner.metrics.job_counts import UntakenResults
from scanner.metrics.monitor import Figures, Start
from scanner.metrics.programs import command_line
from scanner.passes.standings import ENDED
from scanner.reports.daemons import is_resident, why_arex_is_not_listening
from scanner.settings import Address, Scheduled
from scanner.site import Site

_BIND_SPACING_S = 2.0
_SILENT_CLIENT_S = 15
_WATCH_SPACING_S = 2.0
# The text file is written this soon after a change, and this often without one.
_SOONEST_WRITE_S, _LATEST_WRITE_S = 2.0, 15.0
_TIME_TO_STOP_S = 10
_SCANNER_EXIT_S, _AREX_EXIT_S = 3, 120
_NO_GAUGES = "[]"


def main() -> int:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # systemd signals the whole service. We end with the scanner, once we have its last figures.
    signal.signal(signal.SIGTERM, lambda *_: None)
    # The server has a thread and a descriptor for each client, until that has been silent too long.
    socket.setdefaulttimeout(_SILENT_CLIENT_S)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    Exporter(pickle.load(sys.stdin.buffer)).run()
    return 0


class Exporter:
    """Each of its duties has a thread, so that none waits for another."""

    def __init__(self, start: Start) -> None:
        self._start, self._started_at, site = start, time.time(), start.site
        self._site, self._log = site, Log(f"scan-{site.backend.name}-job")
        self._untaken = UntakenResults(site.controls)
        self._troubles: dict[str, str] = {}  # by the setting that cannot be followed
        self._server: TCPServer | None = None
        self._figures = Figures({}, None)
        self._scanner_has_gone = False
        self._was_installed = self._is_installed()
        self._black_holes: list[Gauge] = []
        self._runs: dict[str, Run] = {}
        self._scheduled: list[Gauge] = []
        self._keeping_run, self._writing = threading.Lock(), threading.Lock()
        self._changed, self._stopping = threading.Event(), threading.Event()

    def run(self) -> None:
        """Until the scanner has gone."""
        settings = self._site.settings
        for mistake in settings.skipped:
            self._log.say(f"skipping {mistake}")
        duties = self._keep_writing, self._watch_hosts, self._follow_results, self._store_troubles
        for duty in duties:
            threading.Thread(target=duty, daemon=True).start()
        if address := settings.metrics_listen:
            threading.Thread(target=self._serve, args=[address], daemon=True).start()
        for line in settings.schedule:
            threading.Thread(target=self._repeat, args=[line], daemon=True).start()
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._figures = pickle.load(sys.stdin.buffer)
                self._untaken.add(self._figures.written)
                self._changed.set()
        self._stopping.set()
        signal.alarm(_TIME_TO_STOP_S)
        if self._server:
            # At once, since after a reload the next exporter wants the port.
            with suppress(OSError):
                self._server.socket.shutdown(socket.SHUT_RDWR)
            self._server.shutdown()
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        if self._write_file():
            self._write_last_word()

    def _write_last_word(self) -> None:
        """The file stays, so it must say that the scanner has gone, and A-REX if that follows."""
        control = self._site.controls[0]
        give_up_at = time.monotonic() + _SCANNER_EXIT_S
        while os.getppid() == self._start.scanner_pid:
            if time.monotonic() > give_up_at:
                return  # it has only reloaded
            time.sleep(0.05)
        self._scanner_has_gone = True
        # A-REX stops its scanner first, and itself some time later.
        give_up_at = time.monotonic() + (_AREX_EXIT_S if self._start.by_arex else 0)
        while not is_resident(control):
            signal.alarm(_TIME_TO_STOP_S)
            is_last = why_arex_is_not_listening(control) or time.monotonic() >= give_up_at
            if not self._write_file() or is_last:
                return
            time.sleep(0.5)

    def _collect(self) -> Iterator[Figure]:
        figures, last = self._figures, self._figures.last_pass
        yield from series.pass_figures(last)
        yield from series.site_figures(self._site)
        yield from series.setup_figures(self._site, last, self._troubles)
        yield from series.result_figures(figures.counts)
        about = "When the scanner started or reloaded"
        yield Gauge("arcscan_start_timestamp_seconds", about, [({}, self._started_at)])
        if self._scanner_has_gone:
            return
        if last:
            written_at = self._untaken.written_at.values()
            jobs = {**figures.jobs, ENDED: figures.jobs.get(ENDED, 0) + len(written_at)}
            yield from series.queue_figures(None if last.outage else jobs, last.records_outage)
            yield from series.backlog_figures(written_at, figures.blocked)
        yield from self._black_holes
        yield from self._scheduled

    def _follow_results(self) -> None:
        while not self._stopping.is_set():
            started_at = time.monotonic()
            if self._untaken.update():
                self._changed.set()
            self._stopping.wait(min(_WATCH_SPACING_S + 20 * (time.monotonic() - started_at), 60))

    def _store_troubles(self) -> None:
        """For `doctor`. The first turn clears those of the exporter before us."""
        stored, again_at = None, 0.0
        while not self._stopping.wait(_WATCH_SPACING_S):
            troubles = self._troubles.copy()
            if troubles != stored or (troubles and time.monotonic() >= again_at):
                with suppress(OSError, sqlite3.Error):
                    Store(self._site).put_troubles(troubles)
                    stored, again_at = troubles, time.monotonic() + _LATEST_WRITE_S

    def _failed(self, setting: str, message: str) -> None:
        is_new = setting not in self._troubles
        self._troubles[setting] = message
        if is_new:
            self._changed.set()
        self._log.trouble(setting, message)

    def _worked(self, setting: str, message: str) -> None:
        if self._troubles.pop(setting, None):
            self._changed.set()
        self._log.resolved(setting, message)

    def _serve(self, address: Address) -> None:
        place = f"{address.host}, port {address.port}"
        registry = CollectorRegistry()
        registry.register(Families(self._collect))
        while not self._stopping.is_set():
            try:
                server, _ = start_http_server(address.port, address.host, registry)
            except (OSError, UnicodeError) as error:
                self._failed(series.LISTEN, f"cannot serve metrics on {place}: {error}")
                time.sleep(_BIND_SPACING_S)
                continue
            # A client that hangs up or says nothing is not worth a line of the scanner's log.
            server.handle_error = lambda *_: None  # type: ignore[method-assign]
            # With the library's backlog of 5, a burst of clients would each wait a second.
            server.socket.listen(socket.SOMAXCONN)
            self._server = server
            self._worked(series.LISTEN, f"serving metrics on {place}")
            return

    def _watch_hosts(self) -> None:
        black_holes, hook = BlackHoles(self._site), Hook(self._site, self._log)
        while not self._stopping.is_set():
            started_at = time.monotonic()
            gauges = list(black_holes.gauges()) if black_holes.update() else []
            took_s = time.monotonic() - started_at
            if gauges != self._black_holes:
                self._black_holes = gauges
                self._changed.set()
            if self._site.settings.on_black_hole:
                hook.act_on(black_holes.named)
            self._stopping.wait(min(_WATCH_SPACING_S + 100 * took_s, 30))

    def _repeat(self, line: Scheduled) -> None:
        while not self._stopping.is_set():
            run, complaint = run_scheduled(line, self._site)
            if not self._stopping.is_set():
                with self._keeping_run:
                    self._keep(run, f"{line.place}: {complaint}".rstrip(": "))
            self._stopping.wait(line.period_s - run.duration_s)

    def _keep(self, run: Run, complaint: str) -> None:
        self._runs[run.name] = run
        self._scheduled = list(series.scheduled_figures(list(self._runs.values())))
        self._changed.set()
        subject = f"the scheduled command {run.name}"
        if run.status:
            self._log.trouble(subject, f"{subject} exited with {run.status}: {complaint}")
        else:
            self._log.resolved(subject, f"{subject} works again")
        # The scanner reports a store that cannot be written.
        with suppress(OSError, sqlite3.Error):
            Store(self._site).put_run(run, [line.name for line in self._site.settings.schedule])

    def _keep_writing(self) -> None:
        while not self._stopping.is_set():
            self._changed.clear()
            if self._write_file():
                time.sleep(_SOONEST_WRITE_S)
            self._changed.wait(_LATEST_WRITE_S - _SOONEST_WRITE_S)

    def _is_installed(self) -> bool:
        state = installed_state(self._site.backend.name)
        return state in (InstallState.OURS, InstallState.REVERTED)

    def _write_file(self) -> bool:
        path = self._site.settings.metrics_file
        # Before the first pass, the file of the scanner before us says more, unless none comes.
        is_early = time.time() < self._started_at + _LATEST_WRITE_S
        if not path or (is_early and self._figures.last_pass is None):
            return False
        # `arcscan uninstall` removes the file, which must not come back.
        if self._was_installed and not self._is_installed():
            return False
        try:
            with self._writing:
                put_whole(path, exposition(self._collect()), mode=0o644)
            self._worked(series.FILE, f"writing metrics to {path}")
        except (OSError, ValueError) as error:
            self._failed(series.FILE, f"cannot write metrics to {path}: {error}")
        return True


def run_scheduled(line: Scheduled, site: Site) -> tuple[Run, str]:
    """The run, and what the command complained of."""
    started_at = time.monotonic()
    arguments = [str(line.deadline_s), site.config_path, site.settings_path or "", *line.words]
    try:
        output = process.run(
            [*command_line("scanner.cli.scheduled"), *arguments], deadline_s=line.deadline_s
        )
    except (BackendUnavailable, ValueError) as error:
        output = process.Output("arcscan", 1, "", str(error))
    # A command may print something of its own first, and one that is killed only half its answer.
    last_line = output.stdout.rstrip().rpartition("\n")[2]
    answered = output.status >= 0 and last_line.startswith("[") and last_line.endswith("]")
    status = output.status if output.status > 0 or answered else 1
    took_s = time.monotonic() - started_at
    run = Run(line.name, time.time(), took_s, status, last_line if answered else _NO_GAUGES)
    complaint = output.stderr.strip().rpartition("\n")[2].removeprefix("arcscan: ")
    return run, complaint or ("" if answered else "it was cut off")
