"""Finds the jobs whose cancellation was lost. A-REX tries once, even if nobody answers."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import cast

from backends.base import Cancels, Job, Listed, State
from scanner.arc.control import ControlDir, grid_id_of, may_be_cancelling
from scanner.passes.ledger import Memo, key_of
from scanner.passes.locks import lock_path
from scanner.passes.standings import LostCancel, Survey
from scanner.site import Site

# After this long, A-REX itself takes its cancel script for lost.
LOST_AFTER_S = 600
REPEAT_EVERY_S = 300
# A pass does not read a listed job's state. With more jobs than this, only some passes look.
_FEW_JOBS = 200
_SWEEP_EVERY_S = 300


def with_lost_cancels(site: Site, found: Survey) -> Survey:
    """The ledger keeps each that was found, so every later survey looks at it."""
    if not isinstance(site.backend, Cancels):
        return found
    control, memos = found.control, found.ledger.memos
    is_sweep = len(found.jobs) > _FEW_JOBS and _is_sweep_due(control)
    suspects = {key.grid_id for key, memo in memos.items() if memo.cancel_tried_at is not None}
    if is_sweep:
        suspects.update(_perhaps_cancelling(control))
    elif len(found.jobs) <= _FEW_JOBS:
        suspects.update(found.jobs)

    def look(grid_id: str) -> LostCancel | None:
        since = control.cancelling_since(grid_id)
        if since is None or time.time() - since < LOST_AFTER_S:
            return None
        current = control.awaiting_result(found.jobs[grid_id])
        if current is None:
            return None
        tried_at = memos.get(key_of(current.job), Memo()).cancel_tried_at
        is_due = tried_at is None or time.monotonic() - tried_at >= REPEAT_EVERY_S
        return LostCancel(current.job, time.time() - since, is_due)

    answers = control.overlap.map(look, sorted(each for each in suspects if _is_live(found, each)))
    lost = [each for each in answers.values() if isinstance(each, LostCancel)]
    for each in lost:
        key = key_of(each.job)
        tried_at = time.monotonic() if each.is_due else memos[key].cancel_tried_at
        found.next_memos[key] = found.next_memos.get(key, Memo())._replace(cancel_tried_at=tried_at)
    return found._replace(lost_cancels=lost, swept_for_cancels=is_sweep)


def to_cancel(found: Survey) -> list[Job]:
    return [each.job for each in found.lost_cancels if each.is_due]


def confirmed(site: Site, jobs: Sequence[Job]) -> dict[Job, str]:
    """The id to cancel, for those that the batch system shows to be these jobs."""
    batch_ids = {job.batch_id for job in jobs}
    shown = cast(Cancels, site.backend).describe_jobs(batch_ids) if jobs else {}
    return {
        job: description.batch_id
        for job in jobs
        if (description := shown.get(job.batch_id)) and description.is_of(job)
    }


def _is_live(found: Survey, grid_id: str) -> bool:
    entry = found.listing.get(grid_id)
    return grid_id in found.jobs and isinstance(entry, Listed) and entry.state is not State.ENDING


def _is_sweep_due(control: ControlDir) -> bool:
    """The lock file's time is that of the last sweep, so that single passes share it."""
    try:
        return abs(time.time() - os.lstat(lock_path(control)).st_mtime) >= _SWEEP_EVERY_S
    except OSError:
        return True


def _perhaps_cancelling(control: ControlDir) -> list[str]:
    answers = control.overlap.map(
        lambda name: may_be_cancelling(os.lstat(f"{control.processing}/{name}")),
        control.status_names(),
    )
    return [grid_id_of(name) for name, answer in answers.items() if answer is True]
