"""What is known of one job, from A-REX's files, the batch system and the store."""

from __future__ import annotations

import os
import pwd
import time
from typing import NamedTuple

from backends.base import (
    BackendUnavailable,
    Cancels,
    Describes,
    Description,
    Job,
    Limits,
    Listed,
    State,
)
from backends.text import one_line, span
from scanner.arc import past_jobs
from scanner.arc.control import ControlDir, JobFiles, Tracked
from scanner.arc.errors_file import FINDING
from scanner.arc.grami import read_grami, requested_limits
from scanner.arc.identity import Identity, default_vos, parse_identity
from scanner.arc.outside_failures import Stage, read_outside_failure
from scanner.arc.past_jobs import IN_BATCH_SYSTEM, PAST_BATCH_SYSTEM
from scanner.history.rows import SUCCESS, ResultRow, row_of, row_of_failure
from scanner.history.store import Store
from scanner.passes.attempt import wait_left_s
from scanner.passes.cancels import LOST_AFTER_S
from scanner.passes.foresee import foresee
from scanner.passes.ledger import Memo, key_of
from scanner.passes.standings import ENDED, Awaiting, Due, Standing, Written, no_answer, state_of
from scanner.passes.survey import survey_jobs
from scanner.reports.daemons import is_resident
from scanner.reports.error_output import ErrorOutput, read_error_output
from scanner.reports.job_names import find_grid_id
from scanner.site import Site

_STARTED = (State.RUNNING, State.SUSPENDED)
_SHARES = ("Wall time: ", "CPU time: ", "Resident memory: ", "Virtual memory: ")


class Explanation(NamedTuple):
    grid_id: str
    job: Job | None = None  # None before it is submitted, and once A-REX has removed it
    files: JobFiles | None = None
    arex_state: str = ""
    arex_failure: str = ""
    owner: str = ""
    identity: Identity = Identity()
    standing: Standing | None = None  # asked for only while A-REX waits for a result
    running: Description | None = None
    outcome: ResultRow | None = None
    is_written: bool = True  # False if the outcome is what a pass would write now
    error_output: ErrorOutput | None = None
    limits: Limits = Limits()
    memo: Memo = Memo()
    next_step: str = ""  # what it is waiting for
    trouble: str = ""  # what kept us from finding out more

    @property
    def batch_id(self) -> str:
        return self.job.batch_id if self.job else self.outcome.batch_id if self.outcome else ""

    @property
    def batch_state(self) -> str:
        if self.standing:
            return state_of(self.standing)
        return ENDED if self.outcome and self.outcome.batch_id else ""

    @property
    def batch_reason(self) -> str:
        return self.standing.reason if isinstance(self.standing, Listed) else ""

    @property
    def hold_reason(self) -> str:
        if self.batch_state == State.HELD.value:
            return self.batch_reason
        return self.outcome.hold_reason if self.outcome else ""

    @property
    def hosts(self) -> list[str]:
        if self.running:
            return list(self.running.hosts)
        return self.outcome.hosts.splitlines() if self.outcome else []

    @property
    def started_at(self) -> float | None:
        run = self.running or self.outcome
        return run.started_at if run else None

    @property
    def has_failed(self) -> bool:
        """In the batch system."""
        outcome = self.outcome
        if outcome is None or not outcome.batch_id or outcome.cause == Stage.OUTPUT.value:
            return False
        if outcome.cause:
            return outcome.cause != SUCCESS
        return outcome.code != self.identity.success_code


def explain(site: Site, store: Store, name: str) -> Explanation:
    """`name` is a grid id, a job's URL or a batch id."""
    grid_id = find_grid_id(site, store, name)
    files = site.controls[0].find(grid_id)
    if files is None:
        return _from_store(Explanation(grid_id), store)
    known = _from_arex(site, store, grid_id, files)
    if known.job and known.has_failed:
        known = known._replace(error_output=read_error_output(site, known.job))
    return known._replace(next_step=_next_step(site, known))


def _from_store(known: Explanation, store: Store) -> Explanation:
    for row in store.newest(1, grid_id=known.grid_id):
        identity = Identity(row.vo, row.fqan, row.subject, row.queue, row.name)
        known = _with(known, row)._replace(owner=row.user, identity=identity)
    return known


def _from_arex(site: Site, store: Store, grid_id: str, files: JobFiles) -> Explanation:
    control, vos = site.controls[0], default_vos(site.arc)
    job, state = control.read_local(files), past_jobs.state_in(files)
    known = Explanation(
        grid_id,
        job,
        files,
        state,
        arex_failure=past_jobs.read(files, "failed").strip(),
        owner=_owner_of(files),
        identity=parse_identity(past_jobs.read(files, "local").encode(), vos),
        limits=requested_limits(read_grami(files), site.default_memory_mb),
    )
    outside = read_outside_failure(files, control.lrms) if state in PAST_BATCH_SYSTEM else None
    if outside and outside.stage is not Stage.OUTPUT:
        return known._replace(job=None, outcome=row_of_failure(outside, "", outside.failed_at, vos))
    if job is None:
        if not state or state in IN_BATCH_SYSTEM:
            why = f"cannot be read, is another user's, or names no {control.lrms} job"
            return known._replace(trouble=f"{files.path('local')} {why}")
        return _from_store(known, store) if state == "DELETED" else known
    if state in PAST_BATCH_SYSTEM or (state in IN_BATCH_SYSTEM and files.has_result()):
        kept = store.newest(1, grid_id=grid_id, batch_id=job.batch_id)
        return _with(known, kept[0] if kept else _from_files(control, job, files, known.limits))
    return _from_batch_system(site, known, job) if state in IN_BATCH_SYSTEM else known


