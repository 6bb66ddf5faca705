"""When two accounts of a job's usage differ by more than rounding and sampling explain."""

from __future__ import annotations

from typing import NamedTuple


class _Tolerance(NamedTuple):
    """A figure differs if it is off by more than both."""

    amount: float = 0
    share: float = 0


TOLERANCES = {
    "wall_s": _Tolerance(2, 0.01),
    "cpu_s": _Tolerance(2, 0.01),
    "resident_kb": _Tolerance(1024, 0.05),
    "virtual_kb": _Tolerance(1024, 0.05),
    "cores": _Tolerance(),
    "nodes": _Tolerance(),
    "started_at": _Tolerance(60),
    "ended_at": _Tolerance(60),
}


def differs(name: str, figure: float | None, expected: float | None) -> bool:
    """Nothing differs from what is not known."""
    if expected is None:
        return False
    tolerance, off = TOLERANCES[name], abs((figure or 0) - expected)
    return off > tolerance.amount and off > tolerance.share * expected
