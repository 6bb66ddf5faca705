"""The resident scanner. Its loop feeds the watchdog and hands out work, and never waits.

Whatever can wait on a filesystem or a batch system is done by a worker, or by the thread of
pass_loop.py, events.py or polling.py.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
import time
from contextlib import ExitStack
from threading import Thread

from backends import process
from scanner import __version__
from scanner.arc.environment import started_by_arex
from scanner.service.events import Events
from scanner.service.lifetime import Lifetime
from scanner.service.pass_loop import PassLoop
from scanner.service.polling import Polling
from scanner.service.remounts import Remounts
from scanner.service.scanner import TICK_S, Scanner
from scanner.service.systemd import Systemd
from scanner.site import Site


def serve(site: Site, daemon: bool, pidfile: str | None) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    for control in site.controls:
        control.status_names()
    _ = site.settings, site.default_memory_mb  # an error is shown before we detach
    # The loop lets go of the interpreter at every call, and must not wait 5 ms to have it back.
    sys.setswitchinterval(0.001)
    by_arex = started_by_arex()
    lifetime = Lifetime(ends_with_parent=by_arex and not daemon)
    with ExitStack() as stack:
        if daemon or pidfile:
            from scanner.service.detach import detached

            stack.enter_context(detached(site.arc.helper_log if daemon else None, pidfile))
        stack.callback(process.kill_all)
        resident = Resident(Scanner(site, resident=True), lifetime, Systemd(by_arex))
        stack.callback(resident.close)
        signal.signal(signal.SIGHUP, lambda *_: resident.ask_to_reload())
        signal.signal(signal.SIGTERM, lambda *_: resident.ask_to_stop())
        resident.run()
    return 0


class Resident:
    def __init__(self, scanner: Scanner, lifetime: Lifetime, systemd: Systemd) -> None:
        self._lifetime, self._systemd, self._log = lifetime, systemd, scanner.log
        self._stop_asked = False
        self._failure: Exception | None = None
        systemd.ready()
        systemd.alive()
        self._log.follow_rotation()
        paths = ", ".join(control.path for control in scanner.site.controls)
        self._log.say(f"arcscan {__version__} has started as process {os.getpid()}, for {paths}")
        self._take_up(scanner)

    def run(self) -> None:
        tick_at = time.monotonic() + TICK_S / 10
        while not self._stop_asked:
            self._scanner.work(tick_at - time.monotonic())
            if self._failure:
                raise self._failure
            if site := self._passes.next_site:
                self._scanner.close()
                self._take_up(Scanner(site, resident=True, log=self._log))
                self._log.say("the configuration has been reloaded")
            if time.monotonic() >= tick_at:
                if reason := self._lifetime.reason_to_exit():
                    self._log.say(f"exiting: {reason}")
                    return
                self._tick()
                tick_at = time.monotonic() + TICK_S

    def ask_to_reload(self) -> None:
        self._passes.reload_asked = True

    def ask_to_stop(self) -> None:
        self._stop_asked = True
        self._scanner.finisher.dispatcher.wake()

    def close(self) -> None:
        self._scanner.close()

    def _take_up(self, scanner: Scanner) -> None:
        polling = Polling(scanner)
        self._scanner, self._passes = scanner, PassLoop(scanner, self._systemd, polling)
        gc.freeze()
        events = Events(scanner, self._passes.ask_for_pass, polling)
        for part in self._passes, events, polling, Remounts(scanner, self._passes):
            Thread(target=self._run_part, args=[part], daemon=True).start()

    def _run_part(self, part: PassLoop | Events | Polling | Remounts) -> None:
        """A scanner that has lost a thread exits, and is started again."""
        try:
            part.run()
        except Exception as error:
            self._failure = error

    def _tick(self) -> None:
        self._log.follow_rotation()
        self._systemd.alive()
        self._scanner.finisher.retry_blocked()
        if self._scanner.controls:
            self._scanner.observers.tell(lambda observer: observer.idle())
