"""Held jobs, grouped by what is wrong with them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from backends.base import Job
from backends.text import one_line

# Slots, hosts, paths and figures, which differ between jobs that have the same trouble.
_PARTICULARS = re.compile(r"[\d/@]")


class HoldGroup(NamedTuple):
    reason: str  # the commonest wording
    varies: bool
    jobs: list[Job]


def group_holds(held: Iterable[tuple[Job, str]]) -> list[HoldGroup]:
    """The largest group first."""
    by_wording: dict[str, list[Job]] = defaultdict(list)
    for job, reason in held:
        by_wording[reason].append(job)
    wordings: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for reason in by_wording:
        words = tuple(word for word in reason.split() if not _PARTICULARS.search(word))
        wordings[words or (reason,)].append(reason)
    groups = [
        HoldGroup(
            one_line(max(alike, key=lambda reason: len(by_wording[reason]))) or "no reason given",
            len(alike) > 1,
            [job for reason in alike for job in by_wording[reason]],
        )
        for alike in wordings.values()
    ]
    return sorted(groups, key=lambda group: (-len(group.jobs), group.reason))
