"""Times whole commands inside a lab."""

import os
import statistics
import subprocess
from typing import NamedTuple

# A parent that adds nothing to the figures, and reads them finer than GNU time prints them.
_TIMER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, used = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, status)
"""  # noqa: E501


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float  # with start-up, and with every child that was waited for
    peak_mb: float  # of the largest single process


class Row(NamedTuple):
    work: str
    ours: str
    beside: str
    target: str
    met: bool


def cost(lab, *argv, runs=1, before=lambda: None, after=lambda: None, statuses=(0,)):
    """The median cost of a command. `before` restores the state, and `after` checks the work."""
    costs = []
    for _ in range(runs):
        before()
        done = lab.attempt("python", "-S", "-c", _TIMER, *argv, timeout=1800)
        *figures, status = done.stdout.split()
        if os.waitstatus_to_exitcode(int(status)) not in statuses:
            raise subprocess.SubprocessError(f"{argv} failed: {done.stderr[-2000:]}")
        after()
        costs.append(map(float, figures))
    return Cost(*map(statistics.median, zip(*costs)))


def cpu_row(work, ours, other, times_less):
    ratio = other.cpu_s / ours.cpu_s
    shown = f"{ours.cpu_s:.2f} s of CPU, {ratio:.1f}x less"
    return Row(work, shown, f"{other.cpu_s:.2f} s", f"{times_less}x less", ratio >= times_less)


def without_sleep(lab):
    """A command prefix that skips the stock scanners' closing sleep."""
    shim = lab.outside("/srv/nosleep/sleep")
    shim.parent.mkdir(exist_ok=True)
    shim.write_text("#!/bin/sh\n")
    shim.chmod(0o755)
    return ["env", "PATH=/srv/nosleep:" + lab.run("printenv", "PATH").strip()]
