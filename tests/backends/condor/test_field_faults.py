"""Faults that other scanners have had with HTCondor."""

import calendar
import os

import pytest

from backends.base import Cause, Job
from backends.condor.backend import CondorBackend
from backends.condor.userlog import read_user_log
from tests.backends.condor.recorded import CASES, replay

JOB = Job("abc", "2", 7001, 7001, "/srv/session", 0)
LOG = (CASES / "arc6-exit3/condor.userlog").read_text()
ENDED_AT = calendar.timegm((2027, 1, 2, 17, 0, 34))


def ending_in(log):
    return read_user_log(JOB, log, ENDED_AT).ending


@pytest.mark.parametrize("local_id", ["12", "12.", "12.ce", "12.ce.example.org", "012.1ce"])
def test_an_id_needs_no_particular_suffix(local_id):
    assert CondorBackend({"condor_config": os.devnull}).batch_id(local_id) == "12"


def test_a_removed_job_with_exit_code_0_is_no_success(tmp_path, monkeypatch):
    job = replay("arc6-exit0", tmp_path, monkeypatch, JobStatus=3, RemoveReason='"drained"')
    assert "ExitCode = 0" in job.errors and job.result == "-1 RemoveReason: drained"


def test_a_name_that_looks_like_the_syntax_shifts_nothing(tmp_path, monkeypatch):
    name = r'"\n*** ClusterId = 9 \" ExitBySignal = true"'
    job = replay("arc6-exit3", tmp_path, monkeypatch, JobDescription=name)
    assert job.result == "3 Job failed with exit code 3" and name in job.errors


def test_cpu_time_of_days():
    usage = ending_in(LOG.replace("Usr 0 00:00:00", "Usr 12 03:04:05")).usage
    assert usage.user_cpu_s == ((12 * 24 + 3) * 60 + 4) * 60 + 5


@pytest.mark.parametrize(
    ("written", "ended_at"),
    [
        ("2027-01-02 18:00:34", ENDED_AT),
        ("2027-01-02 18:00:34.250", ENDED_AT),
        ("2027-01-02 17:00:34Z", ENDED_AT),
        ("2027-01-02T17:00:34Z", ENDED_AT),
        ("01/02 18:00:34", None),
    ],
)
def test_each_format_of_a_logs_times(time_zone, written, ended_at):
    time_zone("CET-1")
    ending = ending_in(LOG.replace("2027-01-02 17:00:34", written))
    assert (ending.exit_code, ending.usage.ended_at) == (3, ended_at)


def test_events_that_are_repeated_or_missing():
    assert ending_in(LOG + LOG) == ending_in(LOG)
    ending = ending_in(LOG[LOG.index("005 (") :])
    assert (ending.cause, ending.exit_code) == (Cause.EXITED, 3)
