"""The running totals behind the metrics. Their names are stored, so they must not change."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from scanner.history.rows import ResultRow

DELAY_BOUNDS_S = (1, 2, 5, 10, 30, 60, 120, 300, 900, 3600, math.inf)
DELAY_SUM = "delay sum"
# Each VO multiplies the series, and a job's owner can name any.
MOST_VOS = 30
NO_VO, OTHER_VOS = "none", "other"


class LastPass(NamedTuple):
    started_at: float
    duration_s: float
    jobs: dict[str, int]
    outage: str
    succeeded_at: float | None  # when the last pass that got an answer started
    records_outage: str = ""
    # The resident scanner's, which a single pass beside it leaves as they are.
    interval_s: float | None = None
    config_problem: str = ""


def cause_key(cause: str) -> str:
    return f"cause {cause}"


def delay_key(bound_s: float) -> str:
    return f"delay {bound_s}"


def totals_by_vo(counts: Mapping[str, float]) -> dict[str, dict[str, float]]:
    """For each VO, its jobs by cause. VOs beyond the first MOST_VOS share OTHER_VOS."""
    totals: dict[str, dict[str, float]] = {}
    for key, jobs in counts.items():
        if key.startswith("vo "):
            cause, _, vo = key.removeprefix("vo ").partition(" ")
            totals.setdefault(vo, {})[cause] = jobs
    return totals


def add_to_totals(rows: Iterable[ResultRow], counts: dict[str, float]) -> None:
    def add(key: str, step: float = 1) -> None:
        counts[key] = counts.get(key, 0) + step

    named = totals_by_vo(counts).keys() - {NO_VO, OTHER_VOS}
    for row in rows:
        if row.vo and len(named) < MOST_VOS:
            named.add(row.vo)
        vo = row.vo if row.vo in named else OTHER_VOS if row.vo else NO_VO
        add(cause_key(row.cause))
        add(f"vo {row.cause} {vo}")
        # A job that was held stopped running long before it left the batch system.
        if row.ended_at and row.written_at and row.code is not None and not row.hold_reason:
            delay_s = max(row.written_at - row.ended_at, 0)
            add(delay_key(DELAY_BOUNDS_S[bisect_left(DELAY_BOUNDS_S, delay_s)]))
            add(DELAY_SUM, delay_s)
