"""Wrote version-1.sqlite, and version-1.json with what the same code read back from it.

Run it from a checkout of commit 7c3e916: `PYTHONPATH=. python record.py OUTPUT_DIRECTORY`.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest
from scanner.insight.store import Run, Store

from backends.base import Cause, Ending, Limit, Limits, Listed, NoRecord, State, Usage
from scanner.site import Site
from tests.scripted import EXITED, ScriptedSite

root, output, now = Path("/tmp/ce"), Path(sys.argv[1]), int(time.time())
root.mkdir()
(root / "arcscan.conf").write_text(f"state_dir = {root}/state\naccounting_wait = 0\n")
os.environ["ARCSCAN_CONFIG"] = str(root / "arcscan.conf")
used = Usage(600, 2000, 40.5, 900_000, 1_500_000, now - 700, now - 100, 4, ("wn1", "wn2"))
endings = [
    EXITED._replace(usage=used),
    EXITED._replace(usage=used._replace(hosts=("wn3",)), exit_code=3),
    Ending(Cause.OVER_LIMIT, limit=Limit.WALL, limits=Limits(590, 2400, 10**6, 2e6), usage=used),
    Ending(Cause.CANCELLED, "Job was removed", hold_reason="no space in /pool: 'déjà vu'"),
    Ending(Cause.SIGNALLED, signal=9, usage=used),
    NoRecord.NEVER,
]
read = {}
for name, count in (("first", len(endings)), ("second", 1)):
    ce = ScriptedSite(root / name, pytest.MonkeyPatch())
    for number, ending in enumerate(endings[:count], 1):
        ce.ended(f"{name}{number:07}", str(number), ending)
    ce.add("stillrunning", "99")
    ce.listed["99"] = Listed(State.RUNNING)
    ce.scan()
    ce.queue_is_down = name == "second"
    ce.scan()
    store = Store(Site(str(ce.config)))
    gauges = json.dumps([["arcscan_nodes", "Hosts by health", [[{"health": "ok"}, 3]]]])
    store.put_run(Run("nodes", now, 0.25, 0, gauges), ["nodes"])
    read[str(ce.control)] = {
        "results": [row._asdict() for row in store.newest(100)],
        "counts": store.counts(),
        "last_pass": store.last_pass()._asdict(),
        "runs": [run._asdict() for run in store.runs()],
    }
shutil.copyfile(store.path, output / "version-1.sqlite")
(output / "version-1.json").write_text(json.dumps(read, indent=1) + "\n")
shutil.rmtree(root)
