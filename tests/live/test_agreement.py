"""`explain`, `status` and `--dry-run` agree with the pass, on real jobs of every batch system."""

from types import SimpleNamespace

import pytest

from tests.agreement import assert_agreement
from tests.live.commands import ask
from tests.live.lab import Lab
from tests.waiting import wait_for

# How to keep new jobs waiting, and how to hold one of them.
SYSTEMS = {
    "condor": ("true", "condor_hold {}"),
    "slurm": ("scontrol update PartitionName=grid State=DOWN", "scontrol hold {}"),
    "sge": ("qmod -d '*'", "qhold {}"),
    "oar": ("oarnotify -D", "oarhold {}"),
    "fork": None,
}
OPTIONS = {"oar": {"AREX_EXTRA": "scratchdir = /srv/tmp"}}


class Tracked:
    def __init__(self, job):
        self.id, self._job = job.id, job

    @property
    def result(self):
        return self._job.read("lrms_done").strip() or None


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_job_in_every_state(system):
    with Lab(f"agreement-{system}", system, **OPTIONS.get(system, {})) as lab:
        (scanner,) = (path for path in (lab.state / "share").glob("scan-*") if path.is_symlink())
        scanner.unlink()
        scanner.write_text("#!/bin/sh\nexec sleep 600\n")
        scanner.chmod(0o755)
        wait_for(lambda: not ask(lab, "status")["resident"], 30, every=0.3)

        def counted(**wanted):
            def are_there():
                counts = ask(lab, "status")["jobs"]
                return {state: count for state, count in counts.items() if count} == wanted

            wait_for(are_there, 120, f"the jobs to be {wanted}", every=1)

        scripts = {"succeeded": "true", "failed": "exit 3"}
        scripts |= dict.fromkeys(["running", "cancelled"], "sleep 600")
        jobs = SimpleNamespace(**{name: lab.arcsub(script) for name, script in scripts.items()})
        counted(running=2, ended=2)
        jobs.cancelled.cancel()
        expected = {"running": "running"} | dict.fromkeys(
            ["succeeded", "failed", "cancelled"], "ended"
        )
        if SYSTEMS[system]:
            stop_starts, hold = SYSTEMS[system]
            lab.run("sh", "-c", stop_starts)
            for name in "waiting", "held", "unstarted":
                setattr(
                    jobs, name, lab.arcsub("true", queue="never" if system == "condor" else "grid")
                )
            counted(running=1, ended=3, waiting=3)
            lab.run("sh", "-c", hold.format(jobs.held.batch_id()))
            jobs.unstarted.cancel()
            expected |= {"waiting": "waiting", "held": "held", "unstarted": "ended"}
            counted(running=1, ended=4, waiting=1, held=1)
        else:
            counted(running=1, ended=3)
        lab.call("arex_stop")

        tracked = [Tracked(job) for job in vars(jobs).values()]
        for _ in "before the results", "and after":
            found = assert_agreement(
                lambda *words: ask(lab, *words),
                lambda: lab.run("arcscan", "scan", "--once"),
                tracked,
            )
        states = {name: found[job.id][0] for name, job in vars(jobs).items()}
        assert states == expected
        assert [found[job.id][1] for job in (jobs.succeeded, jobs.failed)] == [
            "0",
            "3 Job failed with exit code 3",
        ]
        assert found[jobs.cancelled.id][1].startswith("-1 ")
