"""The running totals behind the metrics."""

from __future__ import annotations

import math
from bisect import bisect_left
from typing import NamedTuple

from scanner.history.rows import ResultRow

DELAY_BOUNDS_S = (1, 2, 5, 10, 30, 60, 120, 300, 900, 3600, math.inf)
DELAY_SUM = "delay sum"


class LastPass(NamedTuple):
    started_at: float
    duration_s: float
    jobs: dict[str, int]
    outage: str
    succeeded_at: float | None  # when the last pass that got an answer started


def cause_key(cause: str) -> str:
    return f"cause {cause}"


def delay_key(bound_s: float) -> str:
    return f"delay {bound_s}"


def add_to_totals(row: ResultRow, counts: dict[str, float]) -> None:
    steps: dict[str, float] = {cause_key(row.cause): 1}
    # A job that was held stopped running long before it left the batch system.
    if row.ended_at and row.written_at and not row.hold_reason:
        delay_s = max(row.written_at - row.ended_at, 0)
        steps[delay_key(DELAY_BOUNDS_S[bisect_left(DELAY_BOUNDS_S, delay_s)])] = 1
        steps[DELAY_SUM] = delay_s
    for key, step in steps.items():
        counts[key] = counts.get(key, 0) + step
