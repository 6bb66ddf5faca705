"""Many endings on a real schedd, for a scanner with every trouble at once, and for one with none.

The first has its directories on slow filesystems that fail, go stale and are mounted again. Its
processes are killed, and its A-REX restarts. `make soak` runs 2,000 endings.
"""

import errno
import os
import random
import shutil
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import psutil

from tests.live.condor_jobs import IDLE, CondorJobs
from tests.live.lab import Lab
from tests.live.namespace import Namespace
from tests.live.processes import resident, scanner_in
from tests.live.slow_filesystem import Error, SlowFilesystem
from tests.waiting import wait_for

ENDINGS = int(os.environ.get("SLOW_SOAK_ENDINGS", "400"))
SEED = int(os.environ.get("SOAK_SEED", "1"))
ROUND = min(ENDINGS, 1000)
POOL = "CONDOR_FSYNC = false\nDAEMON_LIST = MASTER COLLECTOR SCHEDD STARTD"
ERRORS = Error(), Error(done=True), Error(errno.ENOSPC, torn=True), Error(errno.ESTALE)
ERRORS_PER_OPERATION = 0.005
RESULTS_PER_BLOW = 20
WRAPPER = "nodename=node01\nProcessors=1\nWallTime=1.0s\nUserTime=0.5s\nKernelTime=0.1s\n"


class Taken(NamedTuple):
    result: str
    diag: str
    results_in_errors: int
    output_in_errors: int


class Arex:
    """A-REX's side. It reads a job's files as soon as the result is there."""

    def __init__(self, site):
        self.waiting, self.taken, self._control = [], {}, site.control
        for name in "restarting", "finished":
            (site.control / name).mkdir()

    def take_results(self):
        for job in self.waiting:
            if (result := job.result) is not None:
                counts = job.errors.count("Result:"), job.errors.count(f"output of {job.id}")
                self.taken[job.id] = Taken(result, job.diag.read_text(), *counts)
                job.status.rename(self._control / "finished" / job.status.name)
                job.path("lrms_done").unlink()
        self.waiting = [job for job in self.waiting if job.id not in self.taken]

    def restart(self, pause_s):
        for source, target in ("processing", "restarting"), ("restarting", "processing"):
            for status in (self._control / source).iterdir():
                status.rename(self._control / target / status.name)
            time.sleep(pause_s if target == "restarting" else 0)


class Troubles:
    """Runs the scanner, and deals it blows. It never starts one again that it has not killed."""

    def __init__(self, namespace, jobs, arex, log):
        self._namespace, self._argv, self._arex, self._log = namespace, jobs.scanner, arex, log
        self._chance, self._to_come, self.dealt = random.Random(SEED), [], Counter()
        self._mounts = {}
        for name in "control", "session":
            path, filesystem = f"{jobs.root}/{name}", SlowFilesystem(jobs.site.root / name)
            filesystem.latency_s, filesystem.sync_s = 0.002, 0.008
            namespace.cover(path)
            self._mounts[path] = namespace.mount(filesystem, path)
        self._start()

    def deal_one(self):
        if not self._to_come:
            self._to_come = [self.kill_scanner, self.kill_children, self.restart_arex]
            self._to_come += [self.fail_over, self.remount_control, self.remount_sessions]
            self._chance.shuffle(self._to_come)
        blow = self._to_come.pop()
        self.dealt[blow.__name__] += 1
        blow()

    def check(self):
        assert self._entry.poll() is None, self._log.read_text()[-3000:]

    def kill_scanner(self):
        """Its workers go on with what they have in hand."""
        self._scanner.kill()
        self._entry.wait(30)
        self._start()

    def kill_children(self):
        """Workers, the store's writer, and any child that is asking the schedd."""
        for child in self._scanner.children():
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def restart_arex(self):
        self._arex.restart(self._chance.random())

    def fail_over(self):
        for filesystem in self._mounts.values():
            filesystem.fail_over()

    def remount_control(self):
        self._remount("control")

    def remount_sessions(self):
        self._remount("session")

    def _remount(self, name):
        (path,) = (path for path in self._mounts if path.endswith(name))
        self._namespace.unmount(path)
        time.sleep(self._chance.choice([0, self._chance.random()]))
        self._namespace.mount(self._mounts[path], path)

    def _start(self):
        """A scanner that cannot read its directory as it starts exits, so errors begin later."""
        for filesystem in self._mounts.values():
            filesystem.heal()
        with open(self._log, "ab") as log:
            self._entry = self._namespace.popen(*self._argv, "--interval", "2", stderr=log)
        self._scanner = scanner_in(self._entry)
        wait_for(self._scanner.children, 60, "its first worker")
        for filesystem in self._mounts.values():
            filesystem.fault = self._now_and_then

    def _now_and_then(self, operation, path):
        if self._chance.random() < ERRORS_PER_OPERATION:
            self.dealt["errors"] += 1
            return self._chance.choice(ERRORS)
        return None


