"""Gathers one ended job's files, works out its verdict, and completes its diag."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from backends.base import Backend, Cause, Ending, Evidence, EvidenceFile, Job
from scanner.arc import diag, session
from scanner.arc.control import Current
from scanner.arc.errors_file import ErrorsFile, Quotation, with_finding
from scanner.arc.files import read_excerpt
from scanner.arc.grami import read_grami, requested_cores, requested_limits
from scanner.arc.session import SessionFile
from scanner.passes.attempt import Waits
from scanner.passes.ledger import Memo, Obstacle, Trouble
from scanner.passes.standings import Condition, Due
from scanner.site import Site
from scanner.verdict import Request, Verdict, decide

# A diag can lag behind the record only for a job that has ended this recently.
_RECENTLY_S = 60


class Result(NamedTuple):
    """A job's verdict, with all that is written and kept beside it."""

    job: Job
    local: bytes  # the job's .local
    ending: Ending | None  # None if the batch system has no record
    verdict: Verdict
    finding: str  # why the payload failed, in its own words
    notes: list[str]
    diag_block: list[str]
    errors_block: list[str]
    diag_was_returned: bool
    kick_failure: str = ""  # why A-REX was not told, once it has been written


class _Logged(NamedTuple):
    """One of the job's files that the backend has named as evidence."""

    title: str
    text: str
    evidence: Evidence


def judge(site: Site, due: Due, current: Current, waits: Waits, write: bool) -> Result | None:
    """None if the job's condition does not hold. Raises Blocked. Only a worker may run it."""
    backend, job, files = site.backend, current.job, current.files
    if due.only_if is Condition.NEVER_STARTED and session.may_have_output(job):
        return None
    grami: dict[str, str] = {}
    with waits.needing("The job's description"):
        grami = read_grami(files)
        files.check_mounted()
    beside, saw_only_directory = SessionFile(), False
    with waits.needing("The wrapper's diag"):
        beside = session.read_diag(job)
        if not beside.written_at:
            session.check_directory(job)
            saw_only_directory = True
    inside = _read(job, session.returned_diag_paths(job), "A returned diag", waits)
    comments = _read(job, session.comment_paths(job), "The wrapper's output", waits)
    returned = "\n".join(file.text for file in inside if file.text)
    last_written = next((file for file in reversed(inside) if file.text), beside)
    wrapper = diag.parse_diag(f"{beside.text}\n{returned}", last_written.written_at)
    if due.only_if is Condition.USAGE_RECORDED and None in (wrapper.exit_code, wrapper.usage.cpu_s):
        return None

    always = [each for each in backend.evidence if not each.only_after_failure]
    logs = list(_read_evidence(job, grami, always, waits, parse=due.ending is None))
    ending = due.ending or next((log.evidence.ending for log in logs if log.evidence.ending), None)
    ending = _with_last_hold(ending, due.last_hold, wrapper.exit_code)
    if ending is None and any(each.records_end for each in always):
        waits.wait_for(Obstacle(Trouble.LATE_RECORD, "its log shows no end"), "")
    if wrapper.exit_code is None and not beside.problem and _has_just_exited(ending):
        late = Obstacle(Trouble.LATE_DIAG, "it has no exit code yet", f"{job.session_dir}.diag")
        waits.wait_for(late, "The wrapper's exit code and usage never reached the diag.")
    limits = requested_limits(grami, site.default_memory_mb)
    request = Request(limits, requested_cores(grami), job.cancelling, time.time() - job.accepted_at)
    verdict = decide(request, ending, wrapper, backend.missing_words)
    finding = _finding(job, grami, backend, waits) if verdict.code else ""

    benchmark = unwritable = ""
    if not wrapper.benchmark:
        with waits.needing("The benchmark"):
            benchmark = diag.parse_diag(read_excerpt(files.path("diag")), 0).benchmark
            files.check_mounted()
    diag_block = diag.block_lines(verdict, wrapper, returned, benchmark)
    if write:
        with waits.needing("Our part of the diag, and so perhaps the usage,"):
            unwritable = session.append_to_diag(job, diag_block, bool(beside.written_at))
            if saw_only_directory:
                session.check_directory(job)  # or we may have written to a bare mount point

    notes = [*verdict.notes, *filter(None, waits.notes)]
    if due.ending is None:
        notes.append("The batch system has no record of this job: its usage may be incomplete.")
    if verdict.inferred:
        notes.append("The limit is inferred from the usage: the batch system named no cause.")
    if problem := beside.problem or unwritable:
        notes.append(f"The diag could not be completed ({problem}): usage may not be accounted.")
    if comments[0].problem:
        notes.append(f"The wrapper's output could not be read ({comments[0].problem}).")
    errors_block = []
    if write:
        errors_block = ErrorsFile(backend.name, job, files).result_block(
            verdict,
            "".join(comment.text for comment in comments),
            [Quotation(log.title, log.text) for log in logs if log.title],
            Quotation(backend.record_title, ending.record if ending else ""),
            with_finding(finding, notes),
        )
    was_returned = any(file.written_at for file in inside)
    return Result(
        job, current.local, ending, verdict, finding, notes, diag_block, errors_block, was_returned
    )


