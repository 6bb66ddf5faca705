import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from backends.base import Job
from backends.fork.backend import ForkBackend
from tests.contract import BackendContract, System
from tests.site import Site
from tests.waiting import wait_for


class Processes(System):
    backend = ForkBackend({})
    keeps_records = False
    unused_batch_id = "4194305"

    def __init__(self):
        self.started = {}

    def submit(self, script, cwd=None):
        accepted_at = int(time.time())
        process = subprocess.Popen(
            ["sh", "-c", script.replace("sleep 300", "exec sleep 300")], cwd=cwd
        )
        self.started[str(process.pid)] = process
        job = Job(
            f"job{process.pid}", str(process.pid), os.getuid(), os.getgid(), "/s", accepted_at
        )
        return job._replace(submitted_by=time.time())

    def cancel(self, job):
        self.started[job.batch_id].kill()


@pytest.fixture
def system():
    processes = Processes()
    yield processes
    for process in processes.started.values():
        process.kill()
        process.wait()


class TestContract(BackendContract):
    test_an_outage_is_no_answer = None  # the kernel always answers


def test_a_zombie_is_not_a_live_job(system):
    job = system.submit("exit 0")
    wait_for(lambda: psutil.Process(int(job.batch_id)).status() == psutil.STATUS_ZOMBIE)
    assert system.backend.queue([job]) == {}


@pytest.mark.parametrize(
    "change",
    [
        {"accepted_at": 1000, "submitted_by": 2000},
        {"accepted_at": 4_000_000_000, "submitted_by": 4_000_000_001},
        {"uid": os.getuid() + 1},
    ],
)
def test_a_reused_pid_is_not_a_live_job(system, change):
    assert system.backend.queue([system.submit("sleep 300")._replace(**change)]) == {}


def test_setting_the_clock_does_not_end_a_job(system, tmp_path):
    job = system.submit("sleep 300", cwd=tmp_path)
    job = job._replace(grid_id=tmp_path.name, accepted_at=1000, submitted_by=2000)
    assert job.grid_id in system.backend.queue([job])


@pytest.mark.parametrize(
    ("diag", "line", "cause"),
    [("exitcode=0\n", "0", "success"), ("", "-1 Job died unexpectedly", "unknown")],
)
def test_explain_calls_no_job_killed_that_was_not(tmp_path, diag, line, cause):
    site = Site(tmp_path)
    site.add("abcdefghijkl", Processes.unused_batch_id, diag=f"nodename=other\n{diag}")
    arcscan = [Path(sys.executable).with_name("arcscan"), "explain", "abcdefghijkl"]
    arcscan += ["--config", site.config]
    shown = subprocess.check_output(arcscan, text=True).replace(str(tmp_path), "")
    assert "killed" not in shown and ("died" in shown) == (line != "0")
    result = json.loads(subprocess.check_output([*arcscan, "--json"]))["result"]
    assert (result["line"], result["cause"]) == (line, cause)
    assert result["hosts"] == [os.uname().nodename]
