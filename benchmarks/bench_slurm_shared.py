"""What other users' jobs add to a pass, on a real Slurm."""

import time
from typing import NamedTuple

from benchmarks.measure import Row, cost
from benchmarks.slurm_cluster import LATER, Ce, Daemons, submit
from tests.live.lab import JOB_UID, JOB_USER, Lab

ACCOUNTS = {JOB_USER: JOB_UID, "alice": 7002, "condor": 7000}
TRACKED, OTHERS, PASSES = 2000, 50_000, 15
ROOM = f"MaxJobCount={2 * OTHERS}\nMaxArraySize={OTHERS}"


class Load(NamedTuple):
    own_s: float
    controller_s: float
    stock_controller_s: float


def rows():
    with Lab("slurm-shared-bench", "slurm", "none", SLURM_EXTRA=ROOM, SLURM_DBD="no") as lab:
        ce, batch_ids, jobs = Ce(lab, "site"), [], []
        lab.outside("/srv/condor").mkdir()
        for number, (user, ce.owner) in enumerate(ACCOUNTS.items()):
            submitted = submit(lab, (TRACKED + number) // len(ACCOUNTS), LATER, user)
            batch_ids += submitted
            jobs += map(ce.track, submitted)
        alone = _load(lab, ce, batch_ids)
        _add_others(lab)
        shared = _load(lab, ce, batch_ids)
        assert not any(job.result for job in jobs)
    work = f"Slurm: a pass for {TRACKED:,} jobs of three accounts, among {OTHERS:,} of others: "
    yield _at_most_twice(work + "our CPU", shared.own_s, alone.own_s, "")
    stock = f"; {shared.stock_controller_s * 1000:.0f} ms for the query of ARC's scanner"
    yield _at_most_twice(work + "slurmctld's CPU", shared.controller_s, alone.controller_s, stock)


def _at_most_twice(work, shared_s, alone_s, more):
    ratio = shared_s / alone_s
    beside = f"{alone_s * 1000:.0f} ms without them{more}"
    return Row(work, f"{shared_s * 1000:.0f} ms, {ratio:.1f}x", beside, "at most 2x", ratio <= 2)


def _load(lab, ce, batch_ids):
    controller = Daemons(lab, ["slurmctld"])
    time.sleep(3)
    start_s = controller.cpu_s()
    own_s = cost(lab, "scan-SLURM-job", "--once", *ce.arguments, runs=PASSES).cpu_s
    middle_s = controller.cpu_s()
    lab.run("squeue", "-a", "-h", "-o", "%i:%T", "-t", "all", "-j", ",".join(batch_ids))
    return Load(own_s, (middle_s - start_s) / PASSES, controller.cpu_s() - middle_s)


def _add_others(lab):
    """An array's task becomes a job of its own when it is changed apart from the others."""
    size = 5000
    for _ in range(OTHERS // size):
        [array] = lab.run("sbatch", "--parsable", LATER, f"--array=0-{size}", "--wrap=true").split()
        lab.run("scontrol", "update", f"job={array}_[1-{size}]", "comment=apart")
    listed = lab.run("squeue", "-h", "--array", "--user=root", "--Format=JobID").split()
    assert len(set(listed)) >= OTHERS, len(set(listed))
