"""What apply would write for a survey. It reads the same files, and writes none."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

from scanner.arc.control import ControlDir
from scanner.passes.attempt import Attempt, Waits
from scanner.passes.dispatcher import Dispatcher, Task, Turn
from scanner.passes.judge import Result, judge
from scanner.passes.ledger import Obstacle
from scanner.passes.standings import Due, Survey
from scanner.site import Site


def foresee(site: Site, found: Survey, dues: Iterable[Due] | None = None) -> dict[str, Result]:
    """By grid id. The survey is brought up to date with what the jobs' files show."""
    tried = {due.job.grid_id: due for due in (found.to_finish() if dues is None else dues)}
    results = {}
    for grid_id, reply in in_workers(site, found.control, _judge, tried.values()).items():
        if isinstance(reply, Result):
            results[grid_id] = reply
            found.over[grid_id] = tried[grid_id]._replace(obstacle=None)
        elif isinstance(reply, Obstacle) and not tried[grid_id].only_if:
            found.over[grid_id] = tried[grid_id]._replace(obstacle=reply)
    return results


def in_workers(
    site: Site, control: ControlDir, step: Callable[[Site, Attempt], Any], dues: Iterable[Due]
) -> dict[str, Any]:
    """By grid id, what the step returned, or an Obstacle. It may touch session files, and hang."""
    replies: dict[str, Any] = {}

    def keep(attempt: Attempt, reply: Any) -> None:
        replies[attempt.due.job.grid_id] = reply

    with closing(Dispatcher(site)) as dispatcher:
        for due in dues:
            dispatcher.add(Task(step, Attempt(control.path, due), keep), Turn.PASS)
        dispatcher.finish()
    return replies


def _judge(site: Site, attempt: Attempt) -> Result | None:
    due = attempt.due
    current = site.control_at(attempt.control_path).awaiting_result(due.job)
    return current and judge(site, due, current, Waits(site, due), write=False)
