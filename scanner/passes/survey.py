"""Asks the batch system, reads the ledger, and decides where each job stands. It writes nothing."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence

from backends.base import (
    BackendUnavailable,
    Cause,
    Ending,
    Job,
    Listed,
    NoRecord,
    Provisional,
    Removes,
    State,
)
from backends.text import one_line
from scanner.arc.control import ControlDir
from scanner.passes.ledger import Key, Memo, key_of, load_ledger, to_keep
from scanner.passes.standings import Awaiting, Condition, Due, Survey, Written
from scanner.site import Site

# How long a job that is known to be over waits for records or a session root that are away.
OUTAGE_WAIT_S = 86400.0

Tracked = Mapping[ControlDir, dict[str, Job]]
_NOTHING = Memo()


def survey(site: Site, controls: Sequence[ControlDir]) -> list[Survey]:
    # Before the question, so that a job submitted in between cannot seem to be gone.
    tracked = {control: control.to_ask_about() for control in controls}
    # A backend answers by grid id, so directories that share one cannot share a question.
    if len(tracked) > 1 and len(set().union(*tracked.values())) < sum(map(len, tracked.values())):
        return [found for each in tracked for found in survey_jobs(site, {each: tracked[each]})]
    return survey_jobs(site, tracked)


def survey_jobs(site: Site, tracked: Tracked) -> list[Survey]:
    try:
        listing = site.backend.queue([job for jobs in tracked.values() for job in jobs.values()])
        outage = ""
    except BackendUnavailable as error:
        listing, outage = {}, str(error)
    surveys = [
        Survey(control, jobs, listing, {}, [], [], load_ledger(control), {}, outage)
        for control, jobs in tracked.items()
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
    return [found._replace(records_outage=outage) for found in surveys]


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


def due(job: Job, ending: Ending | None, memos: Mapping[Key, Memo]) -> Due:
    """For an ending from a pass or from an event."""
    memo = memos.get(key_of(job), _NOTHING)
    blocked_s = 0 if memo.blocked_since is None else time.monotonic() - memo.blocked_since
    removed_for = memo.hold_reason if memo.removed else ""
    return Due(job, ending, removed_for, None, memo.obstacle, blocked_s)


def _read_listing(site: Site, found: Survey) -> list[Job]:
    """Decide what the listing alone decides, and return the jobs whose records are needed."""
    control, unlisted, unrecorded = found.control, [], []
    for grid_id, job in found.jobs.items():
        entry = found.listing.get(grid_id)
        if not isinstance(entry, Listed):
            unlisted.append(job)
        elif entry.state is State.HELD:
            _note_hold(site, found, job, entry.reason)
    for job in unlisted:
        control.forget(job.grid_id)
        current, entry = control.refresh(job.grid_id, job.batch_id), found.listing.get(job.grid_id)
        if current is None:
            del found.jobs[job.grid_id]
        elif current.has_result:
            found.over[job.grid_id] = Written(current.job)
        elif isinstance(entry, Ending):
            _decide(site, found, current.job, entry)
        else:
            unrecorded.append(current.job)
    for key, memo in found.ledger.memos.items():
        if key not in found.next_memos and _is_still_needed(found, key, memo):
            found.next_memos[key] = memo
    return unrecorded


def _is_still_needed(found: Survey, key: Key, memo: Memo) -> bool:
    job, entry = found.jobs.get(key.grid_id), found.listing.get(key.grid_id)
    if job is None or job.batch_id != key.batch_id:
        return False
    # The reason for our removal is needed when the job has gone.
    return isinstance(entry, Listed) and entry.state is State.ENDING and memo.removed


def _note_hold(site: Site, found: Survey, job: Job, reason: str) -> None:
    reason, now = one_line(reason) or "no reason given", time.monotonic()
    memo = found.ledger.memos.get(key_of(job), _NOTHING)
    held_since = memo.held_since
    if held_since is None or memo.hold_reason != reason:
        held_since = now
        found.new_holds.append(job)
    found.next_memos[key_of(job)] = Memo(held_since, reason)
    longest_s = site.settings.remove_held_after
    if longest_s and now - held_since > longest_s and isinstance(site.backend, Removes):
        current = found.control.refresh(job.grid_id, job.batch_id)
        found.overdue.extend([current.job] if current else [])


def _decide(
    site: Site, found: Survey, job: Job, record: Ending | Provisional | NoRecord | None
) -> None:
    """For a job that is over. `record` is None if the records cannot be reached."""
    key, now = key_of(job), time.monotonic()
    memo = found.ledger.memos.get(key, _NOTHING)
    if isinstance(record, Ending):
        found.over[job.grid_id] = due(job, record, found.ledger.memos)
        if memo.removed or memo.obstacle or memo.ending:
            found.next_memos[key] = memo._replace(ending=to_keep(record))
        return

    answers = (record, found.listing.get(job.grid_id))
    offers = [answer for answer in answers if isinstance(answer, Provisional)]
    best = next((each for each in offers if each.ending or each.wait_s is not None), Provisional())
    ready = due(job, best.ending or memo.ending, found.ledger.memos)
    gone_since = now if memo.gone_since is None else memo.gone_since
    memo = memo._replace(gone_since=gone_since, ending=to_keep(ready.ending))
    if record is None:
        memo, left_s = memo.paused(), None
        is_due = bool(ready.ending) and now - gone_since >= OUTAGE_WAIT_S
    else:
        memo = memo._replace(waited_s=memo.waited_until(now), waiting_since=now)
        longest_s = site.settings.accounting_wait
        left_s = min(longest_s, longest_s if best.wait_s is None else best.wait_s) - memo.waited_s
        is_due = record is NoRecord.NEVER or left_s <= 0
    if record is not NoRecord.NEVER or key in found.ledger.memos:
        found.next_memos[key] = memo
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