def _with_last_hold(
    ending: Ending | None, hold: Memo | None, exit_code: int | None
) -> Ending | None:
    """Most batch systems forget why a job was held, and none knows why we removed it."""
    if hold is None or (ending is None and (exit_code is not None or not hold.removed)):
        return ending
    ending = ending or Ending(Cause.CANCELLED)
    held_at = time.time() - (time.monotonic() - (hold.held_since or 0))
    if ending.cause is Cause.EXITED or (ending.usage.started_at or 0) > held_at:
        return ending
    if hold.removed and ending.cause is not Cause.OVER_LIMIT:
        words = "Job was cancelled: it was held for too long"
        ending = ending._replace(cause=Cause.CANCELLED, words=words, wrapper_decides=None)
    if hold.removed or ending.cause in (Cause.CANCELLED, Cause.NEVER_STARTED):
        ending = ending._replace(hold_reason=ending.hold_reason or hold.hold_reason)
    return ending


def _has_just_exited(ending: Ending | None) -> bool:
    ended_at = ending.usage.ended_at if ending and ending.cause is Cause.EXITED else None
    return abs(time.time() - (ended_at or 0)) < _RECENTLY_S


def _read(job: Job, paths: Sequence[str], what: str, waits: Waits) -> list[SessionFile]:
    found = [SessionFile() for _ in paths]
    with session.as_owner(job):
        for number, path in enumerate(paths):
            with waits.needing(what):
                (found[number],) = session.read(job, path)
    return found


def _finding(job: Job, grami: Mapping[str, str], backend: Backend, waits: Waits) -> str:
    from backends.pilots.summary import PILOT_OUTPUT

    own = [each for each in backend.evidence if each.only_after_failure]
    read = _read_evidence(job, grami, [*own, *PILOT_OUTPUT], waits, parse=True)
    return next((log.evidence.finding for log in read if log.evidence.finding), "")


def _read_evidence(
    job: Job, grami: Mapping[str, str], wanted: Sequence[EvidenceFile], waits: Waits, parse: bool
) -> Iterator[_Logged]:
    for each in wanted:
        path = grami.get(each.grami_key, "")
        if not path.startswith("/") or "\0" in path:
            continue
        path += each.suffix
        (file,) = _read(job, [path], "A file of the job", waits)
        if file.text:
            found = Evidence()
            # The job can write anything there, and no slip of a parser may keep it from ending.
            with suppress(Exception):
                found = each.parse(job, file.text, file.written_at) if parse else found
            yield _Logged(each.title and f"{each.title} ({path})", file.text, found)
