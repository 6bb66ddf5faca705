"""A-REX's accounting database against each batch system's own tool, field by field."""

import calendar
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple, Optional

import pytest

from tests.live import own_tools
from tests.live.lab import JOB_USER, Lab
from tests.live.own_tools import Figures
from tests.waiting import wait_for

TOOLS = {
    "condor": own_tools.condor_history,
    "slurm": own_tools.sacct,
    "sge": own_tools.qacct,
    "oar": own_tools.oarstat,
    "fork": None,  # it keeps no records, so the payload's own measurements stand in
}
# It uses 60 MB and 2 s of CPU, and leaves what it measured where A-REX does not clean up.
PAYLOAD = f"""exec python3 - <<'END'
import json, os, resource, time
started_at, ballast = time.time(), b"x" * (60 << 20)
while time.process_time() < 2:
    sum(range(100_000))
time.sleep(1)
measured = dict(started_at=started_at, ended_at=time.time(), cpu_s=time.process_time())
measured["resident_kb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
with open("/srv/{JOB_USER}/%s.json", "w") as file:
    json.dump(measured, file)
%s
END"""
MEDDLE = r"""
with open(os.getcwd() + ".diag", "a") as file:
    file.write("# arcscan: begin\nnodename=other\nProcessors=64\nLRMSStartTime=20010101000000Z\n")
"""
HANG = "time.sleep(600)"
# The wrapper then writes Tokyo's time and calls it UTC.
FAR_EAST = '(environment=("TZ" "JST-9"))'
CODES = {"success": 0, "failure": 3, "meddler": 0, "cancelled": -1, "over a limit": 271}
# ARC enforces no wall time on fork jobs.
CASES = [
    (system, name) for system in TOOLS for name in CODES if (system, CODES[name]) != ("fork", 271)
]


class Seen(NamedTuple):
    result: str
    row: sqlite3.Row
    events: dict
    own: dict  # what the payload measured
    shown: Optional[Figures]


@pytest.fixture(scope="module")
def runs(request):
    """By system, a future of what was seen of each job. Two labs run at a time."""
    tests = [item for item in request.session.items if item.module is request.module]
    systems = dict.fromkeys(item.callspec.params["system"] for item in tests)
    with ThreadPoolExecutor(2) as pool:
        yield {system: pool.submit(run_jobs, system) for system in systems}


def run_jobs(system):
    wide = "(count=4)(countpernode=2)" if system in ("slurm", "oar") else "(count=2)"
    # Slurm's shortest wall time is a minute, so there it is memory that runs out.
    limit = "(memory=40)" if system == "slurm" else '(walltime="15 seconds")'
    endings = {
        "over a limit": (HANG, limit),
        "cancelled": (HANG, ""),
        "success": ("", FAR_EAST),
        "failure": ("raise SystemExit(3)", wide),
        "meddler": (MEDDLE, ""),
    }
    arc, tool, seen = "7" if system == "condor" else "6", TOOLS[system], {}
    with Lab(f"accounting-{system}", system, arc, LRMS_EXTRA="slurm_wakeupperiod = 2") as lab:
        jobs = {
            name: lab.arcsub(PAYLOAD % (name, end), more)
            for name, (end, more) in endings.items()
            if (system, name) in CASES
        }
        wait_for(lambda: measured(lab, "cancelled"), 120, "the payload to do its work", every=0.2)
        jobs["cancelled"].cancel()
        for name, job in jobs.items():
            result = job.result()
            row, events = accounted(lab, job)
            shown = tool and tool(lab, job.batch_id())
            seen[name] = Seen(result, row, events, measured(lab, name), shown)
    return seen


def measured(lab, name):
    path = lab.outside(f"/srv/{JOB_USER}/{name}.json")
    return json.loads((path.exists() and path.read_text()) or "{}")


def accounted(lab, job):
    """Its row, and the instants of its events by name."""
    (path,) = lab.outside("/srv/control/accounting").glob("accounting*.db")
    query = "SELECT * FROM AAR JOIN Status ON StatusID = ID WHERE JobID = ? AND Name != ?"
    with closing(sqlite3.connect(path, timeout=30)) as database:
        database.row_factory = sqlite3.Row

        def ended():
            return database.execute(query, (job.id, "in-progress")).fetchall()

        def events():
            found = {}
            for event in database.execute("SELECT * FROM JobEvents WHERE RecordID = ?", (number,)):
                shown = time.strptime(event["EventTime"], "%Y-%m-%d %H:%M:%S")
                found.setdefault(event["EventKey"], []).append(calendar.timegm(shown))
            return "FINISHED" in found and found

        (row,) = wait_for(ended, 60, "the accounting record", every=0.2)
        number = row["RecordID"]
        return row, wait_for(events, 60, "the events", every=0.2)


@pytest.mark.parametrize(("system", "name"), CASES)
def test_arex_accounts_what_the_batch_system_shows(runs, system, name):
    seen = runs[system].result()[name]
    row, events, own, shown = seen.row, seen.events, seen.own, seen.shown
    assert int(seen.result.split()[0]) == CODES[name], seen.result
    was_killed = name in ("cancelled", "over a limit")
    cpu_s = row["UsedCPUUserTime"] + row["UsedCPUKernelTime"]
    # HTCondor's end is worked out from its wall time, which it counts on another clock.
    slack_s = 1 if system == "condor" else 0
    if system == "fork" and was_killed:
        # Nobody has measured it, and nothing is made up.
        assert (row["NodeCount"], row["CPUCount"], row["UsedWalltime"], cpu_s) == (1, 1, 0, 0)
        assert not events.keys() & {"LRMSSTART", "LRMSEND"}
        return
    if system == "fork":
        cores, wall_s = 2 if name == "failure" else 1, own["ended_at"] - own["started_at"]
        shown, slack_s = Figures(1, cores, wall_s, **own), 4  # the wrapper is around the payload

    assert (row["NodeCount"], row["CPUCount"]) == (shown.nodes, shown.cores)
    if system == "oar" and not was_killed:
        # OAR notes an end late, so the wrapper's wall time is the one to account.
        assert own["ended_at"] - own["started_at"] - 1 <= row["UsedWalltime"] <= shown.wall_s
    else:
        assert row["UsedWalltime"] == pytest.approx(shown.wall_s, abs=slack_s)
    assert events["LRMSSTART"] == [pytest.approx(shown.started_at, abs=slack_s)]
    assert events["LRMSEND"] == [pytest.approx(shown.ended_at, abs=slack_s)]
    # The larger of the batch system's figure and the wrapper's, which a killed job does not have.
    least = {} if was_killed else own
    if system == "oar" and was_killed and own:
        least = {"cpu_s": 1, "resident_kb": 60 << 10}  # sampled while it ran
    least_cpu_s = max(shown.cpu_s, least.get("cpu_s", 0))
    assert least_cpu_s - 0.1 <= cpu_s <= max(shown.cpu_s, own.get("cpu_s", 2)) + 2
    least_kb = max(shown.resident_kb, least.get("resident_kb", 0))
    most_kb = max(shown.resident_kb, own.get("resident_kb", 75_000)) + 20_000
    assert 0.99 * least_kb <= row["UsedMemory"] <= most_kb
