"""The backend and the scanner against a real Slurm."""

import pytest

from backends.base import BackendUnavailable, Cause, Limit, Listed, NoRecord, State
from tests.contract import BackendContract, ending_of
from tests.live.lab import JOB_UID, Lab
from tests.live.remote import RemoteBackend
from tests.live.slurm import Scanner, Slurm
from tests.waiting import wait_for

OPTIONS = {"slurm_query_retries": "0"}
HOG = "python3 -c 'import time; x = b\"x\" * ({} << 20); sum(range(10**7)); time.sleep({})'"
BURN = "python3 -c 'import time\nwhile time.process_time() < 1: pass'"


@pytest.fixture(scope="module")
def system():
    with Lab("slurm", "slurm", "none") as lab, RemoteBackend(lab, "slurm", OPTIONS) as backend:
        slurm = Slurm(lab, backend)
        # The shortest time limit is a minute, which passes during the other tests.
        slurm.overrunning = slurm.start("trap 'exit 0' TERM; sleep 900 & wait", "--time=1")
        yield slurm


@pytest.fixture
def scanner(system, request):
    return Scanner(system.lab, "site-" + request.node.originalname[-40:])


class TestContract(BackendContract):
    pass


def test_success_failure_and_cancellations(system, scanner):
    success = scanner.track(system.submit(f"srun {HOG.format(50, 3)}", "-N2", "-n2"))
    failure = scanner.track(system.submit("exit 3"))
    running, waiting = system.start("sleep 300"), system.submit("true", "--begin=now+3600")
    cancelled = scanner.track(running, state="CANCELING")
    never_started = scanner.track(waiting)
    system.cancel(running)
    system.lab.run("scancel", waiting.batch_id)

    assert scanner.result(success) == "0"
    assert success.usage["processors"] == "2"
    assert 100 << 10 < int(success.usage["maxresidentmemory"].removesuffix("kB")) < 200 << 10
    assert "nodename=node01\nnodename=node02\n" in success.diag.read_text()
    assert "|COMPLETED|" in success.errors
    assert scanner.result(failure) == "3 Job failed with exit code 3"
    assert scanner.result(cancelled) == "-1 Job was cancelled by grid01 (uid 7001)"
    assert scanner.result(never_started) == "-1 Job was cancelled by root (uid 0) before it started"


def test_neither_variables_nor_a_hidden_partition_hide_a_job(system, scanner):
    job = system.start("sleep 300", "--partition=hidden")
    tracked = scanner.track(job)
    filters = ["SQUEUE_USERS=alice", "SQUEUE_PARTITION=urgent", "SQUEUE_NAMES=x", "SACCT_FORMAT=x"]
    env = [*filters, "SLURM_CLUSTERS=elsewhere", "SLURM_TIME_FORMAT=relative"]
    for _ in range(2):
        assert scanner.once("--accounting-wait", "0", env=env).returncode == 0
    assert tracked.result is None
    system.cancel(job)
    ending_of(system.backend, job)
    scanner.once(env=env)
    assert tracked.result.startswith("-1 Job was cancelled by grid01")


def test_a_requeued_job_is_not_ended(system):
    job = system.start('[ "$SLURM_RESTART_COUNT" ] || sleep 300; exit 4', "--requeue")
    system.lab.run("scontrol", "requeuehold", job.batch_id)

    def held():
        answer = system.backend.queue([job])[job.grid_id]
        assert isinstance(answer, Listed)
        return answer.state is State.HELD

    wait_for(held, 60, every=0.1)
    system.lab.run("scontrol", "release", job.batch_id)
    system.lab.run("scontrol", "update", f"job={job.batch_id}", "StartTime=now")
    assert ending_of(system.backend, job).exit_code == 4


def test_only_a_held_job_of_the_same_owner_is_removed(system):
    held, foreign = system.submit("true", "--hold"), system.submit("true", "--hold")
    waiting = system.submit("true", "--begin=now+3600")
    assert system.backend.queue([held])[held.grid_id] == Listed(State.HELD, "JobHeldUser")
    others = [foreign._replace(uid=JOB_UID + 1), waiting]
    assert system.backend.remove_held([held, *others], 60) == others
    ending = ending_of(system.backend, held)
    assert (ending.cause, ending.hold_reason) == (Cause.CANCELLED, "JobHeldUser")
    assert system.state(foreign) == system.state(waiting) == "PENDING"


