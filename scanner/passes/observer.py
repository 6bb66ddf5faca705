"""How the rest of the product learns what a scanner does, with no way to change it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from scanner.log import Log
from scanner.passes.judge import Result
from scanner.passes.ledger import Obstacle
from scanner.passes.standings import Survey


class PassSummary(NamedTuple):
    started_at: float
    duration_s: float
    # By the value of a State, with "ended" and "waiting_for_accounting".
    jobs: dict[str, int]
    outage: str = ""  # nothing is known of any job
    records_outage: str = ""  # the counts stand
    surveys: Sequence[Survey] = ()
    # Only a resident scanner has these.
    interval_s: float | None = None
    config_problem: str = ""  # why it keeps its old configuration
    obstacles: Mapping[str, Obstacle] = {}  # by grid id; a full disk keeps them out of the ledger


def summary_of(surveys: Sequence[Survey], started_at: float, duration_s: float) -> PassSummary:
    counts = sum((found.counts() for found in surveys), Counter[str]())
    outage = max((found.outage for found in surveys), default="")
    records_outage = max((found.records_outage for found in surveys), default="")
    return PassSummary(started_at, duration_s, dict(counts), outage, records_outage, surveys)


class Observer:
    def finished(self, result: Result) -> None:
        """Called for each result, between two jobs: keep it for later."""

    def passed(self, summary: PassSummary) -> None:
        """Called after each full pass, whose results may still be being written."""

    def idle(self) -> None:
        """Called by a resident scanner at least twice a second. It must not wait."""

    def close(self) -> None:
        """Called before the scanner exits, or takes up a new configuration."""


class Observers:
    def __init__(self, observers: Sequence[Observer], log: Log) -> None:
        self._observers, self._log = observers, log

    def tell(self, message: Callable[[Observer], None]) -> None:
        for observer in self._observers:
            try:
                message(observer)
            except Exception as error:
                name = type(observer).__name__
                self._log.trouble(
                    f"{name} {error}", f"{name} failed, and scanning goes on: {error}"
                )
