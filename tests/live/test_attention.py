"""Lost cancellations, orphans and tickets, through a real A-REX."""

import os
import time

import pytest

from tests.live.commands import ask, on_a_terminal
from tests.live.lab import JOB_USER, Lab
from tests.waiting import wait_for

LABS = {"condor": {"arc": "7"}, "slurm": {"SLURM_DBD": "no"}}
LIST = {"condor": "condor_q -all -af ClusterId", "slurm": "squeue -h -o%i"}
HOSTS = {"condor": "ce.lab.test", "slurm": "node0"}
LONG = ("lost", "forgotten", "forger", "healthy")


@pytest.fixture(scope="module", params=LABS)
def system(request):
    return request.param


@pytest.fixture(scope="module")
def lab(system):
    with Lab(f"attention-{system}", system, **LABS[system]) as lab:
        yield lab


@pytest.fixture(scope="module")
def crashed(lab):
    return lab.arcsub("echo reading events >&2; echo bad event 17 >&2; kill -SEGV $$")


@pytest.fixture(scope="module")
def jobs(lab, crashed):
    """By name, running. The one that crashes goes beside them."""
    jobs = {name: lab.arcsub("touch started; sleep 600", f'(jobname="{name}")') for name in LONG}
    for job in jobs.values():
        wait_for((job.session / "started").exists, 120, "the job to start", every=0.2)
    return jobs


def listed(system, lab):
    return lab.run(*LIST[system].split()).split()


def one_pass(system, lab, *flags):
    scanner = f"scan-{system.replace('slurm', 'SLURM')}-job"
    return lab.run("sh", "-c", f"{scanner} --once {' '.join(flags)} 2>&1")


def status_file(lab, job):
    (path,) = (lab.state / "control/processing").glob(f"*{job.id}.status")
    return path


def make_old(path):
    os.utime(path, (time.time() - 601,) * 2)


def attention(lab, kind):
    concerns = [each for each in ask(lab, "status")["attention"] if each["kind"] == kind]
    return {job["batch_id"]: job["grid_id"] for each in concerns for job in each["jobs"]}


def test_explain_closes_a_ticket(system, lab, jobs, crashed):
    story = ask(lab, "explain", jobs["healthy"].batch_id())
    whose = [story[key] for key in ("name", "subject", "owner", "queue")]
    assert whose == ["healthy", "/O=Lab/CN=alice", JOB_USER, "grid"]
    (host,) = story["hosts"]
    started_at = (jobs["healthy"].session / "started").stat().st_mtime
    assert host.startswith(HOSTS[system]) and -1 < started_at - story["started_at"] < 60

    crashed.finish()
    shown = on_a_terminal(lab, "arcscan", "explain", crashed.id)
    assert "  | bad event 17" in shown and shown.count("SIGSEGV") == 1


def test_an_error_file_is_read_as_the_jobs_owner(lab, crashed):
    crashed.finish()
    os.chown(crashed.session / "err", 0, 0)
    (crashed.session / "err").chmod(0o600)
    output = ask(lab, "explain", crashed.id)["error_output"]
    assert (output["lines"], output["problem"]) == ([], "Permission denied")


def test_a_cancel_during_an_outage_is_repeated(system, lab, jobs):
    job = jobs["lost"]
    batch_id = job.batch_id()
    with lab.stopped():
        job.cancel()
        wait_for(lambda: "exiting cancel" in job.read("errors"), 120, "A-REX's try", every=0.2)
    one_pass(system, lab)
    assert status_file(lab, job).read_text().strip() == "CANCELING"
    assert batch_id in listed(system, lab)

    make_old(status_file(lab, job))
    one_pass(system, lab)
    assert job.result().startswith("-1 Job was cancelled")
    assert job.read("errors").count("is cancelled again") == 1
    assert sorted(listed(system, lab)) == sorted(jobs[name].batch_id() for name in LONG[1:])


def test_a_forged_id_cancels_nobody_and_orphans_are_only_reported(system, lab, jobs):
    forger, forgotten, victim = jobs["forger"], jobs["forgotten"], jobs["healthy"].batch_id()
    orphans = {job.batch_id(): job.id for job in (forger, forgotten)}
    assert attention(lab, "orphan") == {}

    local = forger.read("local").replace(f"localid={forger.batch_id()}", f"localid={victim}")
    forger.path("local").write_text(local)
    status_file(lab, forger).write_text("CANCELING")
    make_old(status_file(lab, forger))
    status_file(lab, forgotten).unlink()
    assert "would be cancelled" not in one_pass(system, lab, "--dry-run")
    one_pass(system, lab)
    assert attention(lab, "orphan") == orphans
    assert {victim, *orphans} <= set(listed(system, lab))
