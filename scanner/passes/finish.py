"""What a worker does for a job that is due: judge it, and write its result."""

from __future__ import annotations

from functools import cache

from scanner.arc import session
from scanner.arc.control import ControlDir
from scanner.arc.errors_file import ErrorsFile
from scanner.arc.files import put_whole
from scanner.arc.kick import kick
from scanner.passes.attempt import Attempt, Waits
from scanner.passes.dispatcher import Locked
from scanner.passes.judge import Result, judge
from scanner.passes.locks import Locks
from scanner.site import Site


def finish(site: Site, attempt: Attempt) -> Result | Locked | None:
    """None if there is nothing to write. Every write can be repeated, and lrms_done comes last."""
    control, due = site.control_at(attempt.control_path), attempt.due
    locks = _locks_of(control)
    locks.reopen_if_stale()
    # A child that hangs keeps its lock, so a try that will not meet its file takes another.
    with locks.claim(due.job.grid_id + "+" * (len(attempt.avoid) + attempt.stranded)) as ours:
        if not ours:
            return Locked.BY_ANOTHER
        current, waits = control.awaiting_result(due.job), Waits(site, due)
        result = current and judge(site, due, current, waits, write=True)
        # The session directory may have taken long enough for anything to happen.
        if not (current and result and control.awaiting_result(due.job)):
            return None
        with waits.needing("The errors file"):
            ErrorsFile(control.lrms, result.job, current.files).append(result.errors_block)
        current.files.check_mounted()
        put_whole(current.files.path("lrms_done"), result.verdict.line + "\n")
    # Before the kick: A-REX fails a job if a file vanishes while it clears the directory.
    if result.diag_was_returned:
        session.remove_returned_diags(due.job)
    return result._replace(errors_block=[], kick_failure=kick(control.path, due.job.grid_id))


def remove_returned_diags(_site: Site, attempt: Attempt) -> None:
    session.remove_returned_diags(attempt.due.job)


@cache
def _locks_of(control: ControlDir) -> Locks:
    return Locks(control)
