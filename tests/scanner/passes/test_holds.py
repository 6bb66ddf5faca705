import time
from contextlib import nullcontext

import pytest

from backends.base import BackendUnavailable, Cause, Ending, Limit, Listed, NoRecord, State, Usage
from scanner.passes.locks import Locks
from tests.scripted import EXITED, Scripted

pytestmark = pytest.mark.usefixtures("without_a_store")

ID = "abcdefghi123"
TOO_LONG = "-1 Job was cancelled: it was held for too long; held: no such file"


@pytest.fixture
def job(ce):
    ce.configure("remove_held_after = 1h")
    ce.listed["1"] = Listed(State.HELD, "no such file")
    job = ce.add(ID, "1")
    ce.scan()
    return job


@pytest.fixture
def removed(ce, job, clock):
    clock(3601)
    ce.scan()
    assert ce.listed == {}
    return job


def test_a_changed_reason_is_noted_and_starts_the_time_again(ce, job, clock):
    clock(3000)
    ce.listed["1"] = Listed(State.HELD, "over quota")
    ce.scan()
    clock(3000)
    ce.scan()
    assert "is held: no such file" in job.errors and "is held: over quota" in job.errors
    assert "1" in ce.listed


@pytest.mark.parametrize(
    ("record", "result"),
    [
        (NoRecord.NEVER, TOO_LONG),
        (Ending(Cause.CANCELLED, "RemoveReason: Python-initiated action"), TOO_LONG),
        (Ending(Cause.OVER_LIMIT, limit=Limit.MEMORY), "271 job killed: vmem; held: no such file"),
        (EXITED, "0"),
        (Ending(Cause.EXITED, exit_code=0), "0"),
    ],
)
def test_the_result_of_a_job_that_we_removed(ce, removed, record, result):
    ce.records["1"] = record
    assert (ce.scan(), removed.result) == (0, result)


def test_the_reason_is_kept_until_the_result(ce, removed):
    ce.records.clear()
    for ce.listed, ce.queue_is_down in (
        ({"1": Listed(State.ENDING)}, False),
        ({}, True),
        ({}, False),
    ):
        ce.scan()
    assert removed.result is None
    ce.records["1"] = Ending(Cause.CANCELLED)
    assert (ce.scan(), removed.result) == (0, TOO_LONG)
    ce.scan()
    assert not list(ce.control.glob("*.json"))


def test_a_removed_job_that_has_an_exit_code_after_all(ce, removed):
    removed.write(removed.diag, "exitcode=0\n")
    assert (ce.scan(), removed.result) == (0, "0")


def test_a_removed_job_awaits_no_record_that_cannot_come(ce, removed, monkeypatch):
    monkeypatch.setattr(Scripted, "records_unstarted_jobs", False)
    ce.records.clear()
    assert (ce.scan(), removed.result) == (0, TOO_LONG)


def test_the_backend_is_told_how_long_a_job_must_have_been_held(ce, job, clock, monkeypatch, capfd):
    def tell(_, jobs, held_for_s):
        raise BackendUnavailable(f"asked for {held_for_s:.0f} s")

    monkeypatch.setattr(Scripted, "remove_held", tell)
    clock(3601)
    ce.scan()
    assert "asked for 3600 s" in capfd.readouterr().err


def refuse(*_):
    raise BackendUnavailable("the master is down")


@pytest.mark.parametrize("remove_held", [lambda _, jobs, held_for_s: jobs, refuse])
def test_a_job_that_the_backend_left_does_not_count_as_removed(
    ce, job, clock, monkeypatch, remove_held
):
    monkeypatch.setattr(Scripted, "remove_held", remove_held)
    clock(3601)
    ce.scan()
    ce.listed, ce.records = {}, {"1": Ending(Cause.CANCELLED, "Job was cancelled by root")}
    assert (ce.scan(), job.result) == (0, "-1 Job was cancelled by root; held: no such file")


def test_a_hold_from_which_the_job_went_on_is_not_in_its_result(ce, job):
    ce.listed["1"] = Listed(State.RUNNING)
    ce.scan()
    ce.listed, ce.records = {}, {"1": Ending(Cause.CANCELLED)}
    assert (ce.scan(), job.result) == (0, "-1 Job was cancelled")


@pytest.mark.parametrize(("started_s_ago", "is_told"), [(900, True), (300, False)])
def test_a_hold_is_not_blamed_for_a_job_that_started_after_it(
    ce, job, clock, started_s_ago, is_told
):
    clock(600)
    usage = Usage(started_at=time.time() - started_s_ago)
    ce.listed, ce.records = {}, {"1": Ending(Cause.CANCELLED, usage=usage)}
    assert (ce.scan(), "held: no such file" in job.result) == (0, is_told)


def test_a_hold_whose_job_another_scanner_has_locked_is_noted_later(ce, monkeypatch):
    job = ce.add(ID, "1")
    ce.listed["1"] = Listed(State.HELD, "why")
    with monkeypatch.context() as patch:
        patch.setattr(Locks, "claim", lambda _, name: nullcontext(name != ID))
        ce.scan()
    assert job.errors == "submitted\n"
    ce.scan()
    assert "is held: why" in job.errors
