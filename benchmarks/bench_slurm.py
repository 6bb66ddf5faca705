"""One pass over a real Slurm, beside ARC's scanner on the same jobs."""

import shutil

from benchmarks.measure import cost, cpu_row, without_sleep
from tests.live.lab import JOB_UID, JOB_USER, Lab
from tests.site import Site
from tests.waiting import wait_for

TRACKED, ENDED = 2000, 50
DIAG = "nodename=node01\nWallTime=1.0s\nKernelTime=0.0s\nUserTime=0.0s\nexitcode=0\n"


def rows():
    with Lab("slurm-bench", "slurm", "none") as lab:
        ended = _submit(lab, ENDED)
        wait_for(lambda: _recorded(lab, ended), 120, "the jobs to be in the database", every=1)
        waiting = _submit(lab, TRACKED - ENDED, "--begin=now+1day")
        jobs = {}

        def restore():
            shutil.rmtree(lab.state / "site", ignore_errors=True)
            site = Site(lab.state / "site", "SLURM", owner=JOB_UID, seen_as="/srv/site")
            for batch_id in ended + waiting:
                diag = DIAG if batch_id in ended else ""
                jobs[batch_id] = site.add(f"benchjob{batch_id:0>6}", batch_id, diag=diag)

        def check():
            codes = {batch_id: job.result.strip() for batch_id, job in jobs.items() if job.result}
            assert codes == dict.fromkeys(ended, "0"), codes

        # ARC's scanner reads only the runtime form of the configuration, so both get that.
        restore()
        runtime = "/srv/runtime.cfg"
        lab.run("/usr/lib/arc/arcconfig-parser", "-c/srv/site/arc.conf", "--save", "-r", runtime)
        arguments = "--config", runtime, "/srv/site/control"
        ours = cost(
            lab, "scan-SLURM-job", "--once", *arguments, runs=5, before=restore, after=check
        )
        stock_command = *without_sleep(lab), "/usr/share/arc/scan-SLURM-job.stock", *arguments
        stock = cost(lab, *stock_command, before=restore, after=check)
        yield cpu_row(f"Slurm: a pass, {TRACKED:,} tracked and {ENDED} ended", ours, stock, 100)


def _submit(lab, count, options=""):
    loop = f"for _ in $(seq {count}); do sbatch --parsable -o /dev/null {options} --wrap true; done"
    return lab.run("sh", "-ec", loop, user=JOB_USER, timeout=600).split()


def _recorded(lab, batch_ids):
    states = lab.run("sacct", "-nP", "-oState,Timelimit", "-j", ",".join(batch_ids)).split()
    return states == ["COMPLETED|UNLIMITED", "COMPLETED|"] * len(batch_ids)
