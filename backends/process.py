"""The one way to run a child under a deadline: a program, or a function of ours."""

from __future__ import annotations

import gc
import math
import os
import pickle
import select
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

from backends.base import QUERY_DEADLINE_S, BackendUnavailable, ConfigError

T = TypeVar("T")

_HANDLED_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGALRM)
MOST_OUTPUT_BYTES = 256 << 20
# Children that were killed but have not gone: stuck in the kernel, or not ours to signal.
_unreaped: set[int] = set()
# Children that some thread is waiting for. A program's is negative, for its process group.
_awaited: set[int] = set()


class Output(NamedTuple):
    program: str
    status: int
    stdout: str
    stderr: str

    def checked(self) -> str:
        """Its standard output, if it succeeded."""
        if self.status:
            complaint = " ".join((self.stderr or self.stdout)[:400].split())
            raise BackendUnavailable(f"{self.program} exited with {self.status}: {complaint}")
        return self.stdout


def run(
    argv: Sequence[str],
    env: Mapping[str, str | None] | None = None,
    deadline_s: float = QUERY_DEADLINE_S,
) -> Output:
    """Run a program, with no shell, in the C locale, with env added to our environment.

    A variable whose value is None is taken out.
    """
    program = os.path.basename(argv[0])
    variables = {**os.environ, "LC_ALL": "C", **(env or {})}
    with ExitStack() as stack:
        (out_reader, out_writer), (error_reader, error_writer) = os.pipe(), os.pipe()
        stack.callback(os.close, out_reader)
        stack.callback(os.close, error_reader)
        try:
            pid = os.posix_spawnp(
                argv[0],
                list(argv),
                {name: value for name, value in variables.items() if value is not None},
                file_actions=[
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                    (os.POSIX_SPAWN_DUP2, out_writer, 1),
                    (os.POSIX_SPAWN_DUP2, error_writer, 2),
                ],
                setpgroup=0,
                setsigmask=(),
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            )
        except OSError as error:
            raise BackendUnavailable(f"cannot run {argv[0]}: {error.strerror}") from None
        finally:
            os.close(out_writer)
            os.close(error_writer)
        give_up_at = time.monotonic() + deadline_s
        _awaited.add(-pid)
        stack.callback(_awaited.discard, -pid)
        try:
            stdout, stderr = _drain([out_reader, error_reader], give_up_at, MOST_OUTPUT_BYTES)
            status = _wait(pid, give_up_at)
        except BaseException as error:
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
            kill(pid)
            if isinstance(error, TimeoutError):
                raise BackendUnavailable(f"{program} gave no answer in {deadline_s:g} s") from None
            if isinstance(error, OverflowError):
                most = f"{MOST_OUTPUT_BYTES >> 20} MiB"
                raise BackendUnavailable(f"{program} printed more than {most}") from None
            raise
    return Output(program, status, stdout.decode(errors="replace"), stderr.decode(errors="replace"))


def call(what: str, function: Callable[[], T], deadline_s: float = QUERY_DEADLINE_S) -> T:
    """The result of a function, computed in a child that is killed at the deadline.

    `what` names who is being asked, as in "the schedd gave no answer in 30 s".
    """
    with calling(what, function, deadline_s) as result:
        return result()


