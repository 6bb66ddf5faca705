"""ARC's timestamps, such as 20270102170028Z."""

from __future__ import annotations

import time
from datetime import date
from functools import lru_cache

_EPOCH_DAY = date(1970, 1, 1).toordinal()


def parse_time(text: str | bytes) -> int | None:
    """A pass calls this for every job, which rules out strptime."""
    try:
        day, clock = divmod(int(text[:14]), 1000000)
        return _midnight(day) + clock // 10000 * 3600 + clock // 100 % 100 * 60 + clock % 100
    except ValueError:
        return None


def format_time(instant: float) -> str:
    return time.strftime("%Y%m%d%H%M%SZ", time.gmtime(instant))


@lru_cache(maxsize=256)
def _midnight(day: int) -> int:
    return (date(day // 10000, day // 100 % 100, day % 100).toordinal() - _EPOCH_DAY) * 86400
