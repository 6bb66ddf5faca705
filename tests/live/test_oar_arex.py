"""Jobs go from arcsub through a real A-REX to a real OAR, and back."""

import re

import pytest

from tests.live.lab import JOB_USER, URL, Lab
from tests.live.oar import SOURCES, Cluster, settings_file, sql
from tests.waiting import wait_for

UNTIL_TOLD = f"while [ ! -e /srv/{JOB_USER}/go ]; do sleep 1; done"
# Two seconds of CPU in a child that has ended, and one in a process that the kill finds alive.
SPIN = "python3 -c 'import time\nwhile time.process_time() < {}: pass\ntime.sleep({})'"
BUSY = f"{SPIN.format(2, 0)}\n{SPIN.format(1, 300)}"
IMPATIENT_SCANNER = """
import sys, backends.base
backends.base.QUERY_DEADLINE_S = 3
from scanner.cli.scan import oar
sys.exit(oar())
"""


@pytest.fixture(scope="module")
def lab():
    with Lab("oar-arex", "oar", AREX_EXTRA="wakeupperiod = 5\nscratchdir = /srv/tmp") as lab:
        yield lab


@pytest.fixture(scope="module")
def oar(lab):
    return Cluster(lab)


@pytest.fixture(scope="module")
def jobs(lab):
    return {
        "wall": lab.arcsub(BUSY, '(walltime="20 seconds")'),
        "success": lab.arcsub("echo hello from $OAR_JOB_NAME", '(jobname="my job\'s $name")'),
        "failure": lab.arcsub("exit 3", '(count=4)(countpernode=2)(walltime="61 minutes")'),
        "too big": lab.arcsub("true", "(count=99)"),
        "cancel": lab.arcsub(BUSY, "(count=2)"),
    }


def test_failure_and_what_was_asked_for(lab, jobs):
    job = jobs["failure"]
    assert job.finish() == "LRMS error: (3) Job failed with exit code 3"
    shown = lab.run("oarstat", "-f", "-j", job.batch_id())
    assert "queue = grid\n" in shown
    assert "/network_address=2/core=2,walltime=1:1:0" in shown
    diag = job.read("diag")
    assert re.findall(r"^nodename=(.*)", diag, re.M) == ["node1", "node2"]
    assert re.findall(r"^Processors=(.*)", diag, re.M)[-1] == "4"


def test_the_errors_file_says_why_oar_refused_a_job(jobs):
    assert jobs["too big"].finish() == "Job submission to LRMS failed"
    assert "There are not enough resources" in jobs["too big"].read("errors")


def assert_killed_with_its_usage(job):
    assert "exitcode=" not in job.read("diag").replace("LRMSExitcode", "")
    shown = job.accounting()
    assert re.search(r"Used CPUTime: [34]\b", shown), shown


def test_wall_time(jobs):
    assert re.fullmatch(r"271 job killed: wall; used \d+ s, requested 20 s", jobs["wall"].result())
    assert_killed_with_its_usage(jobs["wall"])


def test_arcinfo_shows_the_queue(lab, oar, jobs, request):
    oar.await_state(jobs["cancel"].batch_id(), "Running")
    local = oar.submit("true", "-q", "grid", "--hold")
    request.addfinalizer(lambda: oar.cancel(local))

    def published():
        document = lab.outside("/srv/control/info.xml").read_text()
        share = re.search(r"<ComputingShare .*?</ComputingShare>", document, re.S)[0]
        counts = "<RunningJobs>1<", "<LocalRunningJobs>0<", "<LocalWaitingJobs>1<"
        return all(count in share for count in counts)

    version = lab.run("dpkg-query", "-W", "-f${source:Upstream-Version}", "oar-server")

    def shown():
        option = "-c" if lab.arc == "6" else "-C"
        lines = lab.run("arcinfo", "-l", option, URL, user="alice").split("\n")
        return {line.strip() for line in lines} >= {
            f"Resource manager: oar ({version})",
            "Total logical CPUs: 8",
            "Mapping queue: grid",
            "Used slots: 2",
            "Free slots: 6",
        }

    wait_for(published, 120, "the job counts", every=1)
    wait_for(shown, 60, "arcinfo", every=2)
    assert "[LRMSInfo] [WARNING]" not in lab.outside("/srv/log/infoprovider.log").read_text()


def test_doctor(lab):
    assert "OAR, through oarstat" in lab.run("arcscan", "doctor")


def test_cancel(oar, jobs):
    job = jobs["cancel"]
    oar.await_state(job.batch_id(), "Running")
    job.cancel()
    assert job.result() == "-1 Job was cancelled by grid01"
    assert oar.state(job.batch_id()) == "Error"
    assert_killed_with_its_usage(job)


def test_a_resubmitted_job_is_followed_and_so_is_its_cancel(lab, oar, jobs):
    oar.await_idle()
    newest = int(sql(lab, "SELECT max(job_id) FROM jobs"))
    oar.fail_prologue(newest + 1)
    job = lab.arcsub("sleep 300")
    second = oar.successor(job.batch_id())
    oar.await_state(second, "Running")
    lab.run("scan-oar-job", "--once")
    assert (oar.state(job.batch_id()), job.read("lrms_done")) == ("Error", "")
    assert "Result:" not in job.read("errors")
    job.cancel()
    assert job.result() == "-1 Job was cancelled by grid01"
    assert oar.state(second) == "Error"
    assert "PROLOGUE_ERROR" in job.read("errors")


def test_a_database_outage_finishes_nothing_and_hangs_nothing(lab, oar):
    kept, cancelled = lab.arcsub(UNTIL_TOLD + "; exit 7"), lab.arcsub("sleep 300")
    for job in kept, cancelled:
        oar.await_state(job.batch_id(), "Running")

    def every_source_gives_up(saying):
        once = "python", "-c", IMPATIENT_SCANNER, "--once", "--accounting-wait", "0", "--settings"
        for source in SOURCES:
            done = lab.attempt(*once, settings_file(lab, source))
            assert done.returncode == 1 and re.search(saying, done.stderr), done.stderr

    with lab.frozen():
        every_source_gives_up("no answer in 3 s")
    with oar.outage():
        cancelled.cancel()
        late = lab.arcsub("true")
        assert late.finish() == "Job submission to LRMS failed"
        assert "DB connection error" in late.read("errors")
        every_source_gives_up("(?i)connect|no answer in 3 s")
        assert lab.attempt("pgrep", "-x", "oarsub").stdout == ""
        for job in kept, cancelled:
            assert "Result:" not in job.read("errors")
            assert list(lab.state.glob(f"control/processing/*{job.id}.status"))
    lab.outside(f"/srv/{JOB_USER}/go").touch()
    assert kept.result() == "7 Job failed with exit code 7"
    assert cancelled.result() == "-1 Job was cancelled by grid01"


# Last, since arcget waits for the information system.
def test_success_with_its_output_fetched(lab, jobs):
    job = jobs["success"]
    assert (job.finish(), job.result()) == ("", "0")
    assert re.search(r"^UserTime=", job.read("diag"), re.M)

    def fetched():
        lab.attempt("arcget", "-k", "-D", "/srv/alice/got", job.url, user="alice")
        return list(lab.outside("/srv/alice/got").glob("*/out"))

    (out,) = wait_for(fetched, 120, "the output", every=1)
    assert out.read_text() == "hello from my_job_s__name\n"