@contextmanager
def calling(
    what: str, function: Callable[[], T], deadline_s: float = QUERY_DEADLINE_S
) -> Iterator[Callable[[], T]]:
    """Start a call() now, and yield what waits for its result, so that several can overlap."""
    give_up_at = time.monotonic() + deadline_s
    reader, writer = os.pipe()

    def answer() -> None:
        # Its own alarm ends it even if we are killed first.
        signal.alarm(math.ceil(deadline_s) + 1)
        outcome: tuple[Any, Exception | None]
        try:
            outcome = function(), None
        except (BackendUnavailable, ConfigError) as error:
            outcome = None, error
        except Exception as error:
            outcome = None, BackendUnavailable(f"{what}: {' '.join(str(error).split())}")
        with open(writer, "wb") as pipe:
            pickle.dump(outcome, pipe)

    def result() -> T:
        try:
            value, error = pickle.loads(_drain([reader], give_up_at)[0])
        except (TimeoutError, EOFError, pickle.UnpicklingError):
            late = time.monotonic() >= give_up_at
            why = f"gave no answer in {deadline_s:g} s" if late else "was cut off while answering"
            raise BackendUnavailable(f"{what} {why}") from None
        if error:
            raise error
        return value  # type: ignore[no-any-return]

    with ExitStack() as stack:
        stack.callback(os.close, reader)
        try:
            pid = fork(answer, keep=[writer])
            _awaited.add(pid)
            stack.callback(kill, pid)
            stack.callback(_awaited.discard, pid)
        except OSError as error:
            raise BackendUnavailable(f"cannot start a child to ask {what}: {error}") from None
        finally:
            os.close(writer)
        yield result


def fork(function: Callable[[], object], keep: Sequence[int]) -> int:
    """Run a function in a child that has only the standard descriptors and those to keep."""
    # Blocked, so that a handler of ours cannot unwind our stack inside the child.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED_SIGNALS)
    try:
        pid = os.fork()
        if pid == 0:
            try:
                # The collector would copy every page of the parent, and close its files.
                gc.freeze()
                _unreaped.clear()
                _awaited.clear()
                signal.set_wakeup_fd(-1)
                for number in _HANDLED_SIGNALS:
                    signal.signal(number, signal.SIG_DFL)
                signal.pthread_sigmask(signal.SIG_SETMASK, ())
                for name in os.listdir("/proc/self/fd"):
                    if int(name) > 2 and int(name) not in keep:
                        os.closerange(int(name), int(name) + 1)
                function()
            finally:
                os._exit(0)
        return pid
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def kill(pid: int, wait_s: float = 0.1) -> None:
    """End a child of ours. One that does not go in time is collected by a later not_gone()."""
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)
    _unreaped.add(pid)
    wait_until_gone([pid], wait_s)


def kill_all() -> None:
    """Before exiting: end the children that other threads are waiting for."""
    for pid in _awaited.copy():
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def wait_until_gone(killed_pids: Sequence[int], wait_s: float = 0.1) -> None:
    give_up_at = time.monotonic() + wait_s
    while not_gone().intersection(killed_pids) and time.monotonic() < give_up_at:
        time.sleep(0.001)


def not_gone() -> set[int]:
    """The children that have been killed and are still there."""
    collect(_unreaped)
    return _unreaped.copy()


def collect(children: set[int]) -> None:
    """Reap those that have exited, and take them out of the set."""
    for pid in children.copy():
        with suppress(ChildProcessError):  # another thread has collected it
            gone, _ = os.waitpid(pid, os.WNOHANG)
            if not gone:
                continue
        children.discard(pid)


def readable(descriptors: Sequence[int], timeout_s: float) -> list[int]:
    """Those that have data, or have been closed, within the time."""
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poller.poll(max(timeout_s, 0) * 1000)]


def _drain(readers: Sequence[int], give_up_at: float, most: float = math.inf) -> list[bytearray]:
    received = {reader: bytearray() for reader in readers}
    still_open = list(readers)
    while still_open:
        left_s = give_up_at - time.monotonic()
        ready = readable(still_open, left_s)
        # A sibling may have used up the time while this one's answer waited in its pipe.
        if not ready or left_s < -1:
            raise TimeoutError
        for reader in ready:
            if chunk := os.read(reader, 1 << 16):
                received[reader] += chunk
                if len(received[reader]) > most:
                    raise OverflowError
            else:
                still_open.remove(reader)
    return list(received.values())


def _wait(pid: int, give_up_at: float) -> int:
    pause_s = 0.0005
    while True:
        gone, status = os.waitpid(pid, os.WNOHANG)
        if gone:
            return os.waitstatus_to_exitcode(status)
        if time.monotonic() > give_up_at:
            raise TimeoutError
        time.sleep(pause_s)
        pause_s = min(pause_s * 2, 0.01)
