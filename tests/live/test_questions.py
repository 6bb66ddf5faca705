"""A site's questions, answered on HTCondor under ARC 7 and on Slurm under ARC 6."""

import csv
import io
import json
import re
import sqlite3
import time
from contextlib import closing

import pytest

from tests.live import own_tools
from tests.live.commands import ask, on_a_terminal
from tests.live.lab import JOB_USER, Lab
from tests.live.releases import CHECKOUT
from tests.waiting import wait_for

MISSING = "https://ce.lab.test:443/nowhere"
STAGING = "[arex/data-staging]\nmaxtransfertries = 1"
BENCHMARK = "benchmark = HEPSPEC 12.5"
POOL = """
SUBMIT_REQUIREMENT_NAMES = modest
SUBMIT_REQUIREMENT_modest = RequestMemory < 100000
SUBMIT_REQUIREMENT_modest_REASON = "No slot here has that much memory"
"""
# One gives its jobs an FQAN, and the other has their VO from their authgroup.
LABS = {
    "condor": {
        "arc": "7",
        "CONDOR_EXTRA": POOL,
        "AREX_EXTRA": STAGING,
        "JURA_EXTRA": "vomsless_vo = ops\nvomsless_vo = lab atlas",
    },
    "slurm": {
        "arc": "6",
        "LRMS_EXTRA": "slurm_wakeupperiod = 2",
        "AREX_EXTRA": f"forcedefaultvoms = /atlas/Role=pilot\n{STAGING}",
    },
}
REFUSALS = {"condor": "No slot here has that much memory", "slurm": "Memory specification can not"}
# ARC tries a submission for 20 s, so that one goes first.
JOBS = {
    "refused": ("true", '(memory="500000")'),
    "no input": ("true", f'(inputfiles=("in" "{MISSING}/in.root"))'),
    "no output": ("sleep 2; echo 1 >made", f'(outputfiles=("made" "{MISSING}/out.root"))'),
    "busy": ("perl -e 'do { $i++ for 1..1e5 } while (times)[0] < 2'", '(jobname="=1+1")'),
    "quiet": ("sleep 3", ""),
    "exit 3": ("sleep 2; exit 3", '(count="4")'),
    "exit 3 again": ("sleep 2; exit 3", ""),
}
CAUSES = {
    "refused": "submission_refused",
    "no input": "input_staging",
    "no output": "output_staging",
    "busy": "success",
    "quiet": "success",
    "exit 3": "exit_code",
    "exit 3 again": "exit_code",
}

# As ARC's publisher notes a delivery, on a CE that is nine hours ahead of UTC.
PUBLISH = """
import sys, time
from arc.control.AccountingDB import AccountingDB
database = AccountingDB(sys.argv[1])
database.publishing_db_connect("/srv/control/accounting/publishing.db")
database.set_last_published_endtime("arex/jura/apel:egi", database.get_latest_endtime())
"""
SECOND_STARTD = """
echo 127.0.0.1 wn2.lab.test >>/etc/hosts
mkdir -p /srv/wn2/log /srv/wn2/spool /srv/wn2/execute /srv/wn2/lock; chown -R condor: /srv/wn2
cat /srv/condor/config - >/srv/wn2/config <<END
NETWORK_HOSTNAME = wn2.lab.test
LOCAL_DIR = /srv/wn2
LOCK = /srv/wn2/lock
RUN = /srv/wn2/lock
DAEMON_LIST = MASTER STARTD
USE_SHARED_PORT = false
SEC_USE_FAMILY_SESSION = false
STARTER_JOB_ENVIRONMENT = "DISK_IS_BROKEN=yes"
END
CONDOR_CONFIG=/srv/wn2/config condor_master </dev/null >/dev/null 2>&1
"""
FARMS = {
    "condor": {
        "good": "ce.lab.test",
        "bad": "wn2.lab.test",
        "start": SECOND_STARTD,
        "drain": "condor_drain -graceful -reason 'new kernel' {}",
        "resume": "condor_drain -cancel {}",
        "reason": "condor_status -af DrainReason -constraint 'Machine == \"{}\"'",
        "example": "condor_drain",
    },
    "slurm": {
        "good": "node01",
        "bad": "node02",
        "start": "scontrol update NodeName=node02 State=RESUME",
        "drain": "scontrol update NodeName={} State=DRAIN Reason='new kernel'",
        "resume": "scontrol update NodeName={} State=RESUME",
        "reason": "sinfo -h -p grid -o %E -n {}",
        "example": "scontrol",
    },
}
NEEDS_A_GOOD_HOST = 'test -z "$DISK_IS_BROKEN" -a "$SLURMD_NODENAME" != node02'


