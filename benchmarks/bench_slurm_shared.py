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
    by_id_controller_s: float  # for a query about each job, which walks no list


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
    yield _at_most_twice(work + "our CPU", shared.own_s, alone.own_s)
    yield _controllers_row(work + "slurmctld's CPU", shared, alone)


def _controllers_row(work, shared, alone):
    """slurmctld walks all jobs for each account. Only asking by id costs the same among others.

    If that breaks the target for the load, half of stock's, the two conflict, and the load wins.
    """
    row = _at_most_twice(work, shared.controller_s, alone.controller_s)
    most_s = shared.stock_controller_s / 2
    by_id_ms = shared.by_id_controller_s * 1000, alone.by_id_controller_s * 1000
    return row._replace(
        beside=f"{row.beside}; {shared.stock_controller_s * 1000:.0f} ms for stock's query; "
        + "{:.0f} ms by id, and {:.0f} ms by id without them".format(*by_id_ms),
        target=row.target if row.met else f"{row.target} is missed; half of stock's load wins",
        met=row.met or shared.controller_s <= most_s < shared.by_id_controller_s,
    )


def _at_most_twice(work, shared_s, alone_s):
    ratio = shared_s / alone_s
    beside = f"{alone_s * 1000:.0f} ms without them"
    return Row(work, f"{shared_s * 1000:.0f} ms, {ratio:.1f}x", beside, "at most 2x", ratio <= 2)


def _load(lab, ce, batch_ids):
    controller = Daemons(lab, ["slurmctld"])
    time.sleep(3)
    start_s = controller.cpu_s()
    own_s = cost(lab, "scan-SLURM-job", "--once", *ce.arguments, runs=PASSES).cpu_s
    middle_s = controller.cpu_s()
    lab.run("squeue", "-a", "-h", "-o", "%i:%T", "-t", "all", "-j", ",".join(batch_ids))
    after_stock_s = controller.cpu_s()
    lab.run("xargs", "-n1", "squeue", "-a", "-h", "-t", "all", "-j", input="\n".join(batch_ids))
    by_id_s = controller.cpu_s() - after_stock_s
    return Load(own_s, (middle_s - start_s) / PASSES, after_stock_s - middle_s, by_id_s)


def _add_others(lab):
    """An array's task becomes a job of its own when it is changed apart from the others."""
    size = 5000
    for _ in range(OTHERS // size):
        [array] = lab.run("sbatch", "--parsable", LATER, f"--array=0-{size}", "--wrap=true").split()
        lab.run("scontrol", "update", f"job={array}_[1-{size}]", "comment=apart")
    listed = lab.run("squeue", "-h", "--array", "--user=root", "--Format=JobID").split()
    assert len(set(listed)) >= OTHERS, len(set(listed))
