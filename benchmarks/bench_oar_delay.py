"""How soon a real OAR's endings get their results, through its database."""

import statistics
import time

from benchmarks.measure import Row
from tests.live.lab import JOB_UID, JOB_USER, Lab
from tests.live.oar import Cluster, settings_file
from tests.live.processes import resident
from tests.site import Site
from tests.waiting import wait_for

JOBS, APART_S = 9, 1.3


def rows():
    with Lab("oar-delay-bench", "oar", "none", OAR_CORES="6") as lab:
        site = Site(lab.state / "site", "oar", owner=JOB_UID, seen_as="/srv/site")
        home, oar, jobs = lab.state / JOB_USER, Cluster(lab), {}
        files = "--config", "/srv/site/arc.conf", "--settings", settings_file(lab, "postgresql")
        with resident(lab, "scan-oar-job", *files, log=site.root / "log"):
            for n in range(JOBS):
                wait = f"until [ -e go ]; do sleep 0.2; done; sleep {n * APART_S}"
                job = oar.submit(f"touch started{n}; {wait}; touch end{n}")
                jobs[n] = site.add(job.grid_id, job.batch_id, diag="exitcode=0\n")
            wait_for(lambda: len(list(home.glob("started*"))) == JOBS, 180, "the jobs", every=0.5)
            time.sleep(2)
            (home / "go").touch()
            wait_for(lambda: all(job.result == "0" for job in jobs.values()), 180, every=0.5)
        delays = [
            job.path("lrms_done").stat().st_mtime - (home / f"end{n}").stat().st_mtime
            for n, job in jobs.items()
        ]
    median_s = statistics.median(delays)
    work = "OAR, through postgresql: from a job's last command to its result"
    shown = f"median {median_s:.1f} s, worst of {JOBS} {max(delays):.1f} s"
    yield Row(work, shown, "ARC has no scanner for OAR", "median 2 s", median_s <= 2)
