"""A scanner put together for one configuration."""

from __future__ import annotations

import time
from collections.abc import Sequence

from scanner.arc.control import ControlDir
from scanner.log import Log
from scanner.passes.apply import apply
from scanner.passes.finish import Finisher
from scanner.passes.ledger import Key, Memo
from scanner.passes.observer import Observers, PassSummary, summary_of
from scanner.passes.survey import survey
from scanner.service.observers import observers_for
from scanner.site import Site


class Running:
    """Building one checks the whole configuration, and starts nothing."""

    def __init__(self, site: Site, resident: bool, log: Log | None = None) -> None:
        self.site = site
        self.log = log or log_for(site)
        self.observers = Observers(observers_for(site, resident), self.log)
        self.finisher = Finisher(site, self.log, self.observers)
        self.memos: dict[ControlDir, dict[Key, Memo]] = {}

    def full_pass(self, controls: Sequence[ControlDir]) -> PassSummary:
        started_at, start = time.time(), time.monotonic()
        surveys = survey(self.site, controls)
        apply(self.site, surveys, self.finisher, self.log)
        self.memos = {found.control: found.next_memos for found in surveys}
        summary = summary_of(surveys, started_at, time.monotonic() - start)
        self.observers.tell(lambda observer: observer.passed(summary))
        return summary

    def close(self) -> None:
        self.observers.tell(lambda observer: observer.close())
        # Last, so that a reload takes the resident's lock again before a standby can.
        self.finisher.close()


def log_for(site: Site) -> Log:
    return Log(f"scan-{site.backend.name}-job")
