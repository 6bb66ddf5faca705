"""From arcsub through a real A-REX and a real Slurm, with the resident scanner."""

import re
import time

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
    minute = '(walltime="60 seconds")'
    jobs = {
        "trapped": lab.arcsub("trap 'exit 0' TERM; sleep 600 & wait", minute),
        "late": lab.arcsub("sleep 62", minute),
    }
    jobs.update({name: lab.arcsub(script) for name, script in scripts.items()})
    # Slurm looks for overruns every 30 s, so it cannot catch both of two that are well apart.
    jobs["late"].batch_id()
    time.sleep(10)
    return {**jobs, "also late": lab.arcsub("sleep 62", minute)}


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


def test_a_payload_that_ends_by_itself_just_after_its_limit_succeeds(lab, jobs):
    results = []
    for job in jobs["late"], jobs["also late"]:
        job.finish()
        states = lab.run("sacct", "-nP", "-oState", "-j", job.batch_id()).split()
        if states == ["TIMEOUT", "COMPLETED"]:
            results.append((job.finish(), job.result()))
    assert set(results) == {("", "0")}


def test_a_payload_that_catches_the_signal_and_exits_with_0_was_killed(jobs):
    assert "LRMS error: (271) job killed: wall" in jobs["trapped"].finish()
