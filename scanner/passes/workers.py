"""Children that make the calls which may wait on a filesystem: as many as the waiting calls for.

A library's pool will not do, since none can leave behind a child that cannot be killed.
"""

from __future__ import annotations

import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from backends import process
from backends.base import Job
from scanner.arc import activity
from scanner.arc.mounts import Mounts

# For one file. A job with several slow files may take longer.
DEADLINE_S = 10.0
MOST_AT_WORK = 32
# Of children that are at work or hang. An owner can name any number of session roots.
MOST_FOR_AN_OWNER, MOST_IN_A_ROOT, MOST_IN_ALL = 64, 96, 384
# A call that takes this long, and three times as long as usual, no longer holds up the others.
PATIENCE_S = 0.1
_MANY_WAITING = 500
_IDLE_FOR_S = 2.0
_TIME_TO_DIE_S = 2.0


class Hang(NamedTuple):
    path: str


class _Reply(NamedTuple):
    value: Any
    wall_s: float  # without waits for a core
    cpu_s: float


class _Call(NamedTuple):
    job: Job
    on_reply: Callable[[Any], None]
    started_at: float
    mount: str  # of its session root


class _Killed(NamedTuple):
    job: Job
    killed_at: float
    mount: str
    stranded: bool = False  # on a mount that has since been replaced


# By pid, those that have not gone. They outlast a reload, which makes new Workers.
_killed: dict[int, _Killed] = {}


class _Worker:
    def __init__(self, serve: Callable[[Any], Any]) -> None:
        (their_input, requests), (replies, their_output) = os.pipe(), os.pipe()
        self.requests = open(requests, "wb")  # noqa: SIM115
        self.replies = open(replies, "rb")  # noqa: SIM115
        self.descriptor, self.activity = replies, activity.Activity()
        self.born_at = self.idle_since = time.monotonic()
        try:
            theirs = [their_input, their_output]
            self.pid = process.fork(lambda: self._serve(serve, *theirs), keep=theirs)
        finally:
            os.close(their_input)
            os.close(their_output)

    def stop(self, wait_s: float = 0) -> None:
        process.kill(self.pid, wait_s)
        self.replies.close()
        self.requests.raw.close()

    def _serve(self, serve: Callable[[Any], Any], their_input: int, their_output: int) -> None:
        """Ends with an EOFError when the scanner has gone."""
        os.chdir("/")
        activity.adopt(self.activity)
        with open(their_input, "rb") as requests, open(their_output, "wb") as replies:
            while True:
                request, self.activity.avoided = pickle.load(requests)
                wall, cpu = _time_without_queueing(), time.process_time()
                try:
                    value = serve(request)
                except Exception as error:
                    value = error
                reply = _Reply(value, _time_without_queueing() - wall, time.process_time() - cpu)
                replies.write(pickle.dumps(reply))
                replies.flush()


