"""The HTCondor backend and scanner on a real pool."""

import signal
import time
from contextlib import contextmanager

import pytest

from backends.base import Job
from tests.contract import BackendContract, System
from tests.live.condor_jobs import IDLE, CondorJobs
from tests.live.lab import JOB_UID, JOB_USER, Lab
from tests.live.processes import resident
from tests.live.remote import RemoteBackend
from tests.waiting import wait_for

RUNNING, COMPLETED, HELD = 2, 4, 5
NO_PASS_SOON = ("--interval", "1h")


@pytest.fixture(scope="module")
def lab():
    with Lab("condor", arc="none") as lab:
        yield lab


@pytest.fixture
def jobs(lab, request):
    return CondorJobs(lab, request.node.name[:40])


@contextmanager
def configured(lab, lines):
    config = lab.outside("/srv/condor/config")
    before = config.read_text()
    try:
        config.write_text(f"{before}{lines}\n")
        restart_schedd(lab)
        yield
    finally:
        config.write_text(before)
        restart_schedd(lab)


def restart_schedd(lab):
    lab.call("master_stop")
    lab.call("master_start")


@contextmanager
def scanning(jobs, tmp_path, *flags):
    """A resident scanner that has made its first pass."""
    (first,) = jobs.submit(["true"], IDLE)
    jobs.lab.run("condor_hold", first.cluster)
    with resident(jobs.lab, *jobs.scanner, *flags, log=tmp_path / "log") as scanner:
        wait_for(lambda: "is held" in first.errors, 60)
        yield scanner
    jobs.lab.run("condor_rm", first.cluster)


class Pool(System):
    def __init__(self, lab, backend):
        self.jobs, self.backend = CondorJobs(lab, "contract"), backend

    def submit(self, script):
        accepted_at = int(time.time())
        (job,) = self.jobs.submit([script])
        return Job(job.id, job.cluster, JOB_UID, JOB_UID, "/srv/contract/session", accepted_at)

    def cancel(self, job):
        self.jobs.lab.run("condor_rm", job.batch_id)

    def outage(self):
        return self.jobs.lab.stopped()


class TestContract(BackendContract):
    @pytest.fixture(scope="class")
    @classmethod
    def system(cls, lab):
        with RemoteBackend(lab, "condor", {"condor_config": "/srv/condor/config"}) as backend:
            yield Pool(lab, backend)


def test_a_stopped_frozen_or_restarted_schedd_finishes_nothing(lab, jobs):
    live, ended = jobs.submit(["true"], IDLE) + jobs.submit(["exit 5"])
    jobs.wait_until_gone([ended])
    lab.call("master_stop")
    for _ in range(5):
        done = jobs.scan("--accounting-wait", "0")
        assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
    lab.call("master_start")
    with lab.frozen():
        passes = [lab.popen(*jobs.scanner, "--once", "--accounting-wait", "0") for _ in range(3)]
        assert [each.wait(120) for each in passes] == [1, 1, 1]
    assert (live.result, ended.result) == (None, None)
    assert jobs.scan("--accounting-wait", "0").returncode == 0
    assert (live.result, ended.result) == (None, "5 Job failed with exit code 5")


def test_jobs_that_are_left_in_the_queue_are_finished_once_they_are_torn_down(lab, jobs):
    stubborn = "trap : TERM; touch started; until [ -e go ]; do sleep .2; done"
    completed, removed = jobs.submit(["exit 4", stubborn], "leave_in_queue = true")
    wait_for((removed.session / "started").exists, 120)
    lab.run("condor_rm", "-reason", 'a "quoted" $(reason) \\', removed.cluster, user=JOB_USER)
    wait_for(lambda: jobs.scan().returncode == 0 and completed.result, 60)
    assert (completed.result, removed.result) == ("4 Job failed with exit code 4", None)
    (removed.session / "go").touch()
    wait_for(lambda: jobs.scan().returncode == 0 and removed.result, 60)
    assert removed.result == '-1 RemoveReason: a "quoted" $(reason) \\ (by user grid01)'
    assert jobs.queue()[completed.cluster] == str(COMPLETED)
    assert "LeaveJobInQueue = true" in removed.errors.splitlines()


def test_a_held_job_is_left_unless_the_site_opts_in_and_only_its_own_claim_removes_it(lab, jobs):
    (job,) = jobs.submit(["true"], IDLE)
    lab.run("condor_hold", "-reason", "bad credentials", job.cluster)
    for _ in range(2):
        jobs.scan()
    assert (job.result, job.errors.count("is held: bad credentials")) == (None, 1)
    (jobs.site.root / "settings").write_text("remove_held_after = 1s\n")
    opted_in = "--settings", f"{jobs.root}/settings"

    job.set_state("FINISHING")
    impostor = jobs.track("impostor", job.cluster)
    for _ in range(2):
        jobs.scan(*opted_in)
        time.sleep(1.2)
    assert jobs.queue()[job.cluster] == str(HELD)

    job.set_state("INLRMS")
    wait_for(lambda: jobs.scan(*opted_in).returncode == 0 and job.result, 60)
    assert job.result.startswith("-1 ") and "held: bad credentials" in job.result
    assert "held for too long" in job.result and "Python" not in job.errors
    assert "RemoveReason" not in impostor.errors and "bad credentials" not in impostor.errors


