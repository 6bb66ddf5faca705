"""The Grid Engine backend against a real qmaster."""

import itertools
import time

import pytest

from backends.base import BackendUnavailable, Cause, Job, Listed, Provisional, State
from tests.contract import BackendContract, System, answer_for, ending_of
from tests.live.lab import JOB_UID, JOB_USER, Lab
from tests.live.remote import RemoteBackend
from tests.waiting import wait_for

OPTIONS = {"sge_root": "/srv/sge", "sge_bin_path": "/usr/bin"}
COMMON = "/srv/sge/default/common"


class GridEngine(System):
    def __init__(self, lab, backend):
        self.lab, self.backend = lab, backend
        self._serial = itertools.count()

    def submit(self, script, *options, queue="grid"):
        grid_id, accepted_at = f"contract{next(self._serial):04}", int(time.time())
        session = f"/srv/{JOB_USER}/{grid_id}"
        self.lab.run("mkdir", session, user=JOB_USER)
        qsub = "qsub", "-terse", "-j", "y", "-wd", session, "-q", queue, *options
        number = self.lab.run(*qsub, user=JOB_USER, input=script).strip()
        return Job(grid_id, number, JOB_UID, JOB_UID, f"/srv/{JOB_USER}", accepted_at)

    def cancel(self, job):
        self.lab.attempt("qdel", job.batch_id)

    def outage(self):
        return self.lab.stopped()

    def wait_until(self, job, state):
        def listed():
            answer = self.backend.queue([job])[job.grid_id]
            return answer.state is state and answer

        return wait_for(listed, 120, f"job {job.batch_id} to be {state.value}", every=0.2)


@pytest.fixture(scope="module")
def system():
    with Lab("sge-backend", "sge", "none") as lab, RemoteBackend(lab, "sge", OPTIONS) as backend:
        yield GridEngine(lab, backend)


def test_an_error_state_has_its_reason_and_can_be_removed(system):
    job = system.submit("true", "-o", "/nonexistent/<&>\x01")
    running = system.submit("sleep 300")
    reason = system.wait_until(job, State.HELD).reason
    assert 'can\'t open output file "/nonexistent/<&>?"' in reason
    system.wait_until(running, State.RUNNING)
    others = [job._replace(grid_id="impostorjob0"), running]
    assert system.backend.remove_held(others, 5) == others
    assert len(system.backend.queue([job, running])) == 2
    assert system.backend.remove_held([job], 5) == []
    wait_for(lambda: isinstance(answer_for(system.backend, job), Provisional), 60, every=0.2)
    assert answer_for(system.backend, job).ending.cause is Cause.NEVER_STARTED
    system.cancel(running)


def test_a_job_whose_error_was_cleared_gets_its_last_record(system):
    job = system.submit("exit 4", "-o", "/srv/tmp/later/out")
    system.wait_until(job, State.HELD)
    system.lab.run("install", "-d", "-o", JOB_USER, "/srv/tmp/later")
    system.lab.attempt("qmod", "-cj", job.batch_id)  # it exits with 1 even so
    assert ending_of(system.backend, job).exit_code == 4


def test_a_forced_deletion_is_not_a_success(system):
    job = system.submit("sleep 300")
    wait_for(lambda: " r " in system.lab.run("qstat", "-u", "*"), 120, every=0.2)
    system.lab.run("qdel", "-f", job.batch_id)
    assert ending_of(system.backend, job).cause is Cause.KILLED


def test_a_limit_of_the_queue_is_found(system):
    system.lab.run("qconf", "-mattr", "queue", "h_rt", "0:0:2", "grid")
    try:
        ending = ending_of(system.backend, system.submit("sleep 300", "-l", "h_vmem=200M"))
    finally:
        system.lab.run("qconf", "-mattr", "queue", "h_rt", "INFINITY", "grid")
    assert (ending.cause, ending.limits.wall_s) == (Cause.OVER_LIMIT, 2)


def test_sge_qstat_hides_no_job(system):
    job = system.submit("sleep 300")
    system.wait_until(job, State.RUNNING)
    defaults = system.lab.outside(f"{COMMON}/sge_qstat")
    try:
        for options in "-s p", "-q never", "-u alice", "-f -ext":
            defaults.write_text(options + "\n")
            assert isinstance(system.backend.queue([job])[job.grid_id], Listed)
        defaults.write_text("-g c\n")
        with pytest.raises(BackendUnavailable):
            system.backend.queue([job])
    finally:
        defaults.unlink()
        system.cancel(job)


def test_qacct_and_a_gzipped_rotation_say_what_the_file_said(system):
    lab = system.lab
    lab.run("qconf", "-mattr", "pe", "control_slaves", "TRUE", "smp")
    lab.run("qconf", "-mattr", "pe", "accounting_summary", "FALSE", "smp")
    jobs = [system.submit(f"exit {code}") for code in range(4)]
    jobs.append(system.submit("qrsh -inherit $HOSTNAME false; exit 4", "-pe", "smp", "2"))
    endings = [ending_of(system.backend, job) for job in jobs]
    assert [ending.exit_code for ending in endings] == [0, 1, 2, 3, 4]
    assert ":1.ce" in lab.outside(f"{COMMON}/accounting").read_text()  # the task's record

    with RemoteBackend(lab, "sge", {**OPTIONS, "sge_accounting": "qacct"}) as backend:
        assert backend.check_accounting() == "qacct"
        answers = backend.accounting(jobs)
    for job, ending in zip(jobs, endings):
        shown = answers[job.grid_id]
        assert shown._replace(usage=ending.usage, record=ending.record) == ending
        for name in "started_at", "ended_at", "cores", "hosts":
            assert getattr(shown.usage, name) == getattr(ending.usage, name)

    lab.run("sh", "-c", f"cd {COMMON} && mv accounting accounting.0 && gzip accounting.0")
    assert [ending_of(system.backend, job) for job in jobs] == endings


def test_node_states(system):
    assert system.backend.node_states()["ce.lab.test"].usable
    system.lab.run("qmod", "-d", "grid,short")
    node = system.backend.node_states()["ce.lab.test"]
    system.lab.run("qmod", "-e", "grid,short")
    assert (node.usable, node.state) == (False, "d")


# Last, as a node takes a while to find a qmaster that has been restarted.
class TestContract(BackendContract):
    pass
