"""`glidein compare`, `glidein analyze`, `glidein log` and `condor stats`, on large inputs."""

import base64
import gzip
import json
import random
from pathlib import Path

from benchmarks.measure import Row, cost
from tests.live.ads import FIRST, OLDER_DAEMONS, POOL, SECOND, advertise, entry, submit
from tests.live.lab import Lab

SLOTS, ENTRIES, PILOTS, RUNS = 100_000, 2_000, 5_000, 3
PILOT_SUMMARY = Path(__file__).parents[1] / "tests/data/glidein/failed.out"
STATS = ["arcscan", "condor", "stats", "--pool", FIRST]
SUMMARY = ["arcscan", "glidein", "log", "--summary", "/srv/pilots"]
MATCH = (
    '(job.get("DESIRED_Sites", "") == "" or glidein["attrs"]["GLIDEIN_Site"] in '
    'job["DESIRED_Sites"].split(",")) and (glidein["attrs"]["GLIDEIN_Site"] not in '
    'job.get("UNDESIRED_Sites", "").split(",")) and (int(glidein["attrs"]["GLIDEIN_MaxMemMBs"] '
    'or 0) == 0 or job.get("RequestMemory", 1) <= int(glidein["attrs"]["GLIDEIN_MaxMemMBs"])) '
    'and (getGlideinCpusNum(glidein) >= int(job.get("RequestCpus", 1)))'
)
LOOP = (
    'any(site.strip() == glidein["attrs"]["GLIDEIN_Site"] '
    'for site in job["DESIRED_Sites"].split(","))'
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
        sites = ",".join(f"Site{n}" for n in range(100))
        job = submit(
            lab, f'requirements = false\nrequest_memory = 3000\n+DESIRED_Sites = "{sites}"'
        )
        analyze = ["arcscan", "glidein", "analyze", "-e", "entry", "--all", job]
        growing = {
            f"`glidein compare`, {SLOTS:,} slots": ["arcscan", "glidein", "compare", FIRST, SECOND],
            f"`condor stats --json`, {SLOTS:,} slots": [*STATS, "startds/*/Memory", "--json"],
            f"`glidein analyze`, {ENTRIES:,} entries": analyze,
            f"`glidein log --summary`, {PILOTS:,} pilots": SUMMARY,
        }
        _fill(lab, range(1))
        small = _in_turn(lab, *growing.values())
        _fill(lab, range(1, 10))
        for work, before, after in zip(growing, small, _in_turn(lab, *growing.values())):
            ours, beside = f"{after:.2f} s, {after / before:.1f}x", f"{before:.2f} s for a tenth"
            yield Row(work, ours, beside, "at most 10x", after <= 10 * before)
        yield from _compare(lab)
        yield _stats(lab)
        yield _stats_of_some_slots(lab)
        yield _analyze(lab, analyze, job)
        yield _summary(lab)
        yield _log(lab)


def _fill(lab, tenths):
    """Add these tenths of every input."""

    def part(total):
        return range(tenths.start * total // 10, tenths.stop * total // 10)

    # One slot to a glidein is the hardest case. Each collector lacks 1,000 of the other's.
    for pool, first in (FIRST, 0), (SECOND, 1000):
        advertise(lab, pool, "Machine", [_slot(first + n) for n in part(SLOTS)])
    advertise(lab, POOL, "glideresource", list(map(_entry, part(ENTRIES))))
    output = "a line of what a pilot prints\n" * 1000 + PILOT_SUMMARY.read_text()
    for n in part(PILOTS):
        path = lab.outside(f"/srv/pilots/entry_e{n % 40}/job.{n}.0.out")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"glidein_entry = 'e{n % 40}'\n{output}")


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
    command = [*STATS, "startds/*/Memory"]
    assert lab.run(*command).count("/Memory/value") == SLOTS
    ours, stock = _in_turn(lab, command, ["condor_status", "-pool", FIRST, "-af", "Name", "Memory"])
    work = f"`condor stats`, one attribute of {SLOTS:,} slots"
    beside = f"{stock:.2f} s for `condor_status -af`"
    return Row(work, f"{ours:.2f} s", beside, "no slower", ours <= stock)


def _stats_of_some_slots(lab):
    command = [*STATS, "startds/*@wn7.lab.test/*"]
    assert lab.run(*command).count("/Memory/value") == 20
    chosen = ["-const", 'regexp("@wn7[.]lab[.]test$", Name)']
    ours, stock = _in_turn(lab, command, ["condor_status", "-pool", FIRST, "-long", *chosen])
    work = f"`condor stats`, all attributes of one host among {SLOTS:,} slots"
    beside = f"{stock:.2f} s for `condor_status -long -const`"
    return Row(work, f"{ours:.2f} s", beside, "under 0.3 s more", ours - stock < 0.3)


def _entry(n):
    """One site in five has a group whose match expression is a loop over the job's sites."""
    has_loop = n // 10 % 5 == 0
    # A real glideresource ad has about this many attributes.
    others = {f"GlideFactoryMonitorFigure{each}": each for each in range(130)}
    expressions = {
        "match": LOOP if has_loop else MATCH,
        "job": "(JobUniverse == 5) && (GLIDEIN_Is_Monitor =!= true)",
        "factory": '(true) && stringListMember("VO", GLIDEIN_Supported_VOs)',
        "start": "(TARGET.RequestMemory <= int(GLIDEIN_MaxMemMBs)) && (true)",
    }
    return (
        entry(f"e{n}", f"group{n % 4}", **expressions, **others)
        | {"GLIDEIN_Site": f"Site{n // 10}", "GLIDEIN_Supported_VOs": "OTHER,VO"}
        | {"GLIDEIN_MaxMemMBs": str(2000 * (1 + n % 4)), "GLIDEIN_CPUS": "8"}
    )


def _summary(lab):
    assert json.loads(lab.run(*SUMMARY, "--json"))["failed"] == PILOTS
    ours, grep = _in_turn(lab, SUMMARY, ["grep", "-r", "TestID", "/srv/pilots"])
    work = f"`glidein log --summary`, {PILOTS:,} pilots of 30 kB"
    return Row(work, f"{ours:.2f} s", f"{grep:.2f} s for `grep -r`", "under 1 s", ours < 1)


def _analyze(lab, command, job):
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
