"""A resident scanner finds a real Slurm's endings between passes."""

import time

import pytest

from backends.slurm.poller import MOST_NAMED_JOBS
from tests.live.condor_ce import BURN
from tests.live.lab import Lab
from tests.live.processes import resident
from tests.live.slurm import Scanner, Slurm
from tests.waiting import wait_for

FIRST_TIME_ONLY = '[ "$SLURM_RESTART_COUNT" ] && exit 4; '


@pytest.fixture(scope="module")
def slurm():
    with Lab("slurm-looks", "slurm", "none") as lab:
        yield Slurm(lab, None)


def without_passes(scanner):
    """It makes one pass, as it starts."""
    argv = "scan-SLURM-job", "--config", scanner.site.seen_as / "arc.conf", "--interval", "1h"
    return resident(scanner.lab, *argv, log=scanner.site.root / "log")


def track(scanner, job, code=None):
    return scanner.track(job, diag="" if code is None else f"exitcode={code}\n")


def run_again(slurm, job):
    slurm.lab.run("scontrol", "update", f"job={job.batch_id}", "StartTime=now")


@pytest.mark.parametrize("waiting", [1, MOST_NAMED_JOBS + 1], ids=["by id", "by time"])
def test_each_kind_of_ending_is_found(slurm, waiting):
    scanner = Scanner(slurm.lab, f"site-{waiting}")
    others = [track(scanner, slurm.submit("true", "--hold")) for _ in range(waiting)]
    with without_passes(scanner):
        wait_for(lambda: "JobHeldUser" in others[0].errors, 30, "the first pass")
        shrink = "scontrol update job=$SLURM_JOB_ID NumNodes=1"
        success = track(scanner, slurm.submit("sleep 3"), 0)
        failure = track(scanner, slurm.submit("exit 3"), 3)
        resized = track(scanner, slurm.submit(f"sleep 6; {shrink}; sleep 12", "-N2"), 0)
        running = slurm.start("sleep 300")
        requeued = slurm.start(FIRST_TIME_ONLY + "sleep 300", "--requeue", "-w", "node02")
        cancelled, again = track(scanner, running), track(scanner, requeued, 4)
        slurm.cancel(running)
        slurm.lab.run("scontrol", "requeue", requeued.batch_id)
        wait_for(lambda: all(job.result for job in (success, failure, cancelled, resized)), 60)
        assert again.result is None
        run_again(slurm, requeued)
        assert wait_for(lambda: again.result, 60) == "4 Job failed with exit code 4"
    assert (success.result, failure.result) == ("0", "3 Job failed with exit code 3")
    assert cancelled.result == "-1 Job was cancelled by grid01 (uid 7001)"
    assert (resized.result, resized.usage["processors"]) == ("0", "2")
    assert not any(job.result for job in others)


def test_a_step_that_ended_long_before_its_job_is_accounted(slurm):
    scanner = Scanner(slurm.lab, "site-steps")
    others = [track(scanner, slurm.submit("true", "--hold")) for _ in range(MOST_NAMED_JOBS + 1)]
    with without_passes(scanner):
        wait_for(lambda: "JobHeldUser" in others[0].errors, 30, "the first pass")
        job = track(scanner, slurm.submit(f"srun {BURN % 2}; sleep 25"), 0)
        track(scanner, slurm.submit("sleep 20"), 0)  # its end moves the look's window on
        assert wait_for(lambda: job.result, 90) == "0"
    assert int(job.usage["usertime"].rstrip("s")) + int(job.usage["kerneltime"].rstrip("s")) >= 2


def test_a_job_that_slurm_requeues_for_its_exit_code_is_finished_by_its_last_attempt(slurm):
    slurm.lab.run("sh", "-c", "echo RequeueExit=9 >>/etc/slurm/slurm.conf; scontrol reconfigure")
    scanner = Scanner(slurm.lab, "site-requeue")
    with without_passes(scanner):
        job = slurm.start(FIRST_TIME_ONLY + "sleep 6; exit 9", "--requeue")
        tracked = track(scanner, job, 4)
        wait_for(lambda: slurm.state(job) == "PENDING", 60, every=0.2)
        time.sleep(5)
        assert tracked.result is None
        run_again(slurm, job)
        wait_for(lambda: tracked.result, 60)
    assert "|4:0|" in tracked.errors
