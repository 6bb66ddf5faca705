"""Jobs put straight into a lab's HTCondor, with the files that A-REX would have made for them."""

import random
import re
import string
from pathlib import Path

from tests.live.lab import JOB_UID, JOB_USER
from tests.site import Site
from tests.waiting import wait_for

_JOBS_IN_A_SUBMIT = 1000
IDLE = "requirements = false"


class CondorJobs:
    """They are tracked in /srv/NAME/control, which no A-REX looks at."""

    def __init__(self, lab, name="site", layout=6):
        self.lab, self.root = lab, f"/srv/{name}"
        self.site = Site(lab.outside(self.root), "condor", layout, JOB_UID, self.root)
        self.site.config.write_text(
            "[common]\nhostname = ce.lab.test\n[mapping]\n[lrms]\nlrms = condor\n"
            "condor_bin_path = /srv/bin\ncondor_config = /srv/condor/config\n"
            f"[arex]\ncontroldir = {self.root}/control\nsessiondir = {self.root}/session\n"
            "[queue:grid]\n[infosys]\n[infosys/cluster]\n"
        )
        self.scanner = ["scan-condor-job", "--config", f"{self.root}/arc.conf"]
        self._random = random.Random(name)

    def submit(self, scripts, more="", state="INLRMS"):
        """One cluster for each shell script. Returns SiteJobs, which also have `.cluster`."""
        jobs = []
        # HTCondor 25 takes only one queue statement, and so one cluster, at a time.
        size = 1 if self.lab.is_latest else _JOBS_IN_A_SUBMIT
        for start in range(0, len(scripts), size):
            batch = scripts[start : start + size]
            ids = [self.new_id() for _ in batch]
            reply = self.lab.run(
                "condor_submit", "-terse", "-", **self.submission(ids, batch, more)
            )
            clusters = re.findall(r"^(\d+)\.0 - \1\.0$", reply, re.M)
            assert len(clusters) == len(ids), reply[:300]
            jobs += [self.track(*pair, state) for pair in zip(ids, clusters)]
        return jobs

    def new_id(self):
        if self.site.layout == 6:
            return "".join(self._random.choices(string.ascii_letters + string.digits, k=54))
        return "".join(self._random.choices("0123456789abcdef", k=12))

    def submission(self, ids, scripts, more):
        """Makes the session directories, and returns the keywords for running condor_submit."""
        lines = ["transfer_executable = false", "should_transfer_files = NO", "request_memory = 20"]
        lines += ['+NordugridQueue = "grid"', "+JobTimeLimit = 86400", more]
        for number, (grid_id, script) in enumerate(zip(ids, scripts)):
            session = self.site.sessions / grid_id
            session.mkdir(0o700)
            self.site.give(session)
            inside = f"{self.root}/session/{grid_id}"
            # As ARC's wrapper does. The scanner would wait a while for this line.
            wrapped = re.sub(r"^exit (\d+)$", rf"echo exitcode=\1 >>{inside}.diag; exit \1", script)
            # Only a change of executable makes condor_submit open a new cluster.
            lines += [f"executable = {('/bin/sh', '/usr/bin/sh')[number % 2]}"]
            lines += [f"arguments = \"-c '{wrapped}'\"", f"initialdir = {inside}"]
            lines += [f"log = {inside}/log", "queue"]
        return {"user": JOB_USER, "input": "\n".join([*lines, ""]), "timeout": 600}

    def track(self, grid_id, cluster, state="INLRMS"):
        grami = (
            "joboption_walltime=86400\njoboption_cputime=86400\njoboption_memory=2000\n"
            f"condor_log={self.root}/session/{grid_id}/log\n"
        )
        job = self.site.add(grid_id, f"{cluster}.ce.lab.test", state=state, grami=grami)
        job.cluster = cluster
        return job

    def queue(self):
        """JobStatus by cluster."""
        listing = self.lab.run("condor_q", "-allusers", "-af", "ClusterId", "JobStatus")
        return dict(line.split() for line in listing.splitlines())

    def wait_until_gone(self, jobs, seconds=120):
        clusters = {job.cluster for job in jobs}
        wait_for(lambda: not clusters & self.queue().keys(), seconds, "jobs to leave", every=0.5)

    def wait_for_status(self, job, status):
        wait_for(lambda: self.queue().get(job.cluster) == str(status), 120, f"status {status}", 0.3)

    def scan(self, *flags):
        return self.lab.attempt(*self.scanner, "--once", *flags)

    @property
    def history(self) -> Path:
        return self.lab.outside("/srv/condor/spool/history")
