"""The line of jobs that wait for a worker. It touches no file itself, so it never waits."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, IntEnum
from functools import partial
from typing import Any, NamedTuple

from backends.base import ConfigError, Job
from scanner.arc import session
from scanner.arc.activity import NO_ANSWER
from scanner.passes.attempt import Attempt, obstacle_of, wait_left_s
from scanner.passes.ledger import Obstacle, Trouble
from scanner.passes.workers import PATIENCE_S, Hang, Workers
from scanner.site import Site

_KEEP_GROUPS_S = 300
# After a job's fault, groups that are this old are looked up again: they may have been incomplete.
_DOUBT_GROUPS_S = 5
# After a hang, the jobs of that session root check the root itself first, for this long.
_DOUBT_ROOT_S = 60
# While a root hangs, one job is sent to try it this often.
_SCOUT_SPACING_S = 5
_MOST_AVOIDED = 8
_SLICE_S = 0.2


class Turn(IntEnum):
    EVENT, PASS, LAST = range(3)


class Locked(Enum):
    """A step's reply if another process is working on the job, or hangs on it."""

    BY_ANOTHER = "by another"


class Task(NamedTuple):
    # A function at module level, which a worker runs.
    step: Callable[[Site, Attempt], Any]
    attempt: Attempt
    # Gets what the step returned, or an Obstacle.
    on_reply: Callable[[Attempt, Any], None]


class _Owner(NamedTuple):
    uid: int
    gid: int


class _Groups(NamedTuple):
    groups: list[int]
    found_at: float


