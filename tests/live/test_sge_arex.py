"""Jobs from arcsub, through a real A-REX and Grid Engine, with the scanner that A-REX starts."""

import re
import time

import pytest

from tests.live.lab import JOB_UID, Lab
from tests.site import Site
from tests.waiting import wait_for


@pytest.fixture(scope="module")
def lab():
    with Lab("sge-arex", "sge") as lab:
        yield lab


@pytest.fixture(scope="module")
def jobs(lab):
    """They run side by side."""
    return {
        "success": lab.arcsub("sleep 1"),
        "failure": lab.arcsub("exit 3"),
        "wall": lab.arcsub("sleep 300", '(walltime="5 seconds")'),
        "memory": lab.arcsub(
            "hog='import time; x = b\"x\" * (90 << 20); time.sleep(300)'\n"
            'for _ in 1 2 3; do python3 -c "$hog" & done; wait',
            "(memory=200)",
        ),
        "soft": lab.arcsub("sleep 300", queue="short"),
        "running": lab.arcsub("touch started; sleep 300"),
        "waiting": lab.arcsub("true", queue="never"),
        "outlives": lab.arcsub("touch started; until [ -e /srv/tmp/go ]; do sleep .5; done"),
    }


def wait_until_started(job):
    wait_for((job.session / "started").exists, 120, "the payload to start", every=0.2)


def test_success_reaches_the_accounting_of_arc(jobs):
    job = jobs["success"]
    assert (job.finish(), job.result()) == ("", "0")
    record = re.search(rf"^grid:.*:{job.batch_id()}:sge:.*", job.read("errors"), re.M)[0]
    ended_at = time.strftime("%Y%m%d%H%M%SZ", time.gmtime(int(record.split(":")[10])))
    assert re.findall(r"^LRMSEndTime=(.*)", job.read("diag"), re.M)[-1] == ended_at
    assert "ce.lab.test" in job.accounting()


def test_failure(jobs):
    assert jobs["failure"].finish() == "LRMS error: (3) Job failed with exit code 3"


@pytest.mark.parametrize(
    ("name", "limit"), [("wall", "wall"), ("memory", "vmem"), ("soft", "wall")]
)
def test_a_limit(jobs, name, limit):
    assert jobs[name].finish().startswith(f"LRMS error: (271) job killed: {limit}")


def test_a_cancel_while_waiting_and_one_while_running(jobs):
    jobs["waiting"].batch_id()
    wait_until_started(jobs["running"])
    for name in "waiting", "running":
        jobs[name].cancel()
    # A wait for the record that never comes would be longer than result() allows.
    for name in "waiting", "running":
        assert jobs[name].result() == "-1 Job was cancelled"


def test_an_outage_of_qmaster_finishes_nothing(lab, jobs):
    job = jobs["outlives"]
    wait_until_started(job)
    job.batch_id()
    with lab.stopped():
        for count in range(12):
            if count == 6:
                lab.outside("/srv/tmp/go").touch()
            done = lab.attempt("scan-sge-job", "--once", "--accounting-wait", "0")
            assert (done.returncode, "qstat" in done.stderr) == (1, True)
        assert not job.path("lrms_done").exists()
        assert "Result:" not in job.read("errors")
    assert job.result() == "0"


def test_one_pass_does_not_wait_for_the_record_of_an_old_job_that_never_started(lab):
    """On copies that no A-REX or resident scanner sees, with the session files that are real."""
    site = Site(lab.outside("/srv/copy"), "sge", owner=JOB_UID, seen_as="/srv/copy")
    waiting, running = lab.arcsub("true", queue="never"), lab.arcsub("touch started; sleep 300")
    waiting.batch_id()
    wait_until_started(running)
    copies = []
    for unused_id, job in enumerate([waiting, running], 4_000_000):
        copy = site.add(job.id, unused_id, state="CANCELING", accepted_at=time.time() - 3600)
        local = copy.path("local")
        copy.write(local, local.read_text().replace("/srv/copy/session", "/srv/session"))
        copies.append(copy)
    lab.run("scan-sge-job", "--once", "/srv/copy/control")
    assert [copy.result for copy in copies] == ["-1 Job was cancelled", None]
