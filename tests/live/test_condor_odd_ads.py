"""HTCondor stores any bytes in an ad, and its bindings decode them as UTF-8."""

import os

from tests.live.condor_jobs import IDLE, CondorJobs
from tests.live.lab import JOB_USER, Lab
from tests.waiting import wait_for

LATIN_1 = os.fsdecode(b"caf\xe9")


def test_bytes_that_are_not_utf_8_stop_no_pass():
    with Lab("condor-odd-ads", arc="none") as lab:
        jobs = CondorJobs(lab)
        held, removed = jobs.submit(["true", "true"], f"{IDLE}\nleave_in_queue = true")
        lab.run("condor_hold", "-reason", LATIN_1, held.cluster, user=JOB_USER)
        lab.run("condor_rm", "-reason", LATIN_1, removed.cluster, user=JOB_USER)

        def scanned():
            done = jobs.scan()
            assert done.returncode == 0, done.stderr
            return removed.result

        assert wait_for(scanned, 60) == "-1 RemoveReason: caf\ufffd (by user grid01)"
        assert held.result is None and "is held: caf\ufffd" in held.errors
