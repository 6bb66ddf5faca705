"""Gathers one ended job's files, works out its verdict, and completes its diag."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from backends.base import Backend, Cause, Ending, Evidence, EvidenceFile, Job
from scanner.arc import diag, session
from scanner.arc.control import Current, JobFiles
from scanner.arc.errors_file import ErrorsFile
from scanner.arc.files import read_excerpt
from scanner.arc.grami import read_grami, requested_cores, requested_limits
from scanner.passes.standings import Condition, Due
from scanner.verdict import Request, Verdict, decide


class Case(NamedTuple):
    due: Due
    current: Current
    backend: type[Backend]
    default_memory_mb: Mapping[str, int]


class Judgement(NamedTuple):
    verdict: Verdict
    finding: str  # why the payload failed, in its own words
    notes: list[str]
    diag_block: list[str]
    errors_block: list[str]
    diag_was_returned: bool


class Result(NamedTuple):
    job: Job
    ending: Ending | None  # None if the batch system has no record
    judgement: Judgement
    local: bytes  # the job's .local


def judge(case: Case, write: bool) -> Result | None:
    """None if the job's condition does not hold. It touches session files, so a worker runs it."""
    due, backend, job, files = case.due, case.backend, case.current.job, case.current.files
    if due.only_if is Condition.NEVER_STARTED and session.may_have_output(job):
        return None
    grami = read_grami(files)
    beside = session.read_diag(job)
    inside = session.read(job, *session.returned_diag_paths(job))
    comments = session.read(job, *session.comment_paths(job))
    returned = "\n".join(file.text for file in inside if file.text)
    last_written = next((file for file in reversed(inside) if file.text), beside)
    wrapper = diag.parse_diag(f"{beside.text}\n{returned}", last_written.written_at)
    if due.only_if is Condition.USAGE_RECORDED and None in (wrapper.exit_code, wrapper.usage.cpu_s):
        return None

    always = [each for each in backend.evidence if not each.only_after_failure]
    read = list(_read_evidence(job, grami, always, parse=due.ending is None))
    ending = due.ending or next((found.ending for *_, found in read if found.ending), None)
    if due.removed_for and (ending or wrapper.exit_code is None):
        ending = _after_our_removal(ending or Ending(Cause.CANCELLED), due.removed_for)
    limits = requested_limits(grami, case.default_memory_mb)
    request = Request(limits, requested_cores(grami), job.cancelling, time.time() - job.accepted_at)
    verdict = decide(request, ending, wrapper, backend.missing_words)
    finding = _finding(job, grami, backend) if verdict.code else ""

    benchmark = "" if wrapper.benchmark else _submitted_benchmark(files)
    diag_block = diag.block_lines(verdict, wrapper, returned, benchmark)
    unwritable = session.append_to_diag(job, diag_block) if write else ""

    notes = [f"Finding: {finding}"] if finding else []
    notes += verdict.notes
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
            [(title, text) for title, text, _ in read if title],
            (backend.record_title, ending.record if ending else ""),
            notes,
        )
    was_returned = any(file.written_at for file in inside)
    judgement = Judgement(verdict, finding, notes, diag_block, errors_block, was_returned)
    return Result(job, ending, judgement, case.current.local)


def _after_our_removal(ending: Ending, hold_reason: str) -> Ending:
    """Most batch systems forget why a job was held, and none knows why we removed it."""
    if ending.cause is Cause.EXITED:
        return ending
    if ending.cause is not Cause.OVER_LIMIT:
        words = "Job was cancelled: it was held for too long"
        ending = ending._replace(cause=Cause.CANCELLED, words=words, wrapper_decides=None)
    return ending._replace(hold_reason=ending.hold_reason or hold_reason)


def _finding(job: Job, grami: Mapping[str, str], backend: type[Backend]) -> str:
    from backends.pilots.summary import PILOT_OUTPUT

    own = [each for each in backend.evidence if each.only_after_failure]
    read = _read_evidence(job, grami, [*own, *PILOT_OUTPUT], parse=True)
    return next((found.finding for *_, found in read if found.finding), "")


def _read_evidence(
    job: Job, grami: Mapping[str, str], wanted: Sequence[EvidenceFile], parse: bool
) -> Iterator[tuple[str, str, Evidence]]:
    """(title, text, what it says) for each file that has any text."""
    for each in wanted:
        path = grami.get(each.grami_key, "")
        if not path.startswith("/") or "\0" in path:
            continue
        (file,) = session.read(job, path)
        if file.text:
            found = Evidence()
            # The job can write anything there, and no slip of a parser may keep it from ending.
            with suppress(Exception):
                found = each.parse(job, file.text, file.written_at) if parse else found
            yield each.title and f"{each.title} ({path})", file.text, found


def _submitted_benchmark(files: JobFiles) -> str:
    with suppress(OSError):
        return diag.parse_diag(read_excerpt(files.path("diag")), 0).benchmark
    return ""