def test_the_cluster_and_its_nodes(system):
    assert system.backend.describe().endswith(", cluster lab")
    assert system.backend.check_accounting() == "slurmdbd, through sacct"
    system.lab.run("scontrol", "update", "node=node02", "state=drain", "reason=bad disk")
    nodes = system.backend.node_states()
    system.lab.run("scontrol", "update", "node=node02", "state=resume")
    assert {host: (node.usable, node.reason) for host, node in nodes.items()} == {
        "node01": (True, ""),
        "node02": (False, "bad disk"),
    }


@pytest.mark.parametrize(("daemon", "complaint"), [("master", "squeue"), ("dbd", "sacct")])
def test_an_outage_finishes_nothing(system, daemon, complaint):
    scanner = Scanner(system.lab, f"site-{daemon}")
    live, over = system.start("sleep 300"), system.submit("exit 3")
    wait_for(lambda: system.state(over) == "FAILED", 60, every=0.2)
    forgotten = live._replace(grid_id="forgottenjob", batch_id=system.unused_batch_id)
    tracked = [scanner.track(job) for job in (live, over, forgotten)]
    with system.outage(daemon):
        for _ in range(10):
            done = scanner.once("--accounting-wait", "0")
            assert (done.returncode, complaint in done.stderr) == (1, True), done.stderr
        assert [(job.result, job.diag.read_text()) for job in tracked] == [(None, "")] * 3
        if daemon == "dbd":
            with pytest.raises(BackendUnavailable, match="sacct"):
                system.backend.accounting([forgotten])
            with pytest.raises(BackendUnavailable, match="sacct"):
                system.backend.check_accounting()
    assert scanner.result(tracked[1]) == "3 Job failed with exit code 3"
    scanner.once("--accounting-wait", "0")
    assert [tracked[0].result, tracked[2].result] == [None, "-1 Job missing from SLURM"]
    system.cancel(live)


def test_a_resized_job_has_all_its_parts(system):
    shrink = "scontrol update job=$SLURM_JOB_ID NumNodes=1; . ./slurm_job_${SLURM_JOB_ID}_resize.sh"
    job = system.submit(f"srun {BURN}; sleep 5; {shrink}; srun -n1 {BURN}", "-N2", "-n2")
    ending = ending_of(system.backend, job)
    usage = ending.usage
    assert "|RESIZING|" in ending.record
    assert (usage.cores, usage.hosts) == (2, ("node01", "node02"))
    assert 7 <= usage.wall_s == usage.ended_at - usage.started_at
    assert 2.9 < usage.cpu_s < 4


def test_the_memory_limit(system, scanner):
    tracked = scanner.track(system.submit(HOG.format(300, 60), "--mem=100"))
    assert scanner.result(tracked).startswith("271 job killed: vmem")


def test_the_time_limit_though_the_script_exits_0(system, scanner):
    tracked = scanner.track(system.overrunning)
    assert scanner.result(tracked).startswith("271 job killed: wall")
    with RemoteBackend(system.lab, "slurm", {"slurm_use_sacct": "no"}) as backend:
        ending = ending_of(backend, system.overrunning)
    assert (ending.limit, ending.limits.wall_s) == (Limit.WALL, 60)


def test_without_slurmdbd_the_controller_answers():
    lab = Lab("slurm-bare", "slurm", "none", SLURM_DBD="no")
    with lab, RemoteBackend(lab, "slurm", {}) as backend:
        job = Slurm(lab, backend).submit("exit 3")
        scanner = Scanner(lab, "site")
        assert scanner.result(scanner.track(job)) == "3 Job failed with exit code 3"
        assert backend.check_accounting() == ""
        assert backend.accounting([job._replace(batch_id="99")]) == {job.grid_id: NoRecord.NEVER}
