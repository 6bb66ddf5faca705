"""Acts on a survey: results, notes of holds, removals and the next ledger."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import cast

from backends.base import BackendUnavailable, Cancels, Job, Removes, State
from scanner.arc.control import ControlDir
from scanner.arc.errors_file import ErrorsFile
from scanner.log import Log
from scanner.passes.cancels import confirmed, to_cancel
from scanner.passes.finisher import Finisher, Setback
from scanner.passes.ledger import Key, Memo, key_of, ledger_path, load_ledger, save_ledger, to_keep
from scanner.passes.locks import Locks
from scanner.passes.standings import Awaiting, Survey, Written
from scanner.site import Site


def apply(site: Site, surveys: Sequence[Survey], finisher: Finisher, log: Log) -> None:
    """The results are only queued here: the finisher's workers write them."""
    log_findings(surveys, log)
    for found in surveys:
        finisher.finish(found.control, found.to_finish())
    for found in surveys:
        if not found.outage:
            finisher.hand_over_again(found.control, [each.job for each in found.of_kind(Written)])
        if found.ledger.problem:
            continue
        _report_holds(found, finisher, log)
        if found.overdue:
            _remove_overdue(site, found, finisher, log)
        if found.overdue or found.ledger.needs_saving or found.next_memos != found.ledger.memos:
            is_saved = _save(found.control, found.next_memos, finisher, log)
            if is_saved and to_cancel(found):  # only the ledger spaces them out
                _cancel_again(site, found, finisher, log)
        if found.swept_for_cancels:
            with suppress(OSError):  # the next pass then looks again
                finisher.locks[found.control].touch()


def record_setbacks(finisher: Finisher, log: Log) -> list[Setback]:
    """Put what has blocked the workers since the last call into the ledger, and return it."""
    setbacks = [finisher.setbacks.popleft() for _ in range(len(finisher.setbacks))]
    for control in {each.control for each in setbacks}:
        ledger = load_ledger(control)
        memos = dict(ledger.memos)
        for setback in (each for each in setbacks if each.control is control):
            key = key_of(setback.due.job)
            memos[key] = _blocked(memos.get(key, Memo()), setback)
        if memos != ledger.memos and not ledger.problem:
            _save(control, memos, finisher, log)
    return setbacks


def log_findings(surveys: Sequence[Survey], log: Log) -> None:
    if complaint := max((each.complaint for each in surveys), default=""):
        log.trouble("outage", complaint)
    else:
        log.resolved("outage", "the batch system answers again")
    for found in surveys:
        for state in {e.reason for e in found.listed_counts() if e.state is State.UNKNOWN}:
            log.trouble(f"state {state}", f"keeping jobs in the unknown state {state}")
        for each in found.of_kind(Awaiting):
            if each.reason:
                name = f"{each.job.grid_id} {each.job.batch_id}"
                log.trouble(f"record {name}", f"{name} waits: {each.reason}")
        for grid_id, obstacle in found.unreadable.items():
            log.trouble(grid_id, f"{grid_id} will be tried again: {obstacle}")
        if problem := found.ledger.problem:
            log.trouble(problem, f"only jobs that have their record are finished: {problem}")


def _blocked(memo: Memo, setback: Setback) -> Memo:
    now = time.monotonic()
    is_same = memo.obstacle and memo.obstacle.trouble is setback.obstacle.trouble
    if memo.gone_since is None:
        memo = memo._replace(gone_since=now, waiting_since=now)
    return memo._replace(
        ending=to_keep(setback.due.ending),
        obstacle=setback.obstacle,
        blocked_since=memo.blocked_since if is_same else now,
    )


def _note(
    control: ControlDir, jobs: Iterable[Job], note: Callable[[Job, ErrorsFile], None], locks: Locks
) -> Mapping[str, bool | OSError]:
    """By grid id, whether the job was still ours to write to."""
    by_id = {job.grid_id: job for job in jobs}

    def write(grid_id: str) -> bool:
        with locks.claim(grid_id) as ours:
            current = control.refresh(grid_id, by_id[grid_id].batch_id) if ours else None
            if current:
                note(current.job, ErrorsFile(control.lrms, current.job, current.files))
            return bool(current)

    return control.overlap.map(write, by_id)


def _report_holds(found: Survey, finisher: Finisher, log: Log) -> None:
    def report(job: Job, errors: ErrorsFile) -> None:
        reason = found.next_memos[key_of(job)].hold_reason
        errors.note_hold(reason)
        log.say(f"{job.grid_id} {job.batch_id} is held: {reason}")

    answers = _note(found.control, found.new_holds, report, finisher.locks[found.control])
    for job in found.new_holds:
        grid_id, reported = job.grid_id, answers.get(job.grid_id)
        if isinstance(reported, OSError):
            log.trouble(grid_id, f"{grid_id} is held, and its errors file says nothing: {reported}")
        if reported is not True:
            memo = found.next_memos.pop(key_of(job))
            if memo.cancel_tried_at is not None:
                found.next_memos[key_of(job)] = Memo(cancel_tried_at=memo.cancel_tried_at)


def _cancel_again(site: Site, found: Survey, finisher: Finisher, log: Log) -> None:
    """The note comes first, since the result may be written before the cancellation returns."""
    control, jobs = found.control, to_cancel(found)
    try:
        batch_ids = confirmed(site, jobs)
        for job in jobs:
            name = f"{job.grid_id} {job.batch_id}"
            if job in batch_ids:
                log.say(f"{name} is cancelled again: A-REX's cancellation was lost")
            else:
                why = "the batch system does not confirm that the id is this job's"
                log.trouble(f"cancel {name}", f"{name} is not cancelled again: {why}")
        if batch_ids:
            locks = finisher.locks[control]
            _note(control, batch_ids, lambda _, errors: errors.note_repeated_cancel(), locks)
            cast(Cancels, site.backend).cancel(list(batch_ids.values()))
        log.resolved("cancellation")
    except BackendUnavailable as error:
        log.trouble("cancellation", f"cannot repeat a lost cancellation: {error}")


def _remove_overdue(site: Site, found: Survey, finisher: Finisher, log: Log) -> None:
    """They are marked first, since a job's end may be known before the removal returns."""
    memos, longest_s = found.next_memos, site.settings.remove_held_after or 0
    memos.update({key: memos[key]._replace(removed=True) for key in map(key_of, found.overdue)})
    _save(found.control, memos, finisher, log)
    try:
        declined = cast(Removes, site.backend).remove_held(found.overdue, longest_s) or ()
        log.resolved("removal")
    except BackendUnavailable as error:
        declined = found.overdue
        log.trouble("removal", f"cannot remove the jobs that are held too long: {error}")
    memos.update({key: memos[key]._replace(removed=False) for key in map(key_of, declined)})


def _save(control: ControlDir, memos: dict[Key, Memo], finisher: Finisher, log: Log) -> bool:
    path = ledger_path(control)
    try:
        with finisher.locks[control].claim(path) as ours:
            if ours:
                save_ledger(control, memos)
        log.resolved(path)
        return ours
    except OSError as error:
        log.trouble(path, f"cannot write {path}: {error.strerror}")
        return False
