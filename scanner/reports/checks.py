"""What one check of `arcscan doctor` returns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

OK, WARNING, FAILED = "ok", "warning", "failed"


class Check(NamedTuple):
    name: str
    result: str
    detail: str
    fix: str = ""
    unknown: bool = False  # a warning, because this user may not look
    figures: Mapping[str, float] = {}


def for_root(name: str, why: str = "only root can tell") -> Check:
    return Check(name, WARNING, why, "Run as root.", unknown=True)
