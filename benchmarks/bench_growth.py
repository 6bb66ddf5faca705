"""Every command that reads jobs, on every backend, on an awkward site and on ten times as much.

The other benchmarks are what the code was tuned to. Here the queue is all held, the ids are long,
and the jobs that have gone have no record, an owner each, a long output, and three directories.
"""

import shutil

from benchmarks.measure import Row, cost
from tests.live.condor_jobs import CondorJobs
from tests.live.lab import JOB_UID, JOB_USER, Lab
from tests.live.oar import sql
from tests.site import Site

QUEUED = {"condor": 2700, "sge": 700, "slurm": 700, "oar": 700, "fork": 130}
OUTPUT = "a line of output, of which a pilot has many\n" * 3000
ROOTS = "/srv/one", "/srv/two", "/srv/three"
NEVER_USED_ID = 3_000_000
HELD_OAR_JOBS = f"""
INSERT INTO jobs (state, job_user, command, queue_name, launching_directory, submission_time,
        checkpoint_signal)
    SELECT 'Hold', '{JOB_USER}', 'job.sh', 'default', '/srv', extract(epoch FROM now()), 12
    FROM generate_series(1, %d) RETURNING job_id"""
SUBMIT = {
    "sge": "/usr/lib/gridengine/qsub -terse -b y -h true",
    "slurm": "sbatch --parsable --hold --wrap true",
    "fork": "sleep 3600 >/dev/null 2>&1 & echo $!",
}


def rows():
    for system, count in QUEUED.items():
        with Lab("growth-bench", system, "none") as lab:
            queued = _submit(lab, system, count)
            small = _wall_times(lab, system, queued)
            large = _wall_times(lab, system, queued | _submit(lab, system, 9 * count))
        for name in small:
            yield Row(
                f"{system}: `{name}`, {11 * count:,} jobs; ours at a tenth",
                f"{large[name]:.2f} s",
                f"{small[name]:.2f} s",
                "at most 10x",
                large[name] <= 10 * small[name],
            )


def _submit(lab, system, count):
    """By batch id, the grid id. HTCondor's must be the name of the job's directory."""
    if system == "condor":
        jobs = CondorJobs(lab, f"submitted{count}").submit(["true"] * count, "hold = true")
        return {job.cluster: job.id for job in jobs}
    if system == "oar":
        batch_ids = sql(lab, HELD_OAR_JOBS % count).split()[:count]
    else:
        loop = f"for _ in $(seq {count}); do {SUBMIT[system]}; done"
        batch_ids = lab.run("sh", "-ec", loop, user=JOB_USER, timeout=900).split()
    return {batch_id: f"{batch_id:x>150}" for batch_id in batch_ids}


def _wall_times(lab, system, queued):
    sites = [_empty_site(lab, system, root) for root in ROOTS]
    for batch_id, grid_id in queued.items():
        last = sites[0].add(grid_id, batch_id, accepted_at=1)
    gone = []
    for number in range(len(queued) // 10):
        site = sites[number % len(sites)]
        site.owner = 20_000 + number
        gone.append(site.add(f"{number:y>150}", NEVER_USED_ID + number, diag="exitcode=0\n"))
        gone[-1].write(gone[-1].comment, OUTPUT)

    def restore():
        for job in gone:
            job.path("lrms_done").unlink(missing_ok=True)
            job.write(job.path("errors"), "")

    def check():
        assert {job.result for job in gone} == {"0"} and last.result is None

    def timed(*words, **checks):
        command = "arcscan", *words, "--config", f"{ROOTS[0]}/arc.conf"
        return cost(lab, *command, runs=3, **checks).wall_s

    everywhere = "--accounting-wait", "0", *(f"{root}/control" for root in ROOTS)
    return {
        "scan --dry-run": timed("scan", "--dry-run", *everywhere),
        "scan --once": timed("scan", "--once", *everywhere, before=restore, after=check),
        "explain": timed("explain", list(queued)[-1]),
        **{name: timed(name) for name in ("status", "metrics", "compare")},
        # These two exit with 1 for what they find: the lab has no A-REX.
        **{name: timed(name, statuses=(0, 1)) for name in ("nodes", "doctor")},
    }


def _empty_site(lab, system, root):
    shutil.rmtree(lab.outside(root), ignore_errors=True)
    site = Site(lab.outside(root), system, owner=JOB_UID, seen_as=root)
    labs_own = lab.outside("/srv/arc.conf").read_text()
    site.config.write_text(labs_own.replace("/srv/control", f"{root}/control"))
    return site
