"""A site of fork jobs that have ended, whose scanner sees whatever a test mounts for it."""

import json
import os
import sys
import time
from pathlib import Path

import psutil

from tests.live.lab import JOB_UID
from tests.live.slow_filesystem import SlowFilesystem
from tests.site import Site
from tests.waiting import wait_for

STARTED = "nodename=node01\n"
SUCCESS = STARTED + "WallTime=100.0s\nUserTime=90.0s\nKernelTime=1.0s\nexitcode=0\n"
_NO_SUCH_PID = 5_000_000
INSTALLED = (Path(sys.executable).with_name("scan-fork-job"),)
_IMPATIENT = sys.executable, Path(__file__).with_name("impatient_scanner.py")


class TroubledSite(Site):
    def __init__(self, root, namespace, layout=6):
        super().__init__(root, layout=layout, owner=JOB_UID)
        self.namespace, self.jobs, self._log = namespace, [], self.root / "log"
        self._log.touch()
        self.tell_queue()

    def ended(self, count=1, diag=SUCCESS, owners=(JOB_UID,)):
        first = len(self.jobs)
        for number in range(first, first + count):
            self.owner = owners[number % len(owners)]
            grami, accepted_at = "joboption_walltime=3600\n", time.time() - 7200
            details = {"diag": diag, "grami": grami, "accepted_at": accepted_at}
            self.jobs.append(self.add(f"job{number:09}", _NO_SUCH_PID + number, **details))
        return self.jobs[first:]

    def tell_queue(self, delay_s=0, held=()):
        told = {"delay_s": delay_s, "held": [job.id for job in held]}
        (self.root / "draft").write_text(json.dumps(told))
        (self.root / "draft").rename(self.root / "queue")

    def slow(self, directory, bare_mode="755", **delays):
        self.namespace.cover(directory, bare_mode)
        return self.namespace.mount(SlowFilesystem(directory, **delays))

    def start(self, *flags, program=_IMPATIENT, **variables):
        settings = self.root / "arcscan.conf"
        settings.write_text(f"state_dir = {self.root}/state\ninterval = 1\n")
        own = {"QUEUE": str(self.root / "queue"), "ARCSCAN_CONFIG": str(settings)}
        with open(self._log, "ab") as log:
            argv, env = (*program, "--config", self.config, *flags), os.environ | own | variables
            self.scanner = self.namespace.popen(*argv, stderr=log, env=env)
        return self.scanner

    def once(self, *flags):
        return self.start("--once", *flags).wait(90)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def children(self):
        return psutil.Process(self.scanner.pid).children()

    def wait_until(self, condition, seconds=60):
        def holds():
            assert self.scanner.poll() is None, f"the scanner has stopped: {self.log[-2000:]}"
            return condition()

        try:
            return wait_for(holds, seconds, every=0.1)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log[-2000:]}") from None

    def succeed(self, jobs):
        """Wait for their results, and check that nothing is missing from them."""
        self.wait_until(lambda: all(job.result for job in jobs))
        assert_whole(jobs)


def assert_whole(jobs):
    for job in jobs:
        assert job.result == "0", job.errors
        assert job.usage.get("lrmsexitcode") == "0", job.errors
        assert float(job.usage["usertime"].rstrip("s")) == 90
        assert job.errors.count("Result:") == 1 and "missing" not in job.errors, job.errors


def of(jobs, fault, *operations, suffix=""):
    """A SlowFilesystem's `fault` for the files of these jobs."""
    ids = {job.id for job in jobs}

    def choose(operation, path):
        is_theirs = path.endswith(suffix) and ids.intersection(path.replace(".", "/").split("/"))
        return fault if is_theirs and (operation in operations or not operations) else None

    return choose
