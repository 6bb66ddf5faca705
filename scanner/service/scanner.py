"""A scanner put together for one configuration: for one pass, or for the resident's threads."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from threading import Event, Thread

from scanner.arc.control import ControlDir
from scanner.log import Log
from scanner.passes.apply import apply, record_setbacks
from scanner.passes.finisher import Finisher
from scanner.passes.ledger import Key, Memo
from scanner.passes.observer import Observers, PassSummary, summary_of
from scanner.passes.standings import Survey
from scanner.passes.survey import survey
from scanner.service.observers import observers_for
from scanner.site import Site

TICK_S = 0.5
_TIME_TO_UNLOCK_S = 2.0


class Scanner:
    def __init__(self, site: Site, resident: bool, log: Log | None = None) -> None:
        self.site = site
        self.log = log or Log(f"scan-{site.backend.name}-job")
        self.observers = Observers(observers_for(site, resident), self.log)
        self.finisher = Finisher(site, self.log, self.observers)
        self.finisher.dispatcher.workers.start()
        self.controls: Sequence[ControlDir] = ()  # those whose resident scanner we are
        self.memos: Mapping[ControlDir, Mapping[Key, Memo]] = {}  # as of the last pass
        # Between taking up a directory and its first pass, the thread for events is called in.
        self.watch_asked, self.is_watching = Event(), Event()
        self.closed = Event()
        self._summaries: deque[PassSummary] = deque()

    def full_pass(
        self,
        controls: Sequence[ControlDir],
        complete: Callable[[PassSummary], PassSummary] = lambda summary: summary,
    ) -> list[Survey]:
        """`complete` adds to what the observers are told."""
        started_at, start = time.time(), time.monotonic()
        surveys = survey(self.site, controls, self.finisher.queued)
        if self.closed.is_set():  # what it found may be old, and the ledger is another's
            return surveys
        self.memos = {found.control: found.next_memos for found in surveys}
        apply(self.site, surveys, self.finisher, self.log)
        self._summaries.append(complete(summary_of(surveys, started_at, time.monotonic() - start)))
        return surveys

    def work(self, wait_s: float) -> None:
        """Observers are called from this thread alone."""
        while self._summaries:
            self.observers.tell(lambda observer: observer.passed(self._summaries[0]))
            self._summaries.popleft()
        self.finisher.dispatcher.work(wait_s)

    def close(self) -> None:
        if not self.closed.is_set():
            self.closed.set()
            self.finisher.close()
            self.observers.tell(lambda observer: observer.close())
            # Last, so that a reload takes the resident's lock again before a standby can.
            # An unlock asks the file server, which may be dead.
            releasing = Thread(target=self.finisher.release_locks, daemon=True)
            releasing.start()
            releasing.join(_TIME_TO_UNLOCK_S)


def scan_once(site: Site, log: Log | None = None) -> bool:
    """Returns whether it was free of outages, and no fault has left a job unfinished."""
    with closing(Scanner(site, resident=False, log=log)) as scanner:
        surveys = scanner.full_pass(site.controls)
        scanner.work(0)
        scanner.finisher.dispatcher.finish()
        setbacks = record_setbacks(scanner.finisher, scanner.log)
    return not any(each.obstacle.is_fault for each in setbacks) and not any(
        found.outage or found.records_outage or found.unreadable or found.ledger.problem
        for found in surveys
    )
