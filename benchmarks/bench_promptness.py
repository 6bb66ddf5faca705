"""How long one waits: for a result under A-REX, for an outage to be called, for the help."""

import time

from benchmarks.measure import Row, cost
from tests.live.lab import Lab
from tests.waiting import wait_for

JOBS = 10


def rows():
    for arc in "6", "7":
        with Lab("promptness-bench", arc=arc) as lab:
            yield _under(f"ARC {arc}: from leaving the queue until A-REX knows", _slowest(lab), 2)
            if arc == "6":
                yield from _commands(lab)


def _slowest(lab):
    """From HTCondor's record until A-REX has moved the job on, for one job after another."""
    delays = []
    for _ in range(JOBS):
        job = lab.arcsub("sleep 2")
        job.batch_id()
        wait_for(lambda job=job: _moved_on(job), 180, "A-REX", every=0.005)
        delays.append(time.time() - lab.outside("/srv/condor/spool/history").stat().st_mtime)
        assert job.result() == "0"
    return max(delays)


def _moved_on(job):
    return "INLRMS -> FINISHING" in job.read("errors")


def _commands(lab):
    for command in "arcscan", "scan-condor-job":
        yield _under(f"`{command} --help`", cost(lab, command, "--help", runs=9).wall_s, 0.1)
    yield _under("`arcscan demo`", cost(lab, "arcscan", "demo").wall_s, 15)
    lab.call("master_freeze")
    expect_outage = "sh", "-c", "scan-condor-job --once; test $? = 1"
    yield _under("A pass while the schedd is frozen", cost(lab, *expect_outage).wall_s, 45)
    stop = "pid=$(pgrep -o -x scan-condor-job); kill $pid; tail -s 0.005 --pid $pid -f /dev/null"
    yield _under("SIGTERM to A-REX's scanner", cost(lab, "sh", "-ec", stop).wall_s, 1)


def _under(work, seconds, target_s):
    return Row(work, f"{seconds:.3g} s", "", f"under {target_s:g} s", seconds < target_s)
