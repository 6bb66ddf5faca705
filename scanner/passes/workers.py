"""Runs the steps that may hang in children, so that a stuck filesystem delays only its own jobs."""

from __future__ import annotations

import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from backends import process
from backends.base import Job

# A generator that yields what a worker is to call, and is sent the result or thrown the error.
Steps = Generator[Callable[[], Any], Any, None]

DEADLINE_S = 10.0
# After this long a call is left to itself, and another worker takes the next job.
_PATIENCE_S = 0.2
_PATIENCE_WITH_A_SLOW_ROOT_S = 0.02
# Beyond these, further jobs wait for a worker to come back, so that children do not pile up.
MOST_STUCK_FOR_AN_OWNER_IN_A_ROOT = 4
MOST_STUCK_IN_A_ROOT = 16
MOST_STUCK_FOR_AN_OWNER = 16


class _Task(NamedTuple):
    key: str
    job: Job
    steps: Steps


class _Worker:
    def __init__(self) -> None:
        (their_input, requests), (replies, their_output) = os.pipe(), os.pipe()
        self._requests = open(requests, "wb")  # noqa: SIM115
        self._replies = open(replies, "rb")  # noqa: SIM115
        self.descriptor = replies
        self.give_up_at = 0.0
        try:
            theirs = [their_input, their_output]
            self.pid = process.fork(lambda: _serve(*theirs), keep=theirs)
        finally:
            os.close(their_input)
            os.close(their_output)

    def ask(self, call: Callable[[], Any]) -> None:
        self.give_up_at = time.monotonic() + DEADLINE_S
        self._requests.write(pickle.dumps(call))
        self._requests.flush()

    def answer(self) -> Any:
        try:
            return pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            raise ChildProcessError("the worker has died") from None

    def stop(self) -> None:
        process.kill(self.pid)
        self._replies.close()
        self._requests.raw.close()


class Workers:
    """One worker does everything, in turn, for as long as it keeps up."""

    def __init__(self) -> None:
        self._ready: deque[_Task] = deque()
        self._blocked: list[_Task] = []
        self._keys: set[str] = set()
        self._idle: _Worker | None = None
        self._slow: dict[_Worker, _Task] = {}
        self._unkillable: dict[int, Job] = {}
        self._progress_at = 0.0

    def start(self) -> None:
        """Fork the first worker while this process is still small."""
        self._idle = self._idle or _Worker()

    def add(self, key: str, job: Job, steps: Steps, urgent: bool = False) -> None:
        """Queue the steps, unless some with this key are still under way."""
        if key not in self._keys:
            self._keys.add(key)
            (self._ready.appendleft if urgent else self._ready.append)(_Task(key, job, steps))

    @property
    def descriptors(self) -> list[int]:
        """When one of these is readable, work() has something to do."""
        return [worker.descriptor for worker in self._slow]

    def work(self, for_s: float) -> bool:
        """Advance what can be advanced. Returns whether more is ready at once."""
        stop_at = time.monotonic() + for_s
        self._collect_slow()
        while self._ready and time.monotonic() < stop_at:
            task = self._ready.popleft()
            if self._may_start(task.job):
                self._advance(task)
            else:
                self._blocked.append(task)
        return bool(self._ready)

    def finish(self) -> None:
        """Work until nothing is left, or only what hangs."""
        self._progress_at = time.monotonic()
        while self.work(1) or self._slow:
            if time.monotonic() > self._progress_at + 2.5 * DEADLINE_S:
                return
            process.readable(self.descriptors, 0 if self._ready else 0.1)

    def close(self) -> None:
        for worker in [*self._slow, *filter(None, [self._idle])]:
            worker.stop()
        for task in [*self._slow.values(), *self._ready, *self._blocked]:
            task.steps.close()
        self._idle = None
        for emptied in (self._slow, self._ready, self._blocked, self._keys):
            emptied.clear()

    def _advance(self, task: _Task, value: Any = None, error: Exception | None = None) -> None:
        while True:
            try:
                call = task.steps.throw(error) if error else task.steps.send(value)
            except StopIteration:
                self._keys.discard(task.key)
                return
            in_slow_root = any(job.session_root == task.job.session_root for job in self._stuck())
            patience_s = _PATIENCE_WITH_A_SLOW_ROOT_S if in_slow_root else _PATIENCE_S
            try:
                worker = self._hand_over(call)
            except OSError as failure:
                error = failure
                continue
            if not process.readable([worker.descriptor], patience_s):
                self._slow[worker] = task
                return
            value, error = self._take_back(worker)

    def _hand_over(self, call: Callable[[], Any]) -> _Worker:
        # An idle worker has nothing to say: if its pipe is readable, somebody has killed it.
        if self._idle and process.readable([self._idle.descriptor], 0):
            self._idle.stop()
            self._idle = None
        worker, self._idle = self._idle or _Worker(), None
        try:
            worker.ask(call)
        except BaseException:
            worker.stop()
            raise
        return worker

    def _take_back(self, worker: _Worker) -> tuple[Any, Exception | None]:
        try:
            value, error = worker.answer()
        except ChildProcessError as death:
            worker.stop()
            return None, death
        self._progress_at = time.monotonic()
        if self._idle:
            worker.stop()
        else:
            self._idle = worker
        return value, error

    def _collect_slow(self) -> None:
        answered = process.readable(self.descriptors, 0) if self._slow else []
        for worker, task in list(self._slow.items()):
            if worker.descriptor in answered:
                del self._slow[worker]
                self._advance(task, *self._take_back(worker))
            elif time.monotonic() > worker.give_up_at:
                del self._slow[worker]
                worker.stop()
                self._unkillable[worker.pid] = task.job
                hang = TimeoutError(f"{task.job.session_dir} gave no answer in {DEADLINE_S:g} s")
                self._advance(task, error=hang)
        for pid in [pid for pid in self._unkillable if process.has_gone(pid)]:
            del self._unkillable[pid]
        self._ready.extendleft(reversed(self._blocked))
        self._blocked.clear()

    def _stuck(self) -> list[Job]:
        return [*(task.job for task in self._slow.values()), *self._unkillable.values()]

    def _may_start(self, job: Job) -> bool:
        stuck = self._stuck()
        owners = [other.uid for other in stuck if other.session_root == job.session_root]
        return (
            len(owners) < MOST_STUCK_IN_A_ROOT
            and owners.count(job.uid) < MOST_STUCK_FOR_AN_OWNER_IN_A_ROOT
            # An owner can name any number of roots.
            and sum(other.uid == job.uid for other in stuck) < MOST_STUCK_FOR_AN_OWNER
        )


def _serve(requests_descriptor: int, replies_descriptor: int) -> None:
    """Ends with an EOFError when the scanner has gone."""
    os.chdir("/")
    with open(requests_descriptor, "rb") as requests, open(replies_descriptor, "wb") as replies:
        while True:
            call = pickle.load(requests)
            try:
                outcome = call(), None
            except Exception as error:
                outcome = None, error  # type: ignore[assignment]
            replies.write(pickle.dumps(outcome))
            replies.flush()
