"""Which VOs' jobs fail far more often than usual. ArcscanJobsFailing has the same bounds."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from itertools import islice
from typing import NamedTuple

from backends.base import Cause
from backends.text import one_line
from scanner.history.rows import SUCCESS
from scanner.history.selection import Selection
from scanner.history.store import Store
from scanner.history.totals import NO_VO

_HOUR_S = 3600
_USUAL_FROM_S, _USUAL_UNTIL_S = 7 * 24 * _HOUR_S, 6 * _HOUR_S
_ENOUGH_FOR_USUAL = 20_000
_LEAST_FAILURES = 20
_ABOVE_USUAL, _NEARLY_ALL = 0.3, 0.9
# For a VO with few jobs: this many failures in this time, and no success.
_LEAST_IN_A_ROW, _IN_A_ROW_S = 10, 6 * _HOUR_S


class _CauseColumn(NamedTuple):
    cause: str


class FailingVo(NamedTuple):
    vo: str
    failed: int
    jobs: int
    window_s: float
    cause: str  # the commonest
    usual: float | None

    def __str__(self) -> str:
        usual = "" if self.usual is None else f"; usually {self.usual:.0%} do"
        return (
            f"{self.failed} of {self.jobs} jobs of VO {one_line(self.vo, 60) or NO_VO} failed in "
            f"the last {self.window_s // _HOUR_S} h, most with {self.cause}{usual}"
        )


class FailureRates(NamedTuple):
    failing: list[FailingVo]
    jobs: int  # of every VO, in the last hour
    failed: int

    @property
    def nothing_works(self) -> bool:
        return bool(self.failing) and self.failed >= _NEARLY_ALL * self.jobs


def failure_rates(store: Store) -> FailureRates:
    now = time.time()
    recent: dict[str, Counter[str]] = defaultdict(Counter)
    longer: dict[str, Counter[str]] = defaultdict(Counter)
    for each in store.tally(now - _IN_A_ROW_S, now - _HOUR_S):
        # A job that was cancelled says nothing about the site.
        if each.cause != Cause.CANCELLED.value:
            longer[each.vo][each.cause], recent[each.vo][each.cause] = each.jobs, each.recent_jobs
    failing = []
    for vo, causes in longer.items():
        hour = recent[vo]
        if _failed(hour) >= _LEAST_FAILURES and _share(hour) > _ABOVE_USUAL:
            usual = _usual_share(store, vo)
            if _share(hour) > min(_NEARLY_ALL, 1 if usual is None else usual + _ABOVE_USUAL):
                failing.append(_failing(vo, hour, _HOUR_S, usual))
                continue
        if _failed(causes) >= _LEAST_IN_A_ROW and not causes[SUCCESS]:
            failing.append(_failing(vo, causes, _IN_A_ROW_S, None))
    every = sum(recent.values(), Counter[str]())
    failing.sort(key=lambda each: -each.failed)
    return FailureRates(failing, sum(every.values()), _failed(every))


def _usual_share(store: Store, vo: str) -> float | None:
    week = Selection(time.time() - _USUAL_FROM_S, time.time() - _USUAL_UNTIL_S, vo=[vo])
    latest = islice(store.select(_CauseColumn, week, latest_first=True), _ENOUGH_FOR_USUAL)
    causes = Counter(each.cause for each in latest if each.cause != Cause.CANCELLED.value)
    return _share(causes) if causes else None


def _failed(causes: Counter[str]) -> int:
    return sum(causes.values()) - causes[SUCCESS]


def _share(causes: Counter[str]) -> float:
    return _failed(causes) / sum(causes.values())


def _failing(vo: str, causes: Counter[str], window_s: float, usual: float | None) -> FailingVo:
    cause = max(sorted(causes.keys() - {SUCCESS}), key=causes.__getitem__)
    return FailingVo(vo, _failed(causes), sum(causes.values()), window_s, cause, usual)
