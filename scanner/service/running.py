"""A scanner put together for one configuration."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from scanner.arc.control import ControlDir
from scanner.log import Log
from scanner.passes.finish import Finisher, Rehearsal
from scanner.passes.observer import Observers, PassSummary, Result
from scanner.passes.scan import Scanner
from scanner.service.observers import observers_for
from scanner.site import Site


class Running:
    """Building one checks the whole configuration, and starts nothing."""

    def __init__(self, site: Site, resident: bool, log: Log | None = None) -> None:
        self.site = site
        self.log = log or log_for(site)
        self.observers = Observers(observers_for(site, resident), self.log)
        self.finisher = Finisher(site, self.log, self.observers)
        self.scanner = Scanner(site, self.finisher, self.log)

    def full_pass(self, controls: Sequence[ControlDir]) -> PassSummary:
        summary = self.scanner.full_pass(controls)
        self.observers.tell(lambda observer: observer.passed(summary))
        return summary

    def close(self) -> None:
        self.observers.tell(lambda observer: observer.close())
        # Last, so that a reload takes the resident's lock again before a standby can.
        self.finisher.close()


def rehearse(site: Site) -> tuple[PassSummary, list[Result]]:
    """What one pass would write."""
    log = log_for(site)
    with closing(Rehearsal(site, log)) as rehearsal:
        summary = Scanner(site, rehearsal, log).full_pass(site.controls)
        rehearsal.workers.finish()
    return summary, rehearsal.results


def log_for(site: Site) -> Log:
    return Log(f"scan-{site.backend.name}-job")
