"""From arcsub through a real A-REX and a real Slurm, with the resident scanner."""

import re

import pytest

from tests.live.lab import Lab
from tests.waiting import wait_for


@pytest.fixture(scope="module")
def lab():
    with Lab("slurm-arex", "slurm", LRMS_EXTRA="slurm_wakeupperiod = 2") as lab:
        yield lab


@pytest.fixture(scope="module")
def jobs(lab):
    scripts = {"success": "sleep 3; echo hello", "failure": "exit 3", "cancelled": "sleep 600"}
    return {name: lab.arcsub(script) for name, script in scripts.items()}


def test_success(jobs):
    job = jobs["success"]
    assert (job.finish(), job.result()) == ("", "0")
    assert (job.session / "out").read_text() == "hello\n"
    assert f"{job.batch_id()}.batch|COMPLETED|" in job.read("errors")
    assert int(re.search(r"Used WallTime: (\d+)", job.accounting())[1]) >= 3


def test_failure(jobs):
    assert "LRMS error: (3) Job failed with exit code 3" in jobs["failure"].finish()


def test_cancel(lab, jobs):
    job = jobs["cancelled"]
    batch_id = job.batch_id()
    wait_for(lambda: lab.run("squeue", "-h", "-o%T", "-j", batch_id) == "RUNNING\n", 60, every=0.5)
    job.cancel()
    assert job.result() == "-1 Job was cancelled by grid01 (uid 7001)"
