"""Jobs that a real A-REX sent to a real HTCondor, as recorded in tests/data/condor."""

import os
import re
from pathlib import Path

from backends.condor import schedd
from scanner.arc.times import parse_time
from scanner.cli.scan import scan
from tests.site import Site

CASES = Path(__file__).parents[2] / "data/condor"


def record(case, **changes):
    """A final ad as it stands in the history file. The last value of an attribute wins."""
    ad = (CASES / case / "condor.history").read_text()
    ad += "".join(f"{name} = {value}\n" for name, value in changes.items())
    cluster = re.findall(r"^ClusterId = (\d+)", ad, re.M)[-1]
    return f'{ad}*** Offset = 0 ClusterId = {cluster} ProcId = 0 Owner = "grid01"\n'


def replay(case, root, monkeypatch, history=True, **changes):
    """Scan the job's files with an empty queue. Returns the SiteJob."""
    source = CASES / case
    local = (source / "inlrms.local").read_text()
    site = Site(root, "condor", layout=int(case[3]))
    job = site.add(re.search("globalid=(.*)", local)[1], "0")
    job.set_state("CANCELING" if "cancel" in case else "INLRMS")
    for kind in "local", "grami":
        text = (source / f"inlrms.{kind}").read_text()
        job.write(job.path(kind), text.replace("/srv/session", str(site.sessions)))
    log = (source / "condor.userlog").read_text()
    ended_at = parse_time(re.sub(r"\D", "", re.findall(r"\) (20\S+ \S+)", log)[-1]))
    diag = job.session / f"{job.id}.diag" if "nosharedfs" in case else job.diag
    for path, name in (diag, "wrapper.diag"), (job.session / "log", "condor.userlog"):
        job.write(path, (source / name).read_bytes() if (source / name).exists() else b"")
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
