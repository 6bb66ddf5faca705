"""The jobs that need attention, each group with what to do."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import chain
from typing import NamedTuple, cast

from backends.base import Listed, State
from backends.text import one_line, some, span
from scanner.arc.control import JobFiles, grid_id_of, read_state
from scanner.passes.ledger import Key
from scanner.passes.standings import Survey
from scanner.reports.backlog import UNTAKEN_S, blockages, obstacles_in, untaken_results

_HOUR_S, _DAY_S = 3600, 86400
_FIRST_WAITING = 100
# As in ArcscanJobsHeld.
_LEAST_HELD, _HELD_SHARE = 10, 0.1


class Kind(Enum):
    UNTAKEN = "result_not_taken"
    BLOCKED = "cannot_be_finished"
    HELD = "many_held"
    SLOW = "long_in_one_state"
    LOST_CANCEL = "lost_cancel"
    ORPHAN = "orphan"


class Concern(NamedTuple):
    kind: Kind
    detail: str
    fix: str
    jobs: list[Key]  # the batch id is empty for a job that the survey has not read


class _Patience(NamedTuple):
    longest_s: float
    fix: str


_STAGING = "Look in the job's errors file for a transfer that hangs; `arcscan explain` names it."
_BY_AREX_STATE = {
    "PREPARING": _Patience(_DAY_S, _STAGING),
    "SUBMIT": _Patience(_HOUR_S, "Look in the job's errors file for a submission that hangs."),
    "INLRMS": _Patience(7 * _DAY_S, "Ask the batch system why it is not running, or remove it."),
    "CANCELING": _Patience(_HOUR_S, "Remove it in the batch system."),
    "FINISHING": _Patience(_DAY_S, _STAGING),
}
_SHORTEST_PATIENCE_S = min(each.longest_s for each in _BY_AREX_STATE.values())


def concerns_in(found: Survey) -> list[Concern]:
    if found.outage:
        return []
    return [*_blocked(found), *_untaken(found), *_lost_cancels(found), *_held(found), *_slow(found)]


def orphan_concerns(orphans: list[Key]) -> list[Concern]:
    what = f"{some(len(orphans), 'job')} in the batch system that A-REX no longer tracks"
    fix = "A-REX will not collect their output. Remove them in the batch system, or let them end."
    return [Concern(Kind.ORPHAN, what, fix, orphans)] if orphans else []


def _concern(kind: Kind, found: Survey, grid_ids: list[str], what: str, fix: str) -> Concern:
    jobs = [Key(each, job.batch_id if (job := found.jobs.get(each)) else "") for each in grid_ids]
    return Concern(kind, f"{some(len(jobs), 'job')} {what}", fix, jobs)


def _blocked(found: Survey) -> Iterator[Concern]:
    fix = "Repair that place: make room, mount it, or free its server. They are tried again."
    for each in blockages(found, obstacles_in(found)):
        place = each.example if len(each.grid_ids) == 1 else each.place
        what = f"cannot be finished: {place and place + ': '}{each.reason}"
        yield _concern(Kind.BLOCKED, found, each.grid_ids, what, fix)
    if problem := found.ledger.problem:
        what = f"jobs without a record cannot be finished: {problem}"
        yield Concern(Kind.BLOCKED, what, "Repair the file, or remove it.", [])


def _untaken(found: Survey) -> Iterator[Concern]:
    written_at, now = untaken_results(found), time.time()
    if late := sorted(
        (each for each, at in written_at.items() if now - at > UNTAKEN_S),
        key=written_at.__getitem__,
    ):
        what = (
            f"with a result that A-REX has not taken, for up to {span(now - written_at[late[0]])}"
        )
        fix = "Look in A-REX's log. If it has stopped or hangs: systemctl restart arc-arex"
        yield _concern(Kind.UNTAKEN, found, late, what, fix)


def _lost_cancels(found: Survey) -> Iterator[Concern]:
    if lost := found.lost_cancels:
        longest = span(max(each.cancelling_s for each in lost))
        what = f"still in the batch system, though A-REX cancelled up to {longest} ago"
        fix = "The scanner cancels again. If this lasts, see its log: the id may be another job's."
        yield _concern(Kind.LOST_CANCEL, found, [each.job.grid_id for each in lost], what, fix)


def _held(found: Survey) -> Iterator[Concern]:
    held = [job.grid_id for job in found.held()]
    if len(held) >= _LEAST_HELD and len(held) > _HELD_SHARE * len(found.jobs):
        fix = "Mend the commonest reason in `arcscan status`, then release or remove them."
        yield _concern(Kind.HELD, found, held, f"held, of {len(found.jobs)}", fix)


def _slow(found: Survey) -> Iterator[Concern]:
    """Most jobs run or wait, and a look at each one's file would cost as much as the survey.

    One that runs is left to the batch system's limits. Those that wait are all looked at only if
    one of the first to be submitted is overdue.
    """
    by_state: dict[State | None, list[str]] = defaultdict(list)
    for name in found.control.status_names():
        entry = found.listing.get(grid_id_of(name))
        by_state[entry.state if isinstance(entry, Listed) else None].append(name)
    by_state.pop(State.RUNNING, None)
    yield from _unknown(found, map(grid_id_of, by_state.pop(State.UNKNOWN, ())))
    waiting = by_state.pop(State.WAITING, [])
    ids = [job.batch_id if (job := found.jobs.get(grid_id_of(name))) else "" for name in waiting]
    first = set(sorted(sorted(ids), key=len)[:_FIRST_WAITING])
    if _overdue(found, [name for name, each in zip(waiting, ids) if each in first]):
        by_state[State.WAITING] = waiting
    for state, grid_ids in sorted(_overdue(found, list(chain(*by_state.values()))).items()):
        patience = _BY_AREX_STATE[state]
        what = f"in A-REX's state {state} for over {span(patience.longest_s)}"
        yield _concern(Kind.SLOW, found, sorted(grid_ids), what, patience.fix)


def _overdue(found: Survey, status_names: list[str]) -> dict[str, list[str]]:
    """Grid ids, by A-REX's state."""
    now = time.time()

    def overdue_state(name: str) -> str:
        files = JobFiles(f"{found.control.processing}/{name}", "")
        status = os.lstat(files.status)
        if now - status.st_mtime < _SHORTEST_PATIENCE_S or os.geteuid() not in (0, status.st_uid):
            return ""
        state = read_state(files).decode(errors="replace").removeprefix("PENDING:")
        patience = _BY_AREX_STATE.get(state)
        return state if patience and now - status.st_mtime > patience.longest_s else ""

    overdue = defaultdict(list)
    told_elsewhere = {*found.over, *(each.job.grid_id for each in found.lost_cancels)}
    for name, state in found.control.overlap.map(overdue_state, status_names).items():
        if state and isinstance(state, str) and grid_id_of(name) not in told_elsewhere:
            overdue[state].append(grid_id_of(name))
    return overdue


def _unknown(found: Survey, grid_ids: Iterable[str]) -> Iterator[Concern]:
    by_word = defaultdict(list)
    for grid_id in sorted(grid_ids):
        by_word[one_line(cast(Listed, found.listing[grid_id]).reason, 100)].append(grid_id)
    for word, alike in by_word.items():
        fix = "Ask the batch system what it means. They are kept for as long as it lists them."
        yield _concern(Kind.SLOW, found, alike, f"in the unknown state {word}", fix)
