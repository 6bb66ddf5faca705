"""The resident scanner's thread for full passes, with the locks and the configuration."""

from __future__ import annotations

import ctypes
import math
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from threading import Event

from backends.base import ConfigError
from scanner.passes.apply import record_setbacks
from scanner.passes.attempt import wait_left_s
from scanner.passes.observer import summary_of
from scanner.passes.standings import Awaiting, state_words
from scanner.service.health import Health
from scanner.service.polling import Polling
from scanner.service.scanner import TICK_S, Scanner
from scanner.service.systemd import Systemd
from scanner.site import Site

_FIRST_RETRY_S = 2.0
# Passes that a backend asks for take no more than one part in this many of a core.
_ASKED_PASS_SPACING = 20
# Waits that end one after the other are served by a pass this often at the most.
_WAIT_PASS_SPACING_S = 10
# A reload drops the endings that are queued, and after a mass ending their records may be gone.
_MASS_ENDING = 500
_C_LIBRARY = ctypes.CDLL(None)


def _return_free_memory() -> None:
    """glibc keeps what each thread has freed, which after a large pass is many megabytes."""
    with suppress(AttributeError):
        _C_LIBRARY.malloc_trim(0)


class PassLoop:
    def __init__(self, scanner: Scanner, systemd: Systemd, polling: Polling) -> None:
        self.reload_asked, self.heard_at = False, time.monotonic()
        self.next_site: Site | None = None  # set as the thread ends, for a new configuration
        self._scanner, self._systemd, self._log = scanner, systemd, scanner.log
        self._polling, self._health = polling, Health(scanner.site)
        self._asked, self._woken = False, Event()
        self._pass_at = self._earliest_asked_at = self._passed_at = 0.0
        self._retry_s = _FIRST_RETRY_S

    def ask_for_pass(self) -> None:
        self._asked = True
        self._woken.set()

    def run(self) -> None:
        scanner = self._scanner
        while not scanner.closed.is_set():
            self.heard_at = time.monotonic()
            self._claim_directories()
            if scanner.closed.is_set():  # while it waited for the filesystem
                return
            setbacks = record_setbacks(scanner.finisher, self._log)
            self._health.note_setbacks(setbacks)
            self._pass_within(
                wait_left_s(scanner.site, each.due, each.obstacle.trouble) for each in setbacks
            )
            may_reload = scanner.finisher.backlog < _MASS_ENDING
            if (self.reload_asked and may_reload) or time.monotonic() >= self._next_pass_at():
                if may_reload and (site := self._changed_site()):
                    self.next_site = site
                    return
                self._full_pass()
                _return_free_memory()
            self._woken.wait(min(self._next_pass_at() - time.monotonic(), TICK_S))
            self._woken.clear()

    def _next_pass_at(self) -> float:
        return min(self._pass_at, self._earliest_asked_at if self._asked else math.inf)

    def _pass_within(self, waits_s: Iterable[float]) -> None:
        """So that a wait ends on time. One that is over already gains nothing by a pass."""
        end_at = time.monotonic() + min((each for each in waits_s if each > 0), default=math.inf)
        self._pass_at = min(self._pass_at, max(end_at, self._passed_at + _WAIT_PASS_SPACING_S))

    def _claim_directories(self) -> None:
        ours = []
        for control, locks in self._scanner.finisher.locks.items():
            subject = f"standing by {control.path}"
            try:
                if locks.become_resident():
                    ours.append(control)
                    self._log.resolved(subject, f"taking over {control.path}")
                else:
                    self._log.trouble(subject, f"standing by: another scanner has {control.path}")
            except OSError as error:
                self._log.trouble(subject, f"cannot scan: {error}")
        before, self._scanner.controls = self._scanner.controls, ours
        if set(ours) - set(before):
            self._pass_at = 0
            # Or what happens just after the first pass has looked would wait for the second.
            self._scanner.is_watching.clear()
            self._scanner.watch_asked.set()
            self._scanner.is_watching.wait(2 * TICK_S)

    def _full_pass(self) -> None:
        started_at, cpu_before_s = time.monotonic(), sum(os.times()[:4])
        interval_s, self._asked = self._polling.pass_interval_s(), False
        if not self._scanner.controls:
            self._pass_at = self._earliest_asked_at = started_at + interval_s
            self._systemd.status("standing by")
            return
        try:
            surveys = self._scanner.full_pass(
                self._scanner.controls, partial(self._health.complete, interval_s=interval_s)
            )
        except (ConfigError, OSError) as error:
            self._log.trouble("pass", f"cannot scan: {error}")
            self._back_off(str(error), interval_s)
            return
        self._log.resolved("pass", "scanning again")
        self._polling.passed(started_at, surveys)
        self._passed_at = time.monotonic()
        summary = summary_of(surveys, started_at, self._passed_at - started_at)
        if complaint := max(found.complaint for found in surveys):
            self._back_off(complaint, interval_s)
            return
        self._retry_s = _FIRST_RETRY_S
        self._pass_at = max(started_at + interval_s, self._passed_at + min(interval_s, TICK_S))
        self._pass_within(each.left_s or 0 for found in surveys for each in found.of_kind(Awaiting))
        cpu_s = sum(os.times()[:4]) - cpu_before_s
        spacing_s = max(cpu_s * _ASKED_PASS_SPACING, 2 * summary.duration_s, TICK_S)
        self._earliest_asked_at = started_at + spacing_s
        counts = ", ".join(f"{n} {state_words(state)}" for state, n in sorted(summary.jobs.items()))
        self._systemd.status(counts or "no jobs")

    def _back_off(self, why: str, longest_s: float) -> None:
        self._systemd.status(why)
        self._pass_at = self._earliest_asked_at = time.monotonic() + min(self._retry_s, longest_s)
        self._retry_s = min(self._retry_s * 2, longest_s)

    def _changed_site(self) -> Site | None:
        """The configuration if it has changed or SIGHUP asks for it, unless it is bad."""
        asked, self.reload_asked = self.reload_asked, False
        if asked:
            self._log.resolved("configuration")
        before, site = self._scanner.site, self._scanner.site.reread()
        try:
            is_wanted = (site.arc, site.settings) != (before.arc, before.settings) or asked
            _ = is_wanted and (site.controls, site.default_memory_mb)
        except (ConfigError, OSError) as error:
            self._log.trouble("configuration", f"keeping the old configuration: {error}")
            self._health.config_problem = str(error)
            return None
        self._health.config_problem = ""
        self._log.resolved("configuration")
        return site if is_wanted else None