@pytest.fixture(scope="module", params=LABS)
def system(request):
    return request.param


@pytest.fixture(scope="module")
def lab(system):
    with Lab(f"questions-{system}", system, QUEUE_EXTRA=BENCHMARK, **LABS[system]) as lab:
        yield lab


@pytest.fixture(scope="module")
def jobs(lab):
    """By name, once A-REX is done with them and the store has them all."""
    jobs = {name: lab.arcsub(*description) for name, description in JOBS.items()}
    for job in jobs.values():
        job.finish()

    def all_are_stored():
        causes = {row["grid_id"]: row["cause"] for row in ask(lab, "results")["results"]}
        return all(causes.get(jobs[name].id) == cause for name, cause in CAUSES.items())

    wait_for(all_are_stored, 30, every=0.5)
    return jobs


def stored(lab, job):
    (row,) = [row for row in ask(lab, "results")["results"] if row["grid_id"] == job.id]
    return row


def test_why_a_vos_jobs_failed_in_a_period(lab, jobs):
    since, until = (time.strftime("%H:%MZ", time.gmtime(time.time() + s)) for s in (-3600, 3600))
    question = ["results", "--vo", "atlas", "--since", since, "--until", until, "--by", "cause"]
    groups = {group["cause"]: group for group in ask(lab, *question)["groups"]}
    for cause, group in groups.items():
        ids = [jobs[name].id for name in CAUSES if CAUSES[name] == cause]
        assert (group["jobs"], group["failed"]) == (len(ids), len(ids) * (cause != "success"))
        assert group["example"] in ids
    assert set(groups) == set(CAUSES.values())
    assert groups["exit_code"]["core_hours_lost"] * 3600 >= 2 * 4 + 2 - 0.01
    assert groups["success"]["cpu_s"] >= 2
    assert "the store begins at" in on_a_terminal(lab, "arcscan", *question)
    assert ask(lab, "results", "--vo", "cms")["results"] == []


def test_a_failure_outside_the_batch_system_has_the_refusals_words(system, lab, jobs):
    assert REFUSALS[system] in stored(lab, jobs["refused"])["refusal"]
    assert "in.root" in stored(lab, jobs["no input"])["refusal"]
    no_output = stored(lab, jobs["no output"])
    assert "out.root" in no_output["refusal"]
    assert (no_output["code"], no_output["wall_s"] >= 2) == (0, True)
    counted = lab.run("arcscan", "metrics")
    assert 'arcscan_results_total{cause="submission_refused"} 1.0' in counted


def test_a_job_has_the_vo_and_the_subject_that_arex_accounts(system, lab, jobs):
    (path,) = (lab.state / "control/accounting").glob("accounting*.db")
    query = """SELECT WLCGVOs.Name, Users.Name, Queues.Name FROM AAR, WLCGVOs, Users, Queues
        WHERE JobID = ? AND (VOID, UserID, QueueID) = (WLCGVOs.ID, Users.ID, Queues.ID)"""
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as accounting:
        for job in jobs.values():
            row = stored(lab, job)
            accounted = accounting.execute(query, [job.id]).fetchone()
            assert (row["vo"], row["subject"], row["queue"]) == accounted
            assert row["user"] == JOB_USER
            assert row["fqan"] == ("/atlas/Role=pilot" if system == "slurm" else "")


def test_the_list_as_csv_and_the_hours_as_bars(lab, jobs):
    rows = csv.DictReader(io.StringIO(lab.run("arcscan", "results", "--csv")))
    assert {row["grid_id"]: row["name"] for row in rows}[jobs["busy"].id] == "'=1+1"
    assert "███" in on_a_terminal(lab, "arcscan", "results", "--by", "hour")


def test_only_root_reads_the_results(lab, jobs):
    refused = lab.attempt("arcscan", "results", user=JOB_USER)
    assert refused.returncode == 1 and "cannot read past results" in refused.stderr
    assert refused.stdout == ""


def findings(lab):
    found = ask(lab, "accounting")["findings"]
    ids = {kind: {job["grid_id"] for job in each["examples"]} for kind, each in found.items()}
    return {kind: each for kind, each in ids.items() if each}


