"""Gives work to the OAR of a lab."""

import re
import time
from contextlib import contextmanager

from backends.base import Job
from tests.contract import System
from tests.live.lab import JOB_UID, JOB_USER
from tests.waiting import wait_for

PASSWORD_FILE = "/srv/oar/password"
API = "http://127.0.0.1:6668"
SOURCES = {
    "oarstat": {},
    "postgresql": {"database": "host=127.0.0.1", "password_file": PASSWORD_FILE},
    "rest": {"url": f"{API}/oarapi-basic", "user": JOB_USER, "password_file": PASSWORD_FILE},
}


def options(source, **changes):
    given = {"source": source, **SOURCES[source], **changes}
    return {f"oar_{key}": value for key, value in given.items()}


def settings_file(lab, source):
    path = f"/srv/{source}.conf"
    lines = [f"{key[len('oar_') :]} = {value}\n" for key, value in options(source).items()]
    lab.outside(path).write_text("[oar]\n" + "".join(lines))
    return path


def sql(lab, statements):
    psql = "runuser", "-u", "postgres", "--", "psql", "-qAt", "-v", "ON_ERROR_STOP=1", "oar"
    return lab.run(*psql, input=statements).strip()


class Cluster(System):
    def __init__(self, lab, backend=None):
        self.lab, self.backend = lab, backend

    def submit(self, script, *more, wanted="core=1,walltime=0:10:0"):
        accepted_at = int(time.time())
        said = self.lab.run("oarsub", "-l", wanted, *more, script, user=JOB_USER)
        batch_id = re.search(r"OAR_JOB_ID=(\d+)", said)[1]
        return Job(f"job{batch_id:0>9}", batch_id, JOB_UID, JOB_UID, "/srv/session", accepted_at)

    def cancel(self, job):
        self.lab.run("oardel", job.batch_id, user=JOB_USER)

    @contextmanager
    def outage(self):
        self.lab.call("master_stop")
        try:
            yield
        finally:
            self.lab.call("master_start")

    def state(self, batch_id):
        return sql(self.lab, f"SELECT state FROM jobs WHERE job_id = {batch_id}")

    def await_state(self, batch_id, *states):
        wait_for(lambda: self.state(batch_id) in states, 120, f"{batch_id} {states}", every=0.3)

    def await_idle(self):
        query = "SELECT count(*) FROM jobs WHERE state NOT IN ('Terminated', 'Error')"
        wait_for(lambda: sql(self.lab, query) == "0", 120, "an empty queue", every=0.3)

    def set_node(self, host, state):
        self.lab.run("oarnodesetting", "--no-wait", "-h", host, "-s", state)
        query = f"SELECT DISTINCT state FROM resources WHERE network_address = '{host}'"
        wait_for(lambda: sql(self.lab, query) == state, 120, f"{host} {state}", every=0.3)

    def fail_prologue(self, batch_id):
        """Have the job's launch fail, so that OAR resubmits it and suspects its node."""
        self.lab.outside(f"/srv/oar/home/fail-{batch_id}").touch()

    def successor(self, batch_id):
        query = f"SELECT job_id FROM jobs WHERE resubmit_job_id = {batch_id}"
        return wait_for(lambda: sql(self.lab, query), 120, "a resubmission", every=0.3)