def test_a_removal_after_a_hold_for_memory_is_vmem(lab, jobs):
    (job,) = jobs.submit(["sleep 600"])
    jobs.wait_for_status(job, RUNNING)
    lab.run("condor_hold", "-reason", "Job has gone over cgroup memory limit", job.cluster)
    # The lab makes no cgroups, so the starter's code for this hold is set by hand.
    lab.run("condor_qedit", job.cluster, "HoldReasonCode", "34")
    lab.run("condor_rm", job.cluster)
    jobs.wait_until_gone([job])
    jobs.scan()
    assert job.result.startswith("271 job killed: vmem; held: Job has gone over cgroup memory")


def test_events_finish_new_jobs_and_short_ones_through_rotations(lab, jobs, tmp_path):
    with configured(lab, "MAX_HISTORY_LOG = 9000"), scanning(jobs, tmp_path, *NO_PASS_SOON):
        (short,) = jobs.submit(["exit 2"], state="SUBMIT")
        jobs.wait_until_gone([short])
        assert short.result is None
        short.set_state("INLRMS")
        wait_for(lambda: short.result == "2 Job failed with exit code 2")
        for job in jobs.submit(["true"] * 8, IDLE):
            lab.run("condor_rm", job.cluster)
            wait_for(lambda job=job: job.result)
        assert list(jobs.history.parent.glob("history.2*"))
    assert sum(short.id in line for line in (tmp_path / "log").read_text().splitlines()) == 1


def test_an_outage_is_logged_at_each_end_and_new_paths_are_noticed(lab, jobs, tmp_path):
    with scanning(jobs, tmp_path, "--interval", "1") as scanner:
        lab.call("master_stop")
        wait_for(lambda: "no answer" in (tmp_path / "log").read_text())
        time.sleep(3)
        lab.call("master_start")
        wait_for(lambda: "answers again" in (tmp_path / "log").read_text())
        assert len((tmp_path / "log").read_text().splitlines()) == 4  # with the start and the hold
        with configured(lab, "HISTORY =\nPER_JOB_HISTORY_DIR = /srv/condor/perjob"):
            (job,) = jobs.submit(["exit 6"])
            wait_for(lambda: job.result, 120)
            assert "begin condor history message" in job.errors
        with lab.frozen():
            time.sleep(2)
            scanner.send_signal(signal.SIGTERM)
            scanner.wait(10)


def test_with_no_history_the_user_log_decides(lab, jobs):
    with configured(lab, "HISTORY ="):
        (job,) = jobs.submit(["exit 7"])
        jobs.wait_until_gone([job])
        jobs.scan()
    assert job.result == "7 Job failed with exit code 7"
    assert job.usage["lrmsendtime"] >= time.strftime("%Y%m%d%H%M%S", time.gmtime(time.time() - 600))


def test_a_remote_schedd_is_asked_for_its_history(lab, jobs):
    """The scanner's configuration has none of the daemons' files, as on a submitting host."""
    pool = lab.outside("/srv/condor/config").read_text()
    elsewhere = f"LOCAL_DIR = {jobs.root}\nSCHEDD_HOST = ce.lab.test\n"
    (jobs.site.root / "condor_config").write_text(pool + elsewhere)
    config = jobs.site.config
    config.write_text(
        config.read_text().replace("/srv/condor/config", f"{jobs.root}/condor_config")
    )

    def diagnosis():
        return lab.attempt("arcscan", "doctor", "--config", f"{jobs.root}/arc.conf").stdout

    live, ended = jobs.submit(["true"], IDLE) + jobs.submit(["exit 8"])
    jobs.wait_until_gone([ended])
    done = jobs.scan()
    assert (done.returncode, live.result) == (0, None), done.stderr
    assert ended.result == "8 Job failed with exit code 8"
    assert "ExitCode = 8" in ended.errors.splitlines()
    assert "history of schedd ce.lab.test" in " ".join(diagnosis().split())

    with configured(lab, "HISTORY ="):
        lab.run("condor_rm", live.cluster)
        jobs.wait_until_gone([live])
        wait_for(lambda: jobs.scan().returncode == 0 and live.result, 60)
        assert live.result.startswith("-1 RemoveReason: via condor_rm")
        assert "history of schedd" not in " ".join(diagnosis().split())
