"""Acts on a survey: results, notes of holds, removals and the next ledger."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from backends.base import BackendUnavailable, Removes, State
from scanner.arc.errors_file import ErrorsFile
from scanner.log import Log
from scanner.passes.finish import Finisher
from scanner.passes.ledger import key_of, ledger_path, save_ledger
from scanner.passes.standings import Awaiting, Survey, Written, no_answer
from scanner.site import Site


def apply(site: Site, surveys: Sequence[Survey], finisher: Finisher, log: Log) -> None:
    """The results are queued, and are written as the finisher is driven."""
    log_findings(surveys, log)
    for found in surveys:
        for due in found.to_finish():
            finisher.finish(found.control, due)
        for written in found.of_kind(Written):
            finisher.hand_over_again(found.control, written.job)
    for found in surveys:
        _report_holds(found, finisher, log)
        if found.overdue:
            _remove_overdue(site, found, log)
        if found.ledger.needs_saving or found.next_memos != found.ledger.memos:
            with finisher.locked(found.control, ledger_path(found.control)) as ours:
                if ours:
                    save_ledger(found.control, found.next_memos)


def log_findings(surveys: Sequence[Survey], log: Log) -> None:
    if outage := next(filter(None, (each.outage or each.records_outage for each in surveys)), ""):
        log.trouble("outage", no_answer(outage))
    else:
        log.resolved("outage", "the batch system answers again")
    for found in surveys:
        odd = [entry.reason for entry in found.listed_counts() if entry.state is State.UNKNOWN]
        for state in odd:
            log.trouble(f"state {state}", f"keeping jobs in the unknown state {state}")
        for each in found.of_kind(Awaiting):
            if each.reason:
                name = f"{each.job.grid_id} {each.job.batch_id}"
                log.trouble(f"record {name}", f"{name} waits: {each.reason}")


def _report_holds(found: Survey, finisher: Finisher, log: Log) -> None:
    control = found.control
    for job in found.new_holds:
        memo = found.next_memos.pop(key_of(job))
        with finisher.locked(control, job.grid_id) as ours:
            if ours and (current := control.refresh(job.grid_id, job.batch_id)):
                ErrorsFile(control.lrms, current.job, current.files).note_hold(memo.hold_reason)
                log.say(f"{job.grid_id} {job.batch_id} is held: {memo.hold_reason}")
                found.next_memos[key_of(job)] = memo


def _remove_overdue(site: Site, found: Survey, log: Log) -> None:
    longest_s = site.settings.remove_held_after or 0
    try:
        declined = cast(Removes, site.backend).remove_held(found.overdue, longest_s) or ()
    except BackendUnavailable as error:
        log.trouble("removal", f"cannot remove the jobs that are held too long: {error}")
        return
    log.resolved("removal")
    for key in set(map(key_of, found.overdue)) - set(map(key_of, declined)):
        found.next_memos[key] = found.next_memos[key]._replace(removed=True)
