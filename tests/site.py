"""A control directory and a session root, laid out as A-REX lays them out."""

import os
import time
from pathlib import Path


class Site:
    """`seen_as` is the root's path for the scanner, where that differs from ours."""

    def __init__(self, root, lrms="fork", layout=6, owner=None, seen_as=None):
        self.root, self.lrms, self.layout, self.owner = Path(root), lrms, layout, owner
        self.seen_as = Path(seen_as or root)
        self.control, self.sessions = self.root / "control", self.root / "session"
        self.config = self.root / "arc.conf"
        (self.control / "processing").mkdir(parents=True, exist_ok=True)
        self.sessions.mkdir(exist_ok=True)
        if not self.config.exists():
            self.config.write_text(
                f"[lrms]\nlrms = {lrms}\n[arex]\ncontroldir = {self.seen_as}/control\n"
            )

    def add(self, grid_id, local_id, *, state="INLRMS", diag="", grami="", accepted_at=None):
        job = SiteJob(self, grid_id)
        session = self.seen_as / "session" / grid_id
        accepted = time.strftime("%Y%m%d%H%M%SZ", time.gmtime(accepted_at))
        job.path("local").parent.mkdir(parents=True, exist_ok=True)
        job.session.mkdir(0o700, exist_ok=True)
        self.give(job.session)
        job.write(job.diag, diag)
        job.write(job.comment, "")
        job.write(job.path("errors"), "submitted\n")
        job.write(
            job.path("grami"),
            f"joboption_directory='{session}'\njoboption_count=1\n"
            f"joboption_jobid={local_id}\n{grami}",
        )
        job.write(
            job.path("local"),
            f"globalid={grid_id}\nheadnode=https://ce.example.org:443/arex\n"
            f"headhost=ce.example.org\nglobalurl=https://ce.example.org:443/arex/{grid_id}\n"
            f"interface=org.nordugrid.arcrest\nlrms={self.lrms}\nqueue=grid\nlocalid={local_id}\n"
            f"args=payload.sh --events 1000\nargscode=0\nsubject=/O=Lab/CN=pilot\n"
            f"starttime={accepted}\nlifetime=604800\nrerun=0\ndownloads=0\nuploads=0\n"
            f"clientname=127.0.0.1:40000\nsessiondir={session}\ndiskspace=0\nfreestagein=no\n"
            "transfershare=_default\npriority=50\ndryrun=no\n",
        )
        job.set_state(state)
        return job

    def give(self, path):
        if self.owner is not None:
            os.lchown(path, self.owner, self.owner)


class SiteJob:
    def __init__(self, site, grid_id):
        self.site, self.id = site, grid_id
        self.session = site.sessions / grid_id
        self.diag, self.comment = Path(f"{self.session}.diag"), Path(f"{self.session}.comment")
        prefix = "job." if site.layout == 6 else ""
        self.status = site.control / "processing" / f"{prefix}{grid_id}.status"

    def path(self, kind):
        name = self.id
        if self.site.layout == 6:
            return self.site.control / f"job.{name}.{kind}"
        return self.site.control / "jobs" / name[:3] / name[3:6] / name[6:9] / name[9:] / kind

    def write(self, path, content):
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        self.site.give(path)

    def set_state(self, state):
        draft = self.site.control / f"{self.id}.draft"
        self.write(draft, state)
        draft.rename(self.status)

    @property
    def result(self):
        """The line in lrms_done, or None."""
        path = self.path("lrms_done")
        return path.read_text().rstrip("\n") if path.exists() else None

    @property
    def errors(self):
        return self.path("errors").read_text()

    @property
    def usage(self):
        """The diag as A-REX's accounting reads it: any case, and the last value of a key."""
        pairs = (line.partition("=") for line in self.diag.read_text(errors="replace").split("\n"))
        return {key.lower(): value for key, equals, value in pairs if equals}