class Dispatcher:
    """Any thread may call add() and wake(). One thread calls the rest."""

    def __init__(self, site: Site) -> None:
        # What a worker needs is read now: a fork may catch another thread holding a lock.
        _ = site.settings, site.controls, site.default_memory_mb
        self._site = site
        self.workers = Workers(lambda call: call(site))
        self._lines: list[deque[Task]] = [deque() for _ in Turn]
        self._crowded_out: list[Task] = []
        self._try_crowded_at = 0.0
        self._groups: dict[_Owner, _Groups] = {}
        self._awaiting_groups: dict[_Owner, list[Task]] = {}
        self._doubt_root_until: dict[str, float] = {}
        self._scout_root_at: dict[str, float] = {}
        self._woken, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def add(self, task: Task, turn: Turn) -> None:
        self._lines[turn].append(task)

    def wake(self) -> None:
        with suppress(OSError):
            os.write(self._wake, b"!")

    def work(self, wait_s: float) -> None:
        """Hand out what there is room for, and then take replies for up to this long."""
        stop_at = time.monotonic() + _SLICE_S
        if self._crowded_out and time.monotonic() > self._try_crowded_at:
            self._lines[Turn.LAST].extendleft(reversed(self._crowded_out))
            self._crowded_out, self._try_crowded_at = [], time.monotonic() + 1
        waiting = sum(map(len, self._lines))
        while any(self._lines) and self.workers.have_room(waiting) and time.monotonic() < stop_at:
            self._start(next(filter(None, self._lines)).popleft())
        if any(self._lines):
            wait_s = min(wait_s, PATIENCE_S) if self.workers.are_busy else 0
        if self._woken in self.workers.collect(wait_s, [self._woken]):
            os.read(self._woken, 1 << 16)

    def finish(self) -> None:
        """Work until every task has had its reply."""
        while any(self._lines) or self._crowded_out or self.workers.are_busy:
            self.work(PATIENCE_S)

    def close(self, grace_s: float = 0) -> None:
        """A result that a worker has just written should still be logged and recorded."""
        give_up_at = time.monotonic() + grace_s
        while self.workers.are_busy and time.monotonic() < give_up_at:
            self.workers.collect(PATIENCE_S)
        self.workers.close()
        woken, wake, self._wake = self._woken, self._wake, -1
        os.close(woken)
        os.close(wake)

    def _start(self, task: Task) -> None:
        attempt, now = task.attempt, time.monotonic()
        job, root = attempt.due.job, attempt.due.job.session_root
        if root not in attempt.avoid:
            if self._scout_root_at.get(root, 0) > now or self.workers.are_stuck_for(job):
                return self._blocked(task, _no_answer_from(root, job))
            if self.workers.are_full_for(job):
                return self._crowded_out.append(task)
        known = self._groups.get(_owner_of(job))
        if os.geteuid() == 0 and (known is None or known.found_at < now - _KEEP_GROUPS_S):
            return self._look_up_groups(task)
        if root in self._scout_root_at:
            self._scout_root_at[root] = now + _SCOUT_SPACING_S
        has_hung = attempt.due.obstacle and attempt.due.obstacle.hung
        check_root = bool(has_hung or self._doubt_root_until.get(root, 0) > now)
        attempt = attempt._replace(groups=known and known.groups, check_root=check_root)
        attempt = attempt._replace(stranded=self.workers.stranded_on(job))
        call = partial(_run, task.step, attempt)
        return self.workers.give(call, job, partial(self._take, task), attempt.avoid)

    def _look_up_groups(self, task: Task) -> None:
        job = task.attempt.due.job
        waiting = self._awaiting_groups.setdefault(_owner_of(job), [])
        waiting.append(task)
        if len(waiting) == 1:
            self.workers.give(partial(_groups_of, job), job, partial(self._take_groups, job))

    def _take_groups(self, job: Job, reply: Any) -> None:
        """Without an answer the last one serves. If that is not enough, the job is tried again."""
        before = self._groups.get(_owner_of(job), _Groups([job.gid], 0))
        groups = reply if isinstance(reply, list) else before.groups
        self._groups[_owner_of(job)] = _Groups(groups, time.monotonic())
        self._lines[Turn.EVENT].extend(self._awaiting_groups.pop(_owner_of(job)))

    def _take(self, task: Task, reply: Any) -> None:
        due, root = task.attempt.due, task.attempt.due.job.session_root
        if isinstance(reply, ConfigError):
            raise reply
        if isinstance(reply, Hang):
            self._doubt_root_until[root] = time.monotonic() + _DOUBT_ROOT_S
            if reply.path == root:
                self._scout_root_at[root] = time.monotonic() + _SCOUT_SPACING_S
            return self._blocked(task, _no_answer_from(reply.path, due.job))
        if root not in task.attempt.avoid:
            self._scout_root_at.pop(root, None)
        if reply is Locked.BY_ANOTHER and due.obstacle and due.obstacle.hung:
            # The child of an earlier try still hangs on a file, though the root has answered.
            return self._blocked(task, due.obstacle._replace(trouble=Trouble.FAULT))
        if isinstance(reply, Exception):
            reply = obstacle_of(reply)
        if isinstance(reply, Obstacle):
            return self._blocked(task, reply)
        return task.on_reply(task.attempt, reply)

    def _blocked(self, task: Task, obstacle: Obstacle) -> None:
        attempt, job = task.attempt, task.attempt.due.job
        is_over = wait_left_s(self._site, attempt.due, obstacle.trouble) <= 0
        if obstacle.hung and is_over and len(attempt.avoid) < _MOST_AVOIDED:
            is_inside = obstacle.place.startswith(f"{job.session_dir}/")
            avoid = (*attempt.avoid, job.session_dir if is_inside else obstacle.place)
            self.add(task._replace(attempt=attempt._replace(avoid=avoid)), Turn.LAST)
            return
        known = self._groups.get(_owner_of(job))
        if obstacle.is_fault and known and known.found_at < time.monotonic() - _DOUBT_GROUPS_S:
            self._groups[_owner_of(job)] = known._replace(found_at=-_KEEP_GROUPS_S)
        task.on_reply(attempt, obstacle)


def _owner_of(job: Job) -> _Owner:
    return _Owner(job.uid, job.gid)


def _no_answer_from(path: str, job: Job) -> Obstacle:
    trouble = Trouble.SESSION_ROOT_AWAY if path == job.session_root else Trouble.FAULT
    return Obstacle(trouble, NO_ANSWER, path or job.session_dir, hung=True)


def _groups_of(job: Job, _site: Site) -> list[int] | None:
    return session.look_up_groups(job)


def _run(step: Callable[[Site, Attempt], Any], attempt: Attempt, site: Site) -> Any:
    """In the worker, which alone knows the file that an error came from."""
    session.use_groups(attempt.due.job, attempt.groups)
    try:
        if attempt.check_root:
            # Only a hang matters here. An error comes again when the job's files are read.
            with suppress(OSError):
                session.check_root(attempt.due.job)
        return step(site, attempt)
    except ConfigError:
        raise
    except Exception as error:
        return obstacle_of(error)
