"""What is known of one job, from A-REX's files, the batch system and the store."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from backends.base import ConfigError, Job, Limits
from backends.text import one_line
from scanner.arc import past_jobs
from scanner.arc.control import ControlDir, JobFiles, Tracked
from scanner.arc.grami import read_grami, requested_limits
from scanner.arc.past_jobs import IN_BATCH_SYSTEM, PAST_BATCH_SYSTEM, STATE_DIRS
from scanner.history.rows import ResultRow, row_of
from scanner.history.store import Store
from scanner.passes.foresee import foresee
from scanner.passes.ledger import Memo, key_of
from scanner.passes.standings import Standing
from scanner.passes.survey import survey_jobs
from scanner.site import Site

_FINDING = "Finding: "
_SHARES = ("Wall time: ", "CPU time: ", "Resident memory: ", "Virtual memory: ")


class Explanation(NamedTuple):
    grid_id: str
    job: Job | None = None  # None before it is submitted, and once A-REX has removed it
    files: JobFiles | None = None
    arex_state: str = ""
    standing: Standing | None = None  # asked for only while A-REX waits for a result
    outcome: ResultRow | None = None
    is_written: bool = True  # False if the outcome is what a pass would write now
    limits: Limits = Limits()
    memo: Memo = Memo()
    trouble: str = ""  # what kept us from finding out more


def explain(site: Site, store: Store, name: str) -> Explanation:
    """`name` is a grid id, a job's URL or a batch id."""
    control = site.controls[0]
    grid_id = _grid_id(site, store, one_line(name))
    files = control.find(grid_id)
    if files is None:
        return _with(Explanation(grid_id), next(iter(store.newest(1, grid_id=grid_id)), None))
    job, state = control.read_local(files), past_jobs.state_in(files)
    limits = requested_limits(read_grami(files), site.default_memory_mb)
    known = Explanation(grid_id, job, files, state, limits=limits)
    if job is None:
        if not state or state in IN_BATCH_SYSTEM:
            why = f"cannot be read, is another user's, or names no {control.lrms} job"
            return known._replace(trouble=f"{files.path('local')} {why}")
        return known
    if state in PAST_BATCH_SYSTEM or (state in IN_BATCH_SYSTEM and files.has_result()):
        kept = store.newest(1, grid_id=grid_id, batch_id=job.batch_id)
        return _with(known, kept[0] if kept else _from_files(control, job, files, limits))
    if state not in IN_BATCH_SYSTEM:
        return known
    (found,) = survey_jobs(site, {control: Tracked({grid_id: job})})
    foreseen = foresee(site, found).get(grid_id)
    known = known._replace(
        standing=found.standing(grid_id),
        memo=found.next_memos.get(key_of(job), Memo()),
        trouble=found.complaint,
    )
    if foreseen:
        return _with(known, row_of(foreseen, written_at=None))._replace(is_written=False)
    if fault := found.blocked().get(grid_id):
        return known._replace(trouble=f"the job cannot be finished for now: {fault}")
    return known


def _with(known: Explanation, outcome: ResultRow | None) -> Explanation:
    return known._replace(outcome=outcome, limits=outcome.limits if outcome else known.limits)


def _grid_id(site: Site, store: Store, name: str) -> str:
    """A batch id may have been used before, so the job that had it last is taken."""
    control, backend = site.controls[0], site.backend
    grid_id = name.rstrip("/").rpartition("/")[2]
    if grid_id and control.find(grid_id):
        return grid_id
    if batch_id := backend.batch_id(name) or backend.batch_id(name.partition(".")[0]):
        tracked = control.to_ask_about().jobs.values()
        likely = (control.find(job.grid_id) for job in tracked if job.batch_id == batch_id)
        found = _holder(control, batch_id, filter(None, likely))
        found = found or next((each.grid_id for each in store.newest(1, batch_id=batch_id)), "")
        every = (files for each in STATE_DIRS for files in past_jobs.files_in(control, each))
        if found := found or _holder(control, batch_id, every):
            return found
    if store.newest(1, grid_id=grid_id):
        return grid_id
    past = store.problem or "none among the recent results"
    raise ConfigError(f"no job {name[:120]!r} in {control.path}, and {past}")


def _holder(control: ControlDir, batch_id: str, candidates: Iterable[JobFiles]) -> str:
    jobs = map(control.read_local, candidates)
    holders = [(job.accepted_at, job.grid_id) for job in jobs if job and job.batch_id == batch_id]
    return max(holders)[1] if holders else ""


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
    findings = [each.removeprefix(_FINDING) for each in remarks if each.startswith(_FINDING)]
    notes = [each for each in remarks if not each.startswith((_FINDING, *_SHARES))]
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