class Workers:
    """A reply is what `serve` returned or raised in a child, or a Hang."""

    def __init__(self, serve: Callable[[Any], Any]) -> None:
        self._serve = serve
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, _Call] = {}
        self._recent: deque[_Reply] = deque(maxlen=MOST_AT_WORK)
        self._width, self._patience_s = 1, PATIENCE_S
        self._mounts: Mounts | None = None
        self._read_mounts_at = 0.0

    @property
    def are_busy(self) -> bool:
        return bool(self._busy)

    def start(self) -> None:
        """Fork the first worker while this process is still small."""
        self._idle.append(_Worker(self._serve))

    def have_room(self, waiting: int = 0) -> bool:
        # In a mass ending, one more works while we are busy with another's reply.
        width = min(self._width + (waiting > _MANY_WAITING), MOST_AT_WORK)
        recently = time.monotonic() - self._patience_s
        return sum(call.started_at > recently for call in self._busy.values()) < width

    def are_full_for(self, job: Job) -> bool:
        at_work = [call.job for call in self._busy.values()]
        return _reach_a_limit(at_work, list(_killed.values()), job)

    def are_stuck_for(self, job: Job) -> bool:
        """Whether children that cannot be killed leave no room for the job."""
        long_ago = time.monotonic() - _TIME_TO_DIE_S
        stuck = [each for each in _killed.values() if each.killed_at < long_ago]
        return _reach_a_limit([], stuck, job)

    def stranded_on(self, job: Job) -> int:
        """How many children of earlier tries hang on a mount that is no longer its root's."""
        return sum(each.stranded and each.job.grid_id == job.grid_id for each in _killed.values())

    def give(
        self, request: Any, job: Job, on_reply: Callable[[Any], None], avoid: tuple[str, ...] = ()
    ) -> None:
        # An idle worker has nothing to say: if its pipe is readable, somebody has killed it.
        while self._idle and process.readable([self._idle[-1].descriptor], 0):
            self._idle.pop().stop()
        worker = None
        try:
            worker = self._idle.pop() if self._idle else _Worker(self._serve)
            worker.activity.note("")
            worker.requests.write(pickle.dumps((request, avoid)))
            worker.requests.flush()
        except OSError as error:
            if worker:
                worker.stop()
            on_reply(error)
        else:
            self._busy[worker] = _Call(job, on_reply, time.monotonic(), self._mount_of(job))

    def collect(self, wait_s: float, also: Sequence[int] = ()) -> list[int]:
        """Wait for a reply or for one of the descriptors, and return those that are readable."""
        ready = process.readable([*also, *(worker.descriptor for worker in self._busy)], wait_s)
        late = time.monotonic() - DEADLINE_S
        for worker, call in list(self._busy.items()):
            if worker.descriptor in ready:
                del self._busy[worker]
                call.on_reply(self._take_reply(worker))
            elif call.started_at < late and worker.activity.since < late:
                del self._busy[worker]
                worker.stop()
                _killed[worker.pid] = _Killed(call.job, time.monotonic(), call.mount)
                call.on_reply(Hang(worker.activity.path))
        self._tidy()
        return ready

    def close(self) -> None:
        for worker, call in self._busy.items():
            worker.stop()
            _killed[worker.pid] = _Killed(call.job, time.monotonic(), call.mount)
        for worker in self._idle:
            worker.stop()
        process.wait_until_gone([worker.pid for worker in (*self._busy, *self._idle)])
        self._idle, self._busy = [], {}

    def _take_reply(self, worker: _Worker) -> Any:
        try:
            reply: _Reply = pickle.load(worker.replies)
        except (EOFError, pickle.UnpicklingError):
            worker.stop()
            return ChildProcessError("the worker has died")
        worker.idle_since = time.monotonic()
        # The oldest is used first and kept longest: it shares the fewest pages with us.
        self._idle.append(worker)
        self._idle.sort(key=lambda each: -each.born_at)
        self._recent.append(reply._replace(value=None))
        wall_s = sum(each.wall_s for each in self._recent)
        cpu_s = sum(each.cpu_s for each in self._recent) or wall_s or 1
        # Enough to keep a core busy. Each costs memory, and two fewer leave a local disk with one.
        self._width = max(min(round(wall_s / cpu_s) - 2, MOST_AT_WORK), 1)
        self._patience_s = max(3 * wall_s / len(self._recent), PATIENCE_S)
        return reply.value

    def _tidy(self) -> None:
        while len(self._idle) > 1 and self._idle[0].idle_since < time.monotonic() - _IDLE_FOR_S:
            self._idle.pop(0).stop()
        left = process.not_gone()
        for pid in _killed.keys() - left:
            del _killed[pid]
        for pid, each in _killed.items():
            if not each.stranded and self._mount_of(each.job) != each.mount:
                _killed[pid] = each._replace(stranded=True)

    def _mount_of(self, job: Job) -> str:
        if self._mounts is None or time.monotonic() > self._read_mounts_at:
            self._mounts, self._read_mounts_at = Mounts(), time.monotonic() + 1
        return self._mounts.id_at(job.session_root)


def _time_without_queueing() -> float:
    """A clock that stands while we wait for a core, which more workers would only make worse."""
    try:
        with open("/proc/self/schedstat", "rb", buffering=0) as file:
            _, queued_ns, _ = file.read(100).split()
    except OSError:  # not every kernel keeps it
        queued_ns = b"0"
    return time.monotonic() - int(queued_ns) / 1e9


def _reach_a_limit(at_work: list[Job], killed: Sequence[_Killed], job: Job) -> bool:
    in_all = len(at_work) + len(killed)
    others = at_work + [each.job for each in killed if not each.stranded]
    return in_all >= MOST_FOR_AN_OWNER and (
        in_all >= MOST_IN_ALL
        or sum(other.uid == job.uid for other in others) >= MOST_FOR_AN_OWNER
        or sum(other.session_root == job.session_root for other in others) >= MOST_IN_A_ROOT
    )
