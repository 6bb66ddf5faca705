"""The resident scanner: full passes by the clock, and events in between."""

from __future__ import annotations

import gc
import os
import signal
import sys
import time
from contextlib import ExitStack

from backends import process
from backends.base import ConfigError
from scanner.arc.control import ControlDir
from scanner.arc.environment import started_by_arex
from scanner.service.events import Events
from scanner.service.running import Running
from scanner.service.surroundings import Surroundings
from scanner.service.systemd import Systemd
from scanner.service.wakeups import Wakeups
from scanner.site import Site

TICK_S = 0.5
_FIRST_RETRY_S = 2.0
# Passes that a backend asks for take no more than one part in this many of a core.
_LOOK_SPACING = 20


def serve(site: Site, daemon: bool, pidfile: str | None) -> int:
    running = Running(site, resident=True)
    for control in site.controls:
        control.status_names()
    by_arex = started_by_arex()
    surroundings = Surroundings(ends_with_parent=by_arex and not daemon)
    # It is safe to stop anywhere, since every write can be repeated.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        if daemon or pidfile:
            from scanner.service.detach import detached

            stack.enter_context(detached(site.arc.helper_log if daemon else None, pidfile))
        resident = Resident(running, surroundings, Systemd(by_arex))
        stack.callback(resident.close)
        signal.signal(signal.SIGHUP, lambda *_: resident.ask_to_reload())
        resident.run()
    return 0


class Resident:
    def __init__(self, running: Running, surroundings: Surroundings, systemd: Systemd) -> None:
        self._surroundings, self._systemd, self._log = surroundings, systemd, running.log
        self._wakeups = Wakeups()
        self._reload_asked = False
        self._pass_at = self._earliest_look_at = 0.0
        self._take_up(running)

    def run(self) -> None:
        self._systemd.ready()
        tick_at = 0.0
        changed: list[str] = []
        while True:
            if time.monotonic() >= tick_at:
                if reason := self._surroundings.reason_to_exit():
                    self._log.say(f"exiting: {reason}")
                    return
                self._tick()
                tick_at = time.monotonic() + TICK_S
            if self._ours and self._events.handle(changed, self._ours):
                self._pass_at = min(self._pass_at, self._earliest_look_at)
            if time.monotonic() >= self._pass_at:
                self._full_pass()
            workers = self._running.finisher.workers
            busy = workers.work(TICK_S)
            wait_s = 0 if busy else min(tick_at, self._pass_at) - time.monotonic()
            woken = process.readable(self._wakeups.descriptors + workers.descriptors, wait_s)
            changed = self._wakeups.changes() if woken else []

    def ask_to_reload(self) -> None:
        self._reload_asked = True

    def close(self) -> None:
        self._running.close()

    def _take_up(self, running: Running) -> None:
        self._running, self._events = running, Events(running)
        self._ours: list[ControlDir] = []
        self._retry_s = _FIRST_RETRY_S
        running.finisher.workers.start()
        gc.freeze()

    def _tick(self) -> None:
        self._surroundings.follow_log()
        self._systemd.alive()
        if self._reload_asked:
            self._reload()
        self._claim_directories()
        if self._ours:
            self._wakeups.watch(self._events.watched_paths(self._ours))
            self._running.observers.tell(lambda observer: observer.idle())

    def _claim_directories(self) -> None:
        ours = []
        for control, locks in self._running.finisher.locks.items():
            subject = f"standing by {control.path}"
            try:
                if locks.become_resident():
                    ours.append(control)
                    self._log.resolved(subject, f"taking over {control.path}")
                else:
                    self._log.trouble(subject, f"standing by: another scanner has {control.path}")
            except OSError as error:
                self._log.trouble(subject, f"standing by: {error}")
        if set(ours) - set(self._ours):
            self._pass_at = 0
        self._ours = ours

    def _full_pass(self) -> None:
        started_at, cpu_before_s = time.monotonic(), sum(os.times()[:4])
        self._reload()
        interval_s = self._running.site.interval_s
        self._pass_at = started_at + interval_s
        if not self._ours:
            self._systemd.status("standing by")
            return
        try:
            summary = self._running.full_pass(self._ours)
        except ConfigError as error:
            self._log.trouble("pass", f"cannot scan: {error}")
            self._back_off(str(error), interval_s)
            return
        self._log.resolved("pass", "scanning again")
        self._wakeups.watch(self._events.watched_paths(self._ours))
        if summary.outage:
            self._back_off(f"no answer from the batch system: {summary.outage}", interval_s)
            return
        self._retry_s = _FIRST_RETRY_S
        spacing_s = max((sum(os.times()[:4]) - cpu_before_s) * _LOOK_SPACING, TICK_S)
        self._earliest_look_at = started_at + spacing_s
        counts = ", ".join(f"{count} {state}" for state, count in sorted(summary.jobs.items()))
        self._systemd.status(counts.replace("_", " ") or "no jobs")

    def _back_off(self, why: str, longest_s: float) -> None:
        self._systemd.status(why)
        self._pass_at = self._earliest_look_at = time.monotonic() + min(self._retry_s, longest_s)
        self._retry_s = min(self._retry_s * 2, longest_s)

    def _reload(self) -> None:
        """Take up the configuration if it has changed or SIGHUP asks for it, unless it is bad."""
        asked, self._reload_asked = self._reload_asked, False
        if asked:
            self._log.resolved("configuration")
        before, site = self._running.site, self._running.site.reread()
        try:
            unchanged = (site.arc, site.settings) == (before.arc, before.settings)
            running = None if unchanged and not asked else Running(site, True, self._log)
        except ConfigError as error:
            self._log.trouble("configuration", f"keeping the old configuration: {error}")
            return
        self._log.resolved("configuration")
        if running:
            self._running.close()
            self._take_up(running)
            self._claim_directories()
            self._log.say("the configuration has been reloaded")
