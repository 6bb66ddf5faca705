"""The last words of a job that failed."""

from __future__ import annotations

import os
from typing import NamedTuple

from backends.base import Job
from backends.text import printable
from scanner.arc import session
from scanner.arc.grami import read_grami
from scanner.passes.attempt import Attempt
from scanner.passes.foresee import in_workers
from scanner.passes.ledger import Obstacle
from scanner.passes.standings import Due
from scanner.site import Site

_MOST_LINES, _MOST_CHARACTERS = 10, 300


class ErrorOutput(NamedTuple):
    path: str
    lines: list[str]
    problem: str = ""  # why it could not be read


def read_error_output(site: Site, job: Job) -> ErrorOutput | None:
    """From the job's stderr, or else from the output of ARC's wrapper. None if both are empty."""
    reply = in_workers(site, site.controls[0], _read, [Due(job, None)]).get(job.grid_id)
    if isinstance(reply, Obstacle):
        return ErrorOutput(reply.place or job.session_dir, [], reply.reason)
    return reply if isinstance(reply, ErrorOutput) else None


def _read(site: Site, attempt: Attempt) -> ErrorOutput | None:
    job = attempt.due.job
    files = site.control_at(attempt.control_path).find(job.grid_id)
    stderr = read_grami(files).get("joboption_stderr", "") if files else ""
    is_kept = stderr not in ("", os.devnull) and "\0" not in stderr
    own = [os.path.join(job.session_dir, stderr)] if is_kept else []
    for path in (*own, *session.comment_paths(job)):
        (found,) = session.read(job, path)
        lines = [line for line in found.text.splitlines() if line.strip()][-_MOST_LINES:]
        if lines or found.problem:
            return ErrorOutput(path, list(map(_shortened, lines)), found.problem)
    return None


def _shortened(line: str) -> str:
    """Its indentation is kept, for a traceback's sake."""
    return printable(line[:_MOST_CHARACTERS].rstrip()) + "..." * (len(line) > _MOST_CHARACTERS)
