"""Drives rigs/lab.sh: a real batch system, with or without a real A-REX."""

import os
import re
import subprocess
import time
import zlib
from contextlib import contextmanager
from pathlib import Path

from tests.waiting import wait_for

RIGS = Path(__file__).with_name("rigs")
LAB_HOME = Path(os.environ.get("LAB", "/var/tmp/arcscan-lab"))
SUITE = os.environ.get("SUITE", "trixie")
LATEST_SYSTEMS = ("collectors", "condor", "fork", "oar", "slurm")  # the others stay on the host
JOB_USER, JOB_UID = "grid01", 7001
URL = "https://ce.lab.test:443/arex"


class Lab:
    """Use it in a `with`. The keywords are the variables that lab.sh and the system read."""

    def __init__(self, name, system="condor", arc="6", **variables):
        self.is_latest = SUITE == "unstable" and system in LATEST_SYSTEMS
        if self.is_latest:  # whichever ARC the test asks for
            arc, variables["IN_TREE"] = arc if arc == "none" else "7", "yes"
        self.arc = arc
        self.state = LAB_HOME / f"state-{name}"  # /srv inside
        self._env = {**os.environ, "NAME": name, "SYSTEM": system, "ARC": arc, **variables}

    def __enter__(self):
        self._rig("up", timeout=240)
        return self

    def __exit__(self, *_):
        self._rig("down")

    def run(self, *argv, user=None, **options):
        """What a command printed inside the lab. It must succeed."""
        return self._rig(*_as(user), *argv, **options).stdout

    def attempt(self, *argv, user=None, **options):
        """The CompletedProcess of a command that may fail."""
        return self._rig(*_as(user), *argv, check=False, **options)

    def popen(self, *argv, user=None, **options):
        return subprocess.Popen([RIGS / "lab.sh", *_as(user), *argv], env=self._env, **options)

    def call(self, *function):
        self._rig("call", *function)

    @contextmanager
    def stopped(self, daemon="master"):
        self.call(f"{daemon}_stop")
        try:
            yield
        finally:
            self.call(f"{daemon}_start")

    @contextmanager
    def frozen(self, daemon="master", *which):
        self.call(f"{daemon}_freeze", *which)
        try:
            yield
        finally:
            self.call(f"{daemon}_thaw", *which)

    def outside(self, path):
        """Our path to a file under the lab's /srv."""
        return self.state / Path(path).relative_to("/srv")

    def arcsub(self, script, more="", queue="grid"):
        """Send a shell script through A-REX. `more` is more xRSL."""
        # ARC's wrapper expands $ in arguments, so the payload travels as a file.
        payload = f"/srv/{JOB_USER}/{zlib.crc32(script.encode()):08x}.sh"
        self.outside(payload).write_text(script + "\n")
        self.outside(payload).chmod(0o644)
        xrsl = (
            f'&(executable="/bin/bash")(arguments="{payload}")'
            f'(stdout="out")(stderr="err")(queue="{queue}"){more}'
        )
        reply = self.run(
            "arcsub", "-C", URL, "-T", "arcrest", "-Q", "NONE", "-e", xrsl, user="alice"
        )
        return GridJob(self, re.search(r"jobid: (\S+)", reply)[1])

    def _rig(self, *words, check=True, timeout=120, **options):
        done = subprocess.run(
            [RIGS / "lab.sh", *map(str, words)],
            env=self._env,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            **options,
        )
        assert not (check and done.returncode), f"{words}: {done.stdout[-2000:]}{done.stderr}"
        return done


class GridJob:
    """A job that went through A-REX."""

    def __init__(self, lab, url):
        self.lab, self.url = lab, url
        self.id = url.rsplit("/", 1)[1]
        self.session = lab.state / "session" / self.id

    def path(self, kind):
        control = self.lab.state / "control"
        if self.lab.arc == "7":
            return control.joinpath("jobs", *re.findall("...", self.id[:9]), self.id[9:], kind)
        return control / f"job.{self.id}.{kind}"

    def read(self, kind):
        path = self.path(kind)
        return path.read_text(errors="replace") if path.exists() else ""

    def batch_id(self):
        def submitted():
            return re.search(r"^localid=(\d+)", self.read("local"), re.M)

        return wait_for(submitted, 120, "the job to be submitted")[1]

    def finish(self, seconds=180):
        """Wait until A-REX is done. Returns the failure that it recorded, or "" for none."""
        finished = self.lab.state / "control/finished"
        wait_for(lambda: any(finished.glob(f"*{self.id}.status")), seconds, "A-REX", every=0.1)
        return self.read("failed").strip()

    def result(self):
        """The line that the scanner wrote, which it also keeps in the errors file."""
        self.finish()
        return re.findall(r"^scan-\w+-job: Result: (.*)", self.read("errors"), re.M)[-1]

    def cancel(self):
        self.lab.run("arckill", "-k", self.url, user="alice")

    def arcstat(self):
        """`arcstat -l` of a finished job, once the information system has caught up."""
        give_up_at = time.monotonic() + 240
        while True:
            shown = self.lab.attempt("arcstat", "-l", self.url, user="alice").stdout
            if re.search(r"State: (Finished|Failed|Killed)", shown) and "End Time" in shown:
                return shown
            assert time.monotonic() < give_up_at, shown
            time.sleep(2)

    def accounting(self):
        # ARC 7.2.0's arcctl crashes unless it is told its database's usual name.
        named = ["--database-file", "accounting_v2.db"] if self.lab.is_latest else []

        def recorded():
            shown = self.lab.attempt("arcctl", "accounting", *named, "job", "info", self.id).stdout
            return "Used WallTime" in shown and shown

        return wait_for(recorded, 60, "the accounting record", every=1)


def _as(user):
    return ["as", user] if user else ["run"]
