"""What `arcscan status` and `arcscan metrics` find out."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from backends.base import Job
from backends.text import one_line
from scanner.passes.standings import Due, Survey
from scanner.passes.survey import survey
from scanner.site import Site

# Slots, hosts, paths and figures, which differ between jobs that have the same trouble.
_PARTICULARS = re.compile(r"[\d/@]")


def current_survey(site: Site) -> Survey:
    """Session files are read only for the jobs whose state depends on them."""
    (found,) = survey(site, site.controls[:1])
    if found.outage:
        return found._replace(jobs=found.control.tracked())
    if unsure := [due for due in found.to_finish() if _depends_on_files(site, due)]:
        from scanner.passes.foresee import foresee

        foresee(site, found, unsure)
    return found


def _depends_on_files(site: Site, due: Due) -> bool:
    if due.obstacle and due.obstacle.is_fault:
        return False
    has_log = any(each.records_end for each in site.backend.evidence)
    return bool(due.only_if) or (due.ending is None and has_log)


class HoldGroup(NamedTuple):
    reason: str  # the commonest wording
    varies: bool
    jobs: list[Job]


def group_holds(held: Mapping[Job, str]) -> list[HoldGroup]:
    """The largest group first."""
    by_wording: dict[str, list[Job]] = defaultdict(list)
    for job, reason in held.items():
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
