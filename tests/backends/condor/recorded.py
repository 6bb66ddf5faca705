"""Jobs that a real A-REX sent to a real HTCondor, as recorded in tests/data/condor."""

import os
import re
from pathlib import Path

from backends.base import Job
from backends.condor import schedd
from backends.condor.backend import CondorBackend
from scanner.arc.times import parse_time
from scanner.cli.scan import scan
from tests.site import Site

CASES = Path(__file__).parents[2] / "data/condor"
NOW = 1_798_909_234


def record(case, **changes):
    """A final ad as it stands in the history file. The last value of an attribute wins."""
    ad = (CASES / case / "condor.history").read_text()
    ad += "".join(f"{name} = {value}\n" for name, value in changes.items())
    cluster = re.findall(r"^ClusterId = (\d+)", ad, re.M)[-1]
    return f'{ad}*** Offset = 0 ClusterId = {cluster} ProcId = 0 Owner = "grid01"\n'


def ad_of(cluster, **changes):
    return record("arc6-exit3", ClusterId=cluster, **{"Iwd": f'"/s/job{cluster}"', **changes})


def job_of(cluster):
    return Job(f"job{cluster}", str(cluster), 0, 0, "/s", NOW - 100)


def backend_with(monkeypatch, **paths):
    answer = schedd.Queue(schedd.Paths(**{name: str(path) for name, path in paths.items()}))
    monkeypatch.setattr(schedd, "read_queue", lambda *_: answer)
    backend = CondorBackend({"condor_config": os.devnull})
    backend.queue([])
    return backend


def replay(case, root, monkeypatch, history=True, log=str, **changes):
    """Scan the job's files with an empty queue. `log` edits its user log. Returns the SiteJob."""
    source = CASES / case
    local = (source / "inlrms.local").read_text()
    site = Site(root, "condor", layout=int(case[3]))
    job = site.add(re.search("globalid=(.*)", local)[1], "0")
    job.set_state("CANCELING" if "cancel" in case else "INLRMS")
    for kind in "local", "grami":
        text = (source / f"inlrms.{kind}").read_text()
        job.write(job.path(kind), text.replace("/srv/session", str(site.sessions)))
    recorded_log = (source / "condor.userlog").read_text()
    ended_at = parse_time(re.sub(r"\D", "", re.findall(r"\) (20\S+ \S+)", recorded_log)[-1]))
    diag = job.session / f"{job.id}.diag" if "nosharedfs" in case else job.diag
    wrappers = (source / "wrapper.diag").read_bytes() if (source / "wrapper.diag").exists() else b""
    for path, content in (diag, wrappers), (job.session / "log", log(recorded_log)):
        job.write(path, content)
        os.utime(path, (ended_at, ended_at))
    paths = schedd.Paths()
    if history:
        paths = schedd.Paths(f"{root}/history")
        Path(paths.history).write_text(record(case, **changes))
        os.utime(paths.history, (ended_at, ended_at))
    monkeypatch.setattr(schedd, "read_queue", lambda *_: schedd.Queue(paths, statuses=b"\0"))
    site.config.write_text(f"[lrms]\ncondor_config={os.devnull}\ndefaultmemory=200\n")
    assert scan("condor", ["--config", str(site.config), "--once", str(site.control)]) == 0
    return job