def _from_batch_system(site: Site, known: Explanation, job: Job) -> Explanation:
    (found,) = survey_jobs(site, {site.controls[0]: Tracked({job.grid_id: job})})
    foreseen = foresee(site, found).get(job.grid_id)
    standing = found.standing(job.grid_id)
    known = known._replace(
        standing=standing,
        memo=found.next_memos.get(key_of(job), Memo()),
        trouble=found.complaint,
    )
    if foreseen:
        return _with(known, row_of(foreseen, written_at=None))._replace(is_written=False)
    if fault := found.blocked().get(job.grid_id):
        return known._replace(trouble=f"the job cannot be finished for now: {fault}")
    has_started = isinstance(standing, Listed) and standing.state in _STARTED
    if has_started and isinstance(site.backend, Describes):
        try:
            shown = site.backend.describe_jobs([job.batch_id]).get(job.batch_id)
        except BackendUnavailable as error:
            return known._replace(trouble=no_answer(error))
        return known._replace(running=shown if shown and shown.is_of(job) else None)
    return known


def _next_step(site: Site, known: Explanation) -> str:
    standing = known.standing
    if known.arex_state not in IN_BATCH_SYSTEM or not (standing or known.outcome):
        return ""
    if isinstance(standing, Listed):
        return _next_while_listed(site, known, standing.state)
    if standing is None or isinstance(standing, Written):
        return "A-REX has yet to take the result. If that lasts, run `arcscan doctor`."
    if isinstance(standing, Due) and standing.obstacle:
        left = span(wait_left_s(site, standing, standing.obstacle.trouble))
        return f"It waits ({standing.obstacle}). In {left} it is finished from what is known."
    if is_resident(site.controls[0]) is False:
        return "A scanner's pass finishes it, but no resident one runs. Run `arcscan doctor`."
    if isinstance(standing, Awaiting):
        return (
            f"It has left the queue, and has waited {span(standing.waited_s)} for its record. "
            f"In {span(standing.left_s or 0)} it is finished from what is known."
            + (standing.reason and f" Note: {standing.reason}.")
        )
    return "The next pass writes the result. If that lasts, the scanner's log says why."


def _next_while_listed(site: Site, known: Explanation, state: State) -> str:
    is_cancelled = known.arex_state == "CANCELING" and state is not State.ENDING
    if is_cancelled and isinstance(site.backend, Cancels):
        return f"The scanner cancels it again once it has been CANCELING for {span(LOST_AFTER_S)}."
    if state is not State.HELD:
        return ""
    seen = f"Seen held for {span(time.monotonic() - (known.memo.held_since or time.monotonic()))}. "
    if longest_s := site.settings.remove_held_after:
        return f"{seen}The scanner removes it once it has been held for {span(longest_s)}."
    return f"{seen}It stays until somebody releases or removes it."


def _with(known: Explanation, outcome: ResultRow | None) -> Explanation:
    return known._replace(outcome=outcome, limits=outcome.limits if outcome else known.limits)


def _owner_of(files: JobFiles) -> str:
    try:
        uid = os.lstat(files.path("local")).st_uid
    except OSError:
        return ""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _from_files(control: ControlDir, job: Job, files: JobFiles, limits: Limits) -> ResultRow | None:
    """For a result that the store does not have: it is old, or lost, or another scanner's."""
    *remarks, result = past_jobs.our_remarks(files, control.lrms, job.batch_id) or [""]
    state = past_jobs.state_in(files)
    is_taken = state not in IN_BATCH_SYSTEM
    if result:
        line = past_jobs.parse_line(result.removeprefix("Result: "))
    elif state == "DELETED":
        return None
    elif is_taken:
        line = past_jobs.line_taken(files)
    else:
        line = past_jobs.parse_line(past_jobs.read(files, "lrms_done"))
    findings = [each.removeprefix(FINDING) for each in remarks if each.startswith(FINDING)]
    notes = [each for each in remarks if not each.startswith((FINDING, *_SHARES))]
    diag = past_jobs.read(files, "diag") if is_taken else ""
    hosts = {each[9:].rpartition("@")[2] for each in diag.split("\n") if each[:9] == "nodename="}
    return ResultRow(
        past_jobs.written_at(files, "diag" if is_taken else "lrms_done"),
        job.grid_id,
        job.batch_id,
        line.code,
        one_line(line.message, 600),
        finding="".join(findings),
        notes="\n".join(notes if result else ["This result is not arcscan's."]),
        hosts="\n".join(sorted(one_line(host, 100) for host in hosts)),
        **past_jobs.accounted(diag),  # type: ignore[arg-type]
        **{f"limit_{name}": value for name, value in limits._asdict().items()},
    )
