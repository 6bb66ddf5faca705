"""Asks the batch system, reads the ledger, and decides where each job stands. It writes nothing."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from backends.base import (
    BackendUnavailable,
    Cause,
    Ended,
    Ending,
    Job,
    Listed,
    NoRecord,
    Provisional,
    Removes,
    State,
)
from backends.text import one_line
from scanner.arc.control import ControlDir, Tracked
from scanner.passes.attempt import OUTAGE_WAIT_S, obstacle_of
from scanner.passes.cancels import with_lost_cancels
from scanner.passes.ledger import Key, Memo, key_of, load_ledger, to_keep
from scanner.passes.standings import Awaiting, Condition, Due, Survey, Written
from scanner.site import Site

_NOTHING = Memo()


class _Refreshed(NamedTuple):
    job: Job
    has_result: bool


def survey(
    site: Site,
    controls: Sequence[ControlDir],
    queued: Callable[[ControlDir], Collection[str]] = lambda control: (),
) -> list[Survey]:
    """Jobs that are queued for finishing are neither read nor asked about."""
    # Before the question, so that a job submitted in between cannot seem to be gone.
    tracked = {control: control.to_ask_about(queued(control)) for control in controls}
    # A backend answers by grid id, so directories that share one cannot share a question.
    ids = [each.jobs for each in tracked.values()]
    if len(ids) > 1 and len(set().union(*ids)) < sum(map(len, ids)):
        return [found for each in tracked for found in survey_jobs(site, {each: tracked[each]})]
    return survey_jobs(site, tracked)


def survey_jobs(site: Site, tracked: Mapping[ControlDir, Tracked]) -> list[Survey]:
    try:
        jobs = [job for each in tracked.values() for job in each.jobs.values()]
        listing, outage = site.backend.queue(jobs), ""
    except BackendUnavailable as error:
        listing, outage = {}, str(error)
    surveys = [
        Survey(
            control,
            each.jobs,
            listing,
            over={},
            new_holds=[],
            overdue=[],
            unreadable={grid_id: obstacle_of(why) for grid_id, why in each.unreadable.items()},
            queued=each.skipped,
            ledger=load_ledger(control),
            next_memos={},
            outage=outage,
        )
        for control, each in tracked.items()
    ]
    if outage:
        for found in surveys:
            found.next_memos.update(
                {key: memo.paused() for key, memo in found.ledger.memos.items()}
            )
        return surveys

    unrecorded = [(found, job) for found in surveys for job in _read_listing(site, found)]
    try:
        records = site.backend.accounting([job for _, job in unrecorded]) if unrecorded else {}
    except BackendUnavailable as error:
        records, outage = {}, str(error)
    for found, job in unrecorded:
        _decide(site, found, job, None if outage else records.get(job.grid_id, NoRecord.NOT_YET))
    return [with_lost_cancels(site, found._replace(records_outage=outage)) for found in surveys]


def answers_for(site: Site, jobs: Sequence[Job]) -> dict[str, Listed | Ending | None]:
    """What the batch system says of jobs that A-REX no longer tracks, so that nothing waits."""
    listing = site.backend.queue(jobs)
    unrecorded = [job for job in jobs if not isinstance(listing.get(job.grid_id), (Listed, Ending))]
    records = site.backend.accounting(unrecorded) if unrecorded else {}
    answers: dict[str, Listed | Ending | None] = dict.fromkeys(job.grid_id for job in jobs)
    for grid_id, answer in [*listing.items(), *records.items()]:
        known = answer.ending if isinstance(answer, Provisional) else answer
        if isinstance(known, (Listed, Ending)):
            answers[grid_id] = known
    return answers


def survey_endings(
    control: ControlDir, endings: Sequence[Ended], memos: Mapping[Key, Memo]
) -> list[Due]:
    """For events: those of the endings that belong to a tracked job."""
    batch_ids = {ended.grid_id: ended.batch_id for ended in endings}
    dues = {}
    for grid_id, found in _refreshed(control, batch_ids).items():
        if isinstance(found, _Refreshed):
            dues[Key(grid_id, batch_ids[grid_id])] = found.job
    return [
        _due(job, ended.ending, memos.get(key_of(job), _NOTHING))
        for ended in endings
        if (job := dues.get(Key(ended.grid_id, ended.batch_id)))
    ]


def _due(job: Job, ending: Ending | None, memo: Memo) -> Due:
    blocked_s = 0 if memo.blocked_since is None else time.monotonic() - memo.blocked_since
    last_hold = memo._replace(ending=None) if memo.hold_reason else None
    return Due(job, ending, last_hold, None, memo.obstacle, blocked_s, memo.waited_s)


def _refreshed(
    control: ControlDir, batch_ids: Mapping[str, str]
) -> dict[str, _Refreshed | OSError | None]:
    def refresh(grid_id: str) -> _Refreshed | None:
        control.forget(grid_id)
        current = control.refresh(grid_id, batch_ids[grid_id])
        return current and _Refreshed(current.job, current.has_result)

    return control.overlap.map(refresh, batch_ids)


def _read_listing(site: Site, found: Survey) -> list[Job]:
    """Decide what the listing alone decides, and return the jobs whose records are needed."""
    to_refresh, unrecorded = {}, []
    for grid_id, job in found.jobs.items():
        entry = found.listing.get(grid_id)
        if not isinstance(entry, Listed) or (
            entry.state is State.HELD and _note_hold(site, found, job, entry.reason)
        ):
            to_refresh[grid_id] = job.batch_id
    for grid_id, current in _refreshed(found.control, to_refresh).items():
        entry = found.listing.get(grid_id)
        if not isinstance(current, _Refreshed):
            del found.jobs[grid_id]
            found.unreadable.update({grid_id: obstacle_of(current)} if current else {})
        elif isinstance(entry, Listed):
            found.overdue.append(current.job)
        elif current.has_result:
            found.over[grid_id] = Written(current.job)
        elif isinstance(entry, Ending):
            _decide(site, found, current.job, entry)
        else:
            unrecorded.append(current.job)
    _keep_memos(found)
    return unrecorded


def _keep_memos(found: Survey) -> None:
    """Those of jobs that this pass has no news of."""
    missed = {}
    for key, memo in found.ledger.memos.items():
        job, entry = found.jobs.get(key.grid_id), found.listing.get(key.grid_id)
        if key.grid_id in found.queued or key.grid_id in found.unreadable:
            found.next_memos[key] = memo
        elif job is None:
            missed[key.grid_id] = key
        elif key_of(job) == key and isinstance(entry, Listed) and entry.state is State.ENDING:
            found.next_memos[key] = memo
    answers = found.control.overlap.map(
        lambda grid_id: found.control.may_come_back(grid_id, missed[grid_id].batch_id), missed
    )
    for key in (missed[grid_id] for grid_id, answer in answers.items() if answer):
        found.next_memos[key] = found.ledger.memos[key]


def _note_hold(site: Site, found: Survey, job: Job, reason: str) -> bool:
    """Returns whether it has been held for too long."""
    reason, now = one_line(reason) or "no reason given", time.monotonic()
    memo = found.ledger.memos.get(key_of(job), _NOTHING)
    held_since = memo.held_since
    if held_since is None or memo.hold_reason != reason:
        held_since = now
        found.new_holds.append(job)
    found.next_memos[key_of(job)] = Memo(held_since, reason)
    longest_s = site.settings.remove_held_after
    return bool(longest_s and now - held_since > longest_s and isinstance(site.backend, Removes))


def _decide(
    site: Site, found: Survey, job: Job, record: Ending | Provisional | NoRecord | None
) -> None:
    """For a job that is over. `record` is None if the records cannot be reached."""
    key, now = key_of(job), time.monotonic()
    memo = found.ledger.memos.get(key, _NOTHING)
    if isinstance(record, Ending):
        if memo.gone_since is not None:
            memo = memo._replace(waited_s=memo.waited_until(now), waiting_since=now)
        if key in found.ledger.memos:
            found.next_memos[key] = memo._replace(ending=to_keep(record))
        found.over[job.grid_id] = _due(job, record, memo)
        return
    if found.ledger.problem:
        found.over[job.grid_id] = Awaiting(job, 0, None)
        return

    answers = (record, found.listing.get(job.grid_id))
    offers = [answer for answer in answers if isinstance(answer, Provisional)]
    best = next((each for each in offers if each.ending or each.wait_s is not None), Provisional())
    ending = best.ending or memo.ending
    gone_since = now if memo.gone_since is None else memo.gone_since
    memo = memo._replace(gone_since=gone_since, ending=to_keep(ending))
    if record is None:
        memo, left_s = memo.paused(), None
        is_due = bool(ending) and now - gone_since >= OUTAGE_WAIT_S
    else:
        memo = memo._replace(waited_s=memo.waited_until(now), waiting_since=now)
        longest_s = site.settings.accounting_wait
        left_s = min(longest_s, longest_s if best.wait_s is None else best.wait_s) - memo.waited_s
        is_due = record is NoRecord.NEVER or left_s <= 0
    if not is_due or key in found.ledger.memos:
        found.next_memos[key] = memo
    ready = _due(job, ending, memo)
    leaves_no_record = memo.removed and not site.backend.records_unstarted_jobs
    if is_due or leaves_no_record or (memo.obstacle and memo.ending):
        found.over[job.grid_id] = ready
        return

    early = None
    if record is None and ready.ending:
        early = ready._replace(only_if=Condition.USAGE_RECORDED)
    elif record and job.cancelling and _start_leaves_the_only_trace(site):
        cancelled = ready.ending or Ending(Cause.CANCELLED)
        early = ready._replace(ending=cancelled, only_if=Condition.NEVER_STARTED)
    reason = next((each.reason for each in offers if each.reason), "")
    found.over[job.grid_id] = Awaiting(job, memo.waited_s, left_s, reason, early)


def _start_leaves_the_only_trace(site: Site) -> bool:
    """A job that never started gets no record, and one that did has a file that we can see."""
    return not site.backend.records_unstarted_jobs and site.arc.has_shared_filesystem