def test_every_result_and_diag_equals_that_of_an_undisturbed_run(tmp_path):
    with Lab("slow-soak", arc="none", CONDOR_EXTRA=POOL) as lab, Namespace(lab) as namespace:
        jobs, twins = CondorJobs(lab), CondorJobs(lab, "calm")
        arex, calm = Arex(jobs.site), Arex(twins.site)
        (twins.site.root / "arcscan.conf").write_text(f"state_dir = {twins.root}/state\n")
        apart = "--settings", f"{twins.root}/arcscan.conf", "--interval", "2"
        bystanders = jobs.submit(["true"] * 10, IDLE)
        troubles = Troubles(namespace, jobs, arex, tmp_path / "log")

        def is_over():
            troubles.check()
            arex.take_results()
            calm.take_results()
            if len(arex.taken) > RESULTS_PER_BLOW * blows():
                troubles.deal_one()
            return not (arex.waiting or calm.waiting)

        def blows():
            return sum(count for kind, count in troubles.dealt.items() if kind != "errors")

        with resident(lab, *twins.scanner, *apart, log=tmp_path / "calm-log"):
            for number in range(ENDINGS // ROUND):
                ours, theirs, expected = end_a_round(jobs, twins, number)
                arex.waiting, calm.waiting = ours, theirs
                wait_for(is_over, 300, "the round", 0.05)
                for job in ours:
                    assert arex.taken[job.id] == calm.taken[job.id], job.errors
                    assert arex.taken[job.id] == (expected[job.id], job.diag.read_text(), 1, 1)
                    assert job.result is None, "it was finished twice"
                clear_away(ours + theirs)
        print(f"\n{len(arex.taken)} endings on slow filesystems, {dict(troubles.dealt)}")
        assert len(troubles.dealt) == 7 and not any(job.result for job in bystanders)
        assert "Traceback" not in (tmp_path / "log").read_text()


def end_a_round(jobs, twins, number):
    """Returns the jobs in each control directory, and their lines by grid id."""
    codes, marked = [each % 4 for each in range(ROUND // 10)], f"+Round = {number}\n"
    scripts = [f"(exit {code})" for code in codes]
    ran = jobs.submit(scripts, marked + "hold = true\nuniverse = scheduler")
    removed = jobs.submit(["true"] * (ROUND - len(ran)), marked + IDLE)
    copies = {job.id: twins.track(job.id, job.cluster) for job in ran + removed}
    expected = dict.fromkeys(copies, f"-1 RemoveReason: round {number} (by user condor)")
    for job in *ran, *removed, *copies.values():
        job.write(job.comment, f"output of {job.id}\n")
    for place, (job, code) in enumerate(zip(ran, codes)):
        expected[job.id] = f"{code} Job failed with exit code {code}" if code else "0"
        for each in job, copies[job.id]:
            diag = each.diag if place % 3 else each.session / f"{job.id}.diag"
            each.write(diag, f"{WRAPPER}exitcode={code}\n")
    ours = f"Round == {number} && JobUniverse"
    jobs.lab.run("condor_release", "-constraint", f"{ours} == 7")
    jobs.lab.run("condor_rm", "-reason", f"round {number}", "-constraint", f"{ours} == 5")
    return ran + removed, list(copies.values()), expected


def clear_away(jobs):
    for job in jobs:
        for path in job.diag, job.comment, *map(job.path, ["local", "grami", "errors"]):
            path.unlink()
        shutil.rmtree(job.session)
