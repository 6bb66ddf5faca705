"""A site's questions, answered on HTCondor under ARC 7 and on Slurm under ARC 6."""

import csv
import io
import sqlite3
import time
from contextlib import closing

import pytest

from tests.live.commands import ask, on_a_terminal
from tests.live.lab import JOB_USER, Lab
from tests.waiting import wait_for

MISSING = "https://ce.lab.test:443/nowhere"
STAGING = "[arex/data-staging]\nmaxtransfertries = 1"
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


@pytest.fixture(scope="module", params=LABS)
def system(request):
    return request.param


@pytest.fixture(scope="module")
def lab(system):
    with Lab(f"questions-{system}", system, **LABS[system]) as lab:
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
