"""`glidein compare`, `glidein analyze`, `glidein log` and `condor stats`, on large inputs."""

import base64
import gzip
import json
import random

from benchmarks.measure import Row, cost
from tests.live.ads import FIRST, OLDER_DAEMONS, POOL, SECOND, advertise, entry, submit
from tests.live.lab import Lab

SLOTS, ENTRIES, RUNS = 100_000, 2_000, 5
MATCH = (
    '(job.get("DESIRED_Sites", "") == "" or glidein["attrs"]["GLIDEIN_Site"] in '
    'job["DESIRED_Sites"].split(",")) and (glidein["attrs"]["GLIDEIN_Site"] not in '
    'job.get("UNDESIRED_Sites", "").split(",")) and (int(glidein["attrs"]["GLIDEIN_MaxMemMBs"] '
    'or 0) == 0 or job.get("RequestMemory", 1) <= int(glidein["attrs"]["GLIDEIN_MaxMemMBs"])) '
    'and (getGlideinCpusNum(glidein) >= int(job.get("RequestCpus", 1)))'
)
BARE_QUERIES = """
import sys, htcondor2
htcondor2.Schedd().query("ClusterId == " + sys.argv[1])
htcondor2.Collector().query(htcondor2.AdType.Any, 'MyType == "glideresource"')
"""
# The highest sum of resident memory over a command and its children, sampled every 5 ms.
MEMORY_IN_ALL = """
import contextlib, subprocess, sys, time, psutil
command, peak = psutil.Popen(sys.argv[1:], stdout=subprocess.DEVNULL), 0
while command.poll() is None:
    with contextlib.suppress(psutil.Error):
        peak = max(peak, sum(each.memory_info().rss for each in [command, *command.children()]))
    time.sleep(0.005)
print(peak / 1e6)
sys.exit(command.returncode)
"""


def rows():
    with Lab("bench-collectors", "collectors", arc="none") as lab:
        # One slot to a glidein is the hardest case. Each collector lacks 1,000 of the other's.
        for pool, first in (FIRST, 0), (SECOND, 1000):
            advertise(lab, pool, "Machine", [_slot(n) for n in range(first, first + SLOTS)])
        yield from _compare(lab)
        yield _stats(lab)
        yield _analyze(lab)
        yield _log(lab)


def _slot(number):
    machine = f"wn{number // 20}.lab.test"
    return {
        "Name": f"slot1@glidein_{number}_{number * 7919}@{machine}",
        "Machine": machine,
        "State": "Claimed" if number % 10 else "Unclaimed",
        "Memory": 2000 + number % 4000,
    }


def _in_turn(lab, *commands):
    """Median wall times. The commands alternate, so that other load falls on each alike."""
    times = [[cost(lab, *command).wall_s for command in commands] for _ in range(RUNS)]
    return [sorted(column)[RUNS // 2] for column in zip(*times)]


def _compare(lab):
    command = ["arcscan", "glidein", "compare", FIRST, SECOND]
    assert json.loads(lab.run(*command, "--json"))["both"]["glideins"] == SLOTS - 1000
    twice = " && ".join(f"condor_status -pool {pool} -af Name State" for pool in (FIRST, SECOND))
    ours, stock = _in_turn(lab, command, ["sh", "-c", twice])
    work = f"`glidein compare`, two collectors of {SLOTS:,} slots"
    beside = f"{stock:.2f} s for two `condor_status -af`"
    yield Row(work, f"{ours:.2f} s", beside, "faster", ours < stock)
    peak = float(lab.run("python", "-c", MEMORY_IN_ALL, *command))
    yield Row(f"{work}: all processes", f"{peak:.0f} MB", "", "under 300 MB", peak < 300)


def _stats(lab):
    command = ["arcscan", "condor", "stats", "--pool", FIRST, "startds/*/Memory"]
    assert lab.run(*command).count("/Memory/value") == SLOTS
    ours, stock = _in_turn(lab, command, ["condor_status", "-pool", FIRST, "-af", "Name", "Memory"])
    work = f"`condor stats`, one attribute of {SLOTS:,} slots"
    beside = f"{stock:.2f} s for `condor_status -af`"
    return Row(work, f"{ours:.2f} s", beside, "no slower", ours <= stock)


def _analyze(lab):
    # A real glideresource ad has about this many attributes.
    others = {f"GlideFactoryMonitorFigure{n}": n for n in range(130)}
    expressions = {
        "match": MATCH,
        "job": "(JobUniverse == 5) && (GLIDEIN_Is_Monitor =!= true)",
        "factory": '(true) && stringListMember("VO", GLIDEIN_Supported_VOs)',
        "start": "(TARGET.RequestMemory <= int(GLIDEIN_MaxMemMBs)) && (true)",
    }
    entries = [
        entry(f"e{n}", f"group{n % 4}", **expressions, **others)
        | {"GLIDEIN_Site": f"Site{n // 10}", "GLIDEIN_Supported_VOs": "OTHER,VO"}
        | {"GLIDEIN_MaxMemMBs": str(2000 * (1 + n % 4)), "GLIDEIN_CPUS": "8"}
        for n in range(ENTRIES)
    ]
    advertise(lab, POOL, "glideresource", entries)
    sites = ",".join(f"Site{n}" for n in range(100))
    job = submit(lab, f'requirements = false\nrequest_memory = 3000\n+DESIRED_Sites = "{sites}"')
    command = ["arcscan", "glidein", "analyze", "-e", "entry", "--all", job]
    assert len(json.loads(lab.run(*command, "--json"))["matches"]) == 750
    ours, bare = _in_turn(lab, command, [*OLDER_DAEMONS, "python", "-c", BARE_QUERIES, job])
    return Row(
        f"`glidein analyze`, {ENTRIES:,} entries",
        f"{ours:.2f} s, {ours - bare:.2f} s more",
        f"{bare:.2f} s for its queries alone",
        "under 0.5 s more",
        ours - bare < 0.5,
    )


def _log(lab):
    chance = random.Random(1)
    lines = (f"01/02/27 slot1_{n % 8}: claim {chance.getrandbits(96):x}\n" for n in range(40_000))
    member = gzip.compress("".join(lines).encode())
    costs = []
    for megabytes in 1, 100:
        digits = base64.encodebytes(member * -(-megabytes * 750_000 // len(member)))
        head = b"StartdLog\n======== gzip | uuencode =============\nbegin-base64 644 -\n"
        lab.outside("/srv/pilot.err").write_bytes(head + digits + b"====\n")
        costs.append(cost(lab, "arcscan", "glidein", "log", "/srv/pilot.err"))
    lab.outside("/srv/pilot.err").unlink()
    small, large = costs
    return Row(
        "`glidein log`, a 100 MB file",
        f"{large.peak_mb:.0f} MB, {large.wall_s:.2f} s",
        f"{small.peak_mb:.0f} MB for a 1 MB file",
        "constant memory (within 5 MB)",
        large.peak_mb < small.peak_mb + 5,
    )
