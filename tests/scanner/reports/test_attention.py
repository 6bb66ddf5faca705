"""What `status`, `doctor` and `metrics` say of jobs that need attention, and of failing VOs."""

import errno
import os
import time

import pytest

from backends.base import Listed, State
from scanner.history.rows import ResultRow
from tests.scripted import Scripted

HOUR, DAY = 3600, 86400


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def attention(ce):
    found = ce.ask("status")["attention"]
    assert all(each["fix"] for each in found)
    return {each["detail"]: [job["grid_id"] for job in each["jobs"]] for each in found}


def gauge(ce, name, status=0):
    return ce.ask("metrics", status=status)[f"arcscan_{name}"][0]["value"]


@pytest.mark.parametrize("ce", [6, 7], indirect=True)
def test_a_result_that_is_not_taken(ce):
    old, _ = ce.ended("job000000001", "1"), ce.ended("job000000002", "2")
    ce.scan()
    assert attention(ce) == {} and gauge(ce, "untaken_results") == 2
    age(old.path("lrms_done"), 200)
    assert attention(ce) == {
        "1 job with a result that A-REX has not taken, for up to 3 min": [old.id]
    }
    assert 200 <= gauge(ce, "oldest_untaken_result_age_seconds") < 260
    old.set_state("FINISHING")  # A-REX keeps the file while it uploads
    assert attention(ce) == {} and gauge(ce, "untaken_results") == 1


def test_blocked_jobs_are_grouped_by_place_and_cause(ce, monkeypatch):
    def full(job, *_):
        raise OSError(errno.ENOSPC, "No space left on device", f"{job.session_dir}.diag")

    monkeypatch.setattr("scanner.arc.session.append_to_diag", full)
    jobs = [ce.ended(f"job00000000{n}", str(n)) for n in (1, 2)]
    assert ce.scan() == 1
    words = f"2 jobs cannot be finished: {ce.sessions}: No space left on device"
    assert attention(ce) == {words: [job.id for job in jobs]}
    checks = ce.ask("doctor", status=1)["checks"]
    assert [(c["result"], c["detail"]) for c in checks if c["name"] == "jobs"] == [
        ("failed", words)
    ]
    labels = {"place": str(ce.sessions), "reason": "No space left on device"}
    assert ce.ask("metrics")["arcscan_blockage_jobs"] == [{"labels": labels, "value": 2}]


def test_a_full_control_directory_is_named_though_the_ledger_cannot_say_so(ce, monkeypatch):
    job = ce.ended("job000000001")
    full = os.statvfs_result((4096, 4096, 1000, 3, 0, 100, 50, 50, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda path: full)
    words = f"1 job cannot be finished: {ce.control}: No space left on device"
    assert attention(ce) == {words: [job.id]}


@pytest.mark.parametrize(
    ("state", "listed", "longest_s", "words"),
    [
        ("SUBMIT", None, HOUR, "SUBMIT for over 1 h"),
        ("PREPARING", None, DAY, "PREPARING for over 1 d"),
        ("PENDING:PREPARING", None, DAY, "PREPARING for over 1 d"),
        ("FINISHING", None, DAY, "FINISHING for over 1 d"),
        ("CANCELING", State.ENDING, HOUR, "CANCELING for over 1 h"),
        ("INLRMS", State.WAITING, 7 * DAY, "INLRMS for over 7 d"),
    ],
)
def test_a_job_that_is_long_in_one_state(ce, state, listed, longest_s, words):
    job = ce.add("job000000001", "1", state=state)
    ce.listed.update({"1": Listed(listed)} if listed else {})
    age(job.status, longest_s - 60)
    assert attention(ce) == {}
    age(job.status, longest_s + 60)
    assert attention(ce) == {f"1 job in A-REX's state {words}": [job.id]}
    assert f"Needs attention\n-  1 job in A-REX's state {words}" in ce.run("status")


def test_all_that_have_waited_too_long_are_found_from_the_first_of_them(ce):
    for number in range(1, 151):
        job = ce.add(f"job{number:09}", str(number))
        ce.listed[str(number)] = Listed(State.WAITING)
        age(job.status, 8 * DAY if number <= 120 else 0)
    ce.listed["150"] = Listed(State.UNKNOWN, "Zz")
    assert list(attention(ce)) == [
        "1 job in the unknown state Zz",
        "120 jobs in A-REX's state INLRMS for over 7 d",
    ]


def test_without_the_records_the_counts_stay(ce, monkeypatch):
    monkeypatch.setattr(Scripted, "check_accounting", lambda self: "a file")
    ce.add("job000000001", "1"), ce.add("job000000002", "2")
    ce.listed["1"], ce.accounting_is_down = Listed(State.RUNNING), True
    ce.scan()
    status = ce.ask("status", status=1)
    assert status["jobs"]["running"] == 1 and status["records_outage"] == "the database is down"
    assert "the batch system's records: the database is down" in ce.complaint
    assert status["last_pass"]["succeeded_at"] and not status["last_pass"]["outage"]
    assert (gauge(ce, "backend_up", 1), gauge(ce, "records_up", 1)) == (1, 0)
    assert "1 running, 1 waiting for a record" in ce.run("status", status=1)
    shown = ce.run("doctor", status=1)
    assert "ok    batch system" in shown and "FAIL  records" in shown


def keep(ce, vo, hours_ago, **causes):
    at = time.time() - hours_ago * HOUR
    rows = [
        ResultRow(at, "id", "1", 1, "", cause, ended_at=at, vo=vo)
        for cause, count in causes.items()
        for _ in range(count)
    ]
    with ce.store.changing() as changes:
        changes.add_results(rows)


@pytest.mark.parametrize(
    ("usual", "hours_ago", "recent", "words"),
    [
        ({}, 0, {"success": 1, "submission_refused": 20}, "20 of 21 jobs of VO cms failed in"),
        ({}, 0, {"success": 20, "exit_code": 20}, ""),
        ({"success": 19, "killed": 1}, 0, {"success": 20, "exit_code": 20}, "usually 5% do"),
        ({"success": 10, "killed": 10}, 0, {"success": 20, "exit_code": 30}, ""),
        ({"success": 9}, 0, {"success": 1, "exit_code": 19}, ""),
        ({"success": 9}, 0, {"cancelled": 100}, ""),
        ({"success": 9}, 4, {"exit_code": 10}, "in the last 6 h, most with exit_code"),
    ],
)
def test_a_vos_failures_are_set_against_its_usual_ones(ce, usual, hours_ago, recent, words):
    keep(ce, "cms", 24, **usual)
    keep(ce, "cms", hours_ago, **recent)
    keep(ce, "atlas", 0, success=100)
    assert [words in each for each in ce.ask("status")["failing"]] == [True] * bool(words)
    (check,) = [each for each in ce.ask("doctor", status=1)["checks"] if each["name"] == "results"]
    assert check["result"] == ("warning" if words else "ok")
    by_vo = ce.ask("metrics")["arcscan_vo_results_total"]
    assert {"labels": {"vo": "atlas", "cause": "success"}, "value": 100} in by_vo
