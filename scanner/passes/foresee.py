"""What apply would write for a survey. It reads the same files, and writes none."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Any

from backends.base import Job
from scanner.passes.judge import Case, Result, judge
from scanner.passes.standings import Due, Survey
from scanner.passes.workers import Steps, Workers
from scanner.site import Site


def foresee(
    site: Site, found: Survey, wanted: Callable[[Due], bool] = lambda due: True
) -> dict[str, Result | OSError]:
    """By grid id. A job that awaits its record but would be finished becomes due in the survey."""
    dues = {due.job.grid_id: due for due in found.to_finish() if wanted(due)}
    cases = [
        Case(due, current, type(site.backend), site.default_memory_mb)
        for due in dues.values()
        if (current := found.control.awaiting_result(due.job))
    ]
    answers = in_workers((case.due.job, partial(judge, case, write=False)) for case in cases)
    answers = {grid_id: answer for grid_id, answer in answers.items() if answer}
    found.over.update({grid_id: dues[grid_id] for grid_id in answers})
    return answers


def in_workers(calls: Iterable[tuple[Job, Callable[[], Any]]]) -> dict[str, Any]:
    """By grid id, what each call returned or raised. They may touch session files, and hang."""
    answers: dict[str, Any] = {}

    def steps(job: Job, call: Callable[[], Any]) -> Steps:
        try:
            answers[job.grid_id] = yield call
        except OSError as error:
            answers[job.grid_id] = error

    with closing(Workers()) as workers:
        for job, call in calls:
            answers[job.grid_id] = TimeoutError(f"{job.session_dir} gave no answer")
            workers.add(job.grid_id, job, steps(job, call))
        workers.finish()
    return answers
