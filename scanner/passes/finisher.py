"""Has the workers finish the jobs that are due, and deals with what comes of that."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from backends.base import Job
from scanner.arc.control import ControlDir
from scanner.arc.kick import kick
from scanner.log import Log
from scanner.passes.attempt import Attempt
from scanner.passes.dispatcher import Dispatcher, Task, Turn
from scanner.passes.finish import finish, remove_returned_diags
from scanner.passes.judge import Result
from scanner.passes.ledger import Obstacle, Trouble
from scanner.passes.locks import Locks
from scanner.passes.observer import Observers
from scanner.passes.standings import Due
from scanner.site import Site

# A blocked job is tried again after each of these pauses, and from then on at each pass.
_PAUSES_S = 1, 2, 4, 8, 16
_GRACE_S = 0.3


class Setback(NamedTuple):
    control: ControlDir
    due: Due
    obstacle: Obstacle


class _Retry(NamedTuple):
    due: Due
    at: float


class _Line:
    """By grid id, the jobs of one control directory that the finisher has to do with."""

    def __init__(self) -> None:
        self.queued: set[str] = set()
        self.retries: dict[str, _Retry] = {}
        self.failures: dict[str, int] = {}
        self.tidied: set[str] = set()


class Finisher:
    """Passes and events queue jobs from their threads, and one thread drives `dispatcher`."""

    def __init__(self, site: Site, log: Log, observers: Observers) -> None:
        self.dispatcher = Dispatcher(site)
        self.locks = {control: Locks(control) for control in site.controls}
        self.setbacks: deque[Setback] = deque()  # for the ledger
        self._site, self._log, self._observers = site, log, observers
        self._lines = {control.path: _Line() for control in site.controls}

    @property
    def backlog(self) -> int:
        return sum(len(line.queued) for line in self._lines.values())

    def queued(self, control: ControlDir) -> set[str]:
        return self._lines[control.path].queued.copy()

    def finish(self, control: ControlDir, dues: Iterable[Due], turn: Turn = Turn.PASS) -> None:
        line = self._lines[control.path]
        for due in dues:
            if due.job.grid_id not in line.queued:
                line.queued.add(due.job.grid_id)
                line.retries.pop(due.job.grid_id, None)
                task = Task(finish, Attempt(control.path, due), self._take)
                self.dispatcher.add(task, Turn.LAST if due.obstacle else turn)
        self.dispatcher.wake()

    def hand_over_again(self, control: ControlDir, jobs: list[Job]) -> None:
        """For all results that A-REX has not taken: we may have died just after writing one."""
        line = self._lines[control.path]
        tidied, line.tidied = line.tidied, {job.grid_id for job in jobs}
        for job in jobs:
            if job.grid_id not in tidied:
                self._tidy(Attempt(control.path, Due(job, None)))
        if jobs:
            self._note_kick(control.path, kick(control.path, *(job.grid_id for job in jobs)))

    def retry_blocked(self) -> None:
        now = time.monotonic()
        for control in self._site.controls:
            line = self._lines[control.path]
            if dues := [each.due for each in list(line.retries.values()) if each.at <= now]:
                self.finish(control, dues)
            if not (line.retries or line.queued):
                line.failures.clear()

    def close(self) -> None:
        self.dispatcher.close(_GRACE_S)

    def release_locks(self) -> None:
        for locks in self.locks.values():
            locks.close()

    def _take(self, attempt: Attempt, reply: Any) -> None:
        job, line = attempt.due.job, self._lines[attempt.control_path]
        if isinstance(reply, Obstacle) and not attempt.due.only_if:
            self._set_back(attempt, reply)
        else:
            line.failures.pop(job.grid_id, None)
        line.queued.discard(job.grid_id)
        if isinstance(reply, Result):
            self._log.say(f"{job.grid_id} {job.batch_id} {reply.verdict.line}")
            self._log.resolved(job.grid_id)
            if not attempt.avoid:
                self._log.resolved(job.session_root, f"{job.session_root} is back")
            self._observers.tell(lambda observer: observer.finished(reply))
            self._note_kick(attempt.control_path, reply.kick_failure)
            line.tidied.add(job.grid_id)

    def _set_back(self, attempt: Attempt, obstacle: Obstacle) -> None:
        due, line = attempt.due, self._lines[attempt.control_path]
        grid_id = due.job.grid_id
        self.setbacks.append(Setback(self._site.control_at(attempt.control_path), due, obstacle))
        if obstacle.trouble is Trouble.SESSION_ROOT_AWAY:
            message = f"the jobs of a session root that is away wait for it: {obstacle}"
            self._log.trouble(due.job.session_root, message)
        elif obstacle.is_fault:
            self._log.trouble(grid_id, f"{grid_id} will be tried again: {obstacle}")
        failures = line.failures.get(grid_id, 0)
        if failures < len(_PAUSES_S):
            line.failures[grid_id] = failures + 1
            # Only a pass, which asks the batch system again, may end a wait.
            again = due._replace(obstacle=obstacle, blocked_s=0)
            line.retries[grid_id] = _Retry(again, time.monotonic() + _PAUSES_S[failures])

    def _tidy(self, attempt: Attempt) -> None:
        self.dispatcher.add(Task(remove_returned_diags, attempt, lambda *_: None), Turn.LAST)

    def _note_kick(self, control_path: str, failure: str) -> None:
        if failure:
            self._log.trouble(control_path, f"A-REX will find its results late ({failure})")
        else:
            self._log.resolved(control_path)