def test_the_audit_of_a_clean_run_finds_nothing(system, lab, jobs):
    def audited():
        answer = ask(lab, "accounting", "--since", "1h", "--by", "vo")
        return answer["total"]["arex"]["jobs"] == len(jobs) and answer

    answer = wait_for(audited, 30, "A-REX to have every record", every=0.5)
    assert findings(lab) == {}
    (atlas,) = answer["groups"]
    assert (atlas["vo"], atlas["batch"]["jobs"], atlas["difference"]["jobs"]) == ("atlas", 5, 0)
    assert answer["remarks"]["never_submitted"]["jobs"] == 2
    tool = own_tools.condor_history if system == "condor" else own_tools.sacct
    shown = [tool(lab, jobs[name].batch_id()) for name in jobs.keys() - {"refused", "no input"}]
    core_s, cpu_s = sum(job.wall_s * job.cores for job in shown), sum(job.cpu_s for job in shown)
    assert atlas["batch"]["cpu_hours"] * 3600 == pytest.approx(cpu_s, abs=0.1)
    for side in "arex", "batch":
        assert atlas[side]["core_hours"] * 3600 == pytest.approx(core_s, abs=0.1)
        assert atlas[side]["hs06_hours"] * 3600 == pytest.approx(12.5 * core_s, abs=0.1)


def test_the_audit_knows_when_arex_last_published(lab, jobs):
    (path,) = lab.outside("/srv/control/accounting").glob("accounting*.db")
    assert ask(lab, "accounting")["targets"] == []
    far_east, inside = ("env", "TZ=JST-9"), f"/srv/control/accounting/{path.name}"
    lab.run(*far_east, "/usr/bin/python3", "-c", PUBLISH, inside)
    (target,) = json.loads(lab.run(*far_east, "arcscan", "accounting", "--json"))["targets"]
    assert time.time() - 300 < target["published_until"] <= target["published_at"] <= time.time()


def test_the_audit_finds_the_records_that_were_spoiled(lab, jobs):
    (path,) = lab.outside("/srv/control/accounting").glob("accounting*.db")
    lost, scaled = jobs["quiet"].id, jobs["exit 3"].id
    with closing(sqlite3.connect(path, timeout=30)) as accounting, accounting:
        accounting.execute("DELETE FROM AAR WHERE JobID = ?", [lost])
        accounting.execute("UPDATE AAR SET UsedWalltime = 50 WHERE JobID = ?", [scaled])
    assert findings(lab) == {"missing": {lost}, "differing": {scaled}}
    shown = on_a_terminal(lab, "arcscan", "accounting", "--by", "vo")
    assert "wall 50 s" in shown and "to apel:egi" in shown


def test_a_host_that_eats_jobs_is_named_and_drained_once(system, lab, jobs):
    farm = FARMS[system]
    good, bad = farm["good"], farm["bad"]

    def do(action, host=""):
        return lab.run("sh", "-ec", farm[action].format(host))

    def hosts():
        return {each["host"]: each for each in ask(lab, "nodes")["hosts"]}

    def until(host, key, value):
        wait_for(lambda: hosts().get(host, {}).get(key) == value, 90, f"{key} {value}", every=1)

    def submit(count):
        # Each has a file of its own, since one that is being rewritten would succeed anywhere.
        for _ in range(count):
            lab.arcsub(f"{NEEDS_A_GOOD_HOST} # {time.time()}")

    def log():
        return lab.outside("/srv/log/job.helper.errors").read_text()

    manual = (CHECKOUT / "docs/nodes.md").read_text()
    (example,) = re.findall(rf"^on_black_hole = .*{farm['example']}.*", manual, re.M)
    settings = f"{example}\nmetrics_file = /srv/metrics.prom\n"
    (scanner,) = re.findall(r"has started as process (\d+)", log())
    lab.run("sh", "-c", f"cat >/etc/arcscan.conf; kill -HUP {scanner}", input=settings)

    if system == "slurm":
        do("drain", bad)
    done = hosts()[good]["completed"]
    submit(10)
    until(good, "completed", done + 10)
    do("drain", good)
    do("start")
    submit(6)
    wait_for(lambda: "black hole" in do("reason", bad), 90, "the drain", every=1)

    assert {name: host["health"] for name, host in hosts().items()} == {
        good: "out of service",
        bad: "black hole",
    }
    assert f"{bad} failed 6 of its last 6" in on_a_terminal(lab, "arcscan", "nodes")
    metrics = lab.outside("/srv/metrics.prom")
    wait_for(lambda: "arcscan_black_holes 1" in metrics.read_text(), 30, "the metrics")
    for text in metrics.read_text(), lab.run("arcscan", "metrics"):
        assert re.findall(r'^arcscan_node_swallows_jobs{host="(.*)"} 1', text, re.M) == [bad]

    # An administrator who puts it back is not overruled, though it eats one more job.
    do("resume", bad)
    submit(1)
    until(bad, "failed", 7)
    time.sleep(4)  # two of the scanner's looks
    assert (log().count("on_black_hole"), hosts()[bad]["node"]["usable"]) == (1, True)
