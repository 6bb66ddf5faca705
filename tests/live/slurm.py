"""A lab's Slurm, and a scanner over it with no A-REX."""

import time
from contextlib import contextmanager

from backends.base import Job
from tests.contract import System
from tests.live.lab import JOB_UID, JOB_USER
from tests.site import Site
from tests.waiting import wait_for


class Slurm(System):
    def __init__(self, lab, backend):
        self.lab, self.backend = lab, backend

    def submit(self, script, *options):
        accepted_at = int(time.time())
        sbatch = ["sbatch", "--parsable", "--no-requeue", *options]
        batch_id = self.lab.run(*sbatch, user=JOB_USER, input=f"#!/bin/sh\n{script}\n").strip()
        return Job(f"slurmjob{batch_id:0>4}", batch_id, JOB_UID, JOB_UID, "/srv", accepted_at)

    def start(self, script, *options):
        job = self.submit(script, *options)
        wait_for(lambda: self.state(job) == "RUNNING", 60, every=0.2)
        return job

    def state(self, job):
        return self.lab.run("squeue", "-h", "-tall", "-o%T", "-j", job.batch_id).strip()

    def cancel(self, job):
        self.lab.run("scancel", job.batch_id, user=JOB_USER)

    @contextmanager
    def outage(self, daemon="master"):
        self.lab.call(f"{daemon}_stop")
        try:
            yield
        finally:
            self.lab.call(f"{daemon}_start")


class Scanner:
    """Single passes over a control directory of its own."""

    def __init__(self, lab, name, owner=JOB_UID):
        self.lab = lab
        self.site = Site(lab.state / name, "slurm", owner=owner, seen_as=f"/srv/{name}")
        config = self.site.config.read_text().replace("[arex]", "slurm_query_retries = 0\n[arex]")
        self.site.config.write_text(config)

    def track(self, job, **files):
        return self.site.add(job.grid_id, job.batch_id, **files)

    def once(self, *flags, env=(), user=None):
        config = self.site.seen_as / "arc.conf"
        scan = "scan-SLURM-job", "--config", config, "--once", *flags
        return self.lab.attempt("env", *env, *scan, user=user)

    def result(self, tracked):
        def written():
            done = self.once()
            assert done.returncode == 0, done.stderr
            return tracked.result

        return wait_for(written, 180, f"the result of {tracked.id}", every=1)
