"""Fills a lab's Slurm with jobs, and measures the load that a scanner puts on it."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import NamedTuple

import psutil

from tests.live.lab import JOB_UID, JOB_USER
from tests.site import Site
from tests.waiting import wait_for

DAEMONS = "slurmctld", "slurmdbd", "mariadbd"
STOCK = "/usr/share/arc/scan-SLURM-job.stock"
LATER = "--begin=now+1day"
SAMPLE_EVERY_S = 0.01
TIMED = """#!/bin/bash
began=$EPOCHREALTIME; /usr/bin/{name} "$@"; status=$?
echo $began $EPOCHREALTIME >>{calls}; exit $status
"""


class Query(NamedTuple):
    began_at: float
    ended_at: float


class Sample(NamedTuple):
    at: float
    cpu_s: float


def submit(lab, count, options="", user=JOB_USER):
    def some(count):
        sbatch = f"sbatch --parsable -D /tmp -o /dev/null {options} --wrap true"
        loop = f"for _ in $(seq {count}); do {sbatch}; done"
        return lab.run("sh", "-ec", loop, user=user, timeout=900).split()

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(some, [count // 2, count - count // 2])
    return sorted(first + second, key=int)


def await_records(lab, batch_ids):
    def recorded():
        rows = lab.run("sacct", "-nPX", "-oEnd,Timelimit", "-j", ",".join(batch_ids)).split()
        return len(rows) == len(batch_ids) and all(
            row[0].isdigit() and row.endswith("|UNLIMITED") for row in rows
        )

    wait_for(recorded, 120, "the jobs to be in the database", every=1)


def diag(exit_code=0):
    return f"nodename=node01\nWallTime=1.0s\nKernelTime=0.0s\nUserTime=0.0s\nexitcode={exit_code}\n"


class Ce(Site):
    """A control directory with default settings. With `counted`, its queries are counted."""

    def __init__(self, lab, name, counted=False):
        super().__init__(lab.state / name, "SLURM", owner=JOB_UID, seen_as=f"/srv/{name}")
        self.log, self._calls = self.root / "log", self.root / "calls"
        if counted:
            self._count_queries()
        # ARC's scanner reads only the runtime form of the configuration, so both get that.
        runtime = self.seen_as / "runtime.cfg"
        lab.run(
            "/usr/lib/arc/arcconfig-parser", f"-c{self.seen_as}/arc.conf", "--save", "-r", runtime
        )
        self.arguments = "--config", runtime, self.seen_as / "control"

    def track(self, batch_id, diag=""):
        return self.add(f"benchjob{batch_id:0>6}", batch_id, diag=diag)

    def queries(self):
        return [Query(*map(float, line.split())) for line in self._calls.read_text().splitlines()]

    def _count_queries(self):
        self._calls.touch()
        for name in "squeue", "sacct", "scontrol":
            path = self.root / name
            path.write_text(TIMED.format(name=name, calls=self.seen_as / "calls"))
            path.chmod(0o755)
        text = self.config.read_text()
        self.config.write_text(text.replace("[arex]", f"slurm_bin_path = {self.seen_as}\n[arex]"))


class Daemons:
    """Their CPU time. Of slurmctld's, only that of the threads that answer requests counts.

    Those end with their request. The others schedule and save state whoever asks, and vary by
    more than a scanner costs.
    """

    def __init__(self, lab, names=DAEMONS):
        init = psutil.Process(int((lab.state / "holder").read_text().split()[0]))
        self._pids = {each.name(): each.pid for each in init.children() if each.name() in names}
        assert set(self._pids) == set(names)

    def cpu_s(self):
        threads = Path(f"/proc/{self._pids['slurmctld']}/task").glob("*/schedstat")
        lasting_s = sum(map(_thread_cpu_s, threads))
        return sum(map(_process_cpu_s, self._pids.values())) - lasting_s

    @contextmanager
    def sampled(self):
        """Yields a list, which grows until the block ends."""
        samples, stop = [], Event()

        def take():
            while not stop.wait(SAMPLE_EVERY_S):
                samples.append(Sample(time.time(), self.cpu_s()))

        with ThreadPoolExecutor() as beside:
            taking = beside.submit(take)
            try:
                yield samples
            finally:
                stop.set()
            taking.result()


def load_s(samples, queries):
    """The CPU spent while a query ran or was cleared up. The rest is the jobs' own, and varies."""
    return sum(
        after.cpu_s - before.cpu_s
        for before, after in zip(samples, samples[1:])
        if any(q.began_at <= after.at and before.at <= q.ended_at + SAMPLE_EVERY_S for q in queries)
    )


def _thread_cpu_s(schedstat):
    try:
        return int(schedstat.read_text().split()[0]) / 1e9
    except OSError:
        return 0


def _process_cpu_s(pid):
    """Finer than the ticks in /proc."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)
