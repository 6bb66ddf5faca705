"""The recorder and its child, driven as a resident scanner drives them."""

import os
import pwd
import signal
import sqlite3
import time
from contextlib import closing, contextmanager, suppress

import pytest

from backends.base import Job
from scanner.history import recorder as recorder_module
from scanner.history import writer
from scanner.history.recorder import Recorder
from scanner.history.selection import Selection
from scanner.history.totals import totals_by_vo
from scanner.passes.judge import Result
from scanner.passes.observer import PassSummary
from scanner.site import Site
from scanner.verdict import Request, Wrapper, decide
from tests.scripted import EXITED
from tests.waiting import wait_for

VERDICT = decide(Request(), EXITED, Wrapper())


def result(number, uid=0):
    job = Job(f"job{number:09}", str(number), uid, 0, "/session", 0)
    return Result(job, b"voms=/atlas\n", EXITED, VERDICT, "", [], [], [], False)


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    monkeypatch.setattr(writer, "_SPACING_S", 0.02)
    monkeypatch.setattr(writer, "_TRICKLE_SPACING_S", 0.02)
    monkeypatch.setattr(writer, "_RETRY_S", 0.02)
    monkeypatch.setattr(recorder_module, "_RESTART_AFTER_S", 0)


@contextmanager
def resident(ce):
    recorder = Recorder(Site(str(ce.config)), resident=True)
    recorder.passed(PassSummary(time.time(), 1, {}))
    try:
        yield recorder
    finally:
        with suppress(RuntimeError):
            recorder.close()


def until(recorder, condition):
    return wait_for(lambda: recorder.idle() or condition(), 20)


def stored(ce):
    return sum(each.jobs for each in ce.store.sums(Selection(), []))


@contextmanager
def locked(ce):
    with closing(sqlite3.connect(ce.store.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def test_a_mass_ending_that_meets_a_locked_store_and_a_reload_loses_no_row(ce):
    with resident(ce) as recorder:
        until(recorder, ce.store.last_pass)
        with locked(ce):
            for number in range(100_000):
                recorder.finished(result(number))
            recorder.close()
            assert (recorder.counts["cause success"], stored(ce)) == (100_000, 0)
    wait_for(lambda: ce.store.counts().get("cause success") == 100_000, 50, every=0.2)
    assert stored(ce) == 100_000


def test_what_cannot_be_written_is_said_and_saved_later(ce):
    ce.state.write_text("a file in the directory's place")
    with resident(ce) as recorder:
        recorder.finished(result(1))
        with pytest.raises(RuntimeError, match="cannot keep results"):
            until(recorder, lambda: False)
        ce.state.unlink()
        wait_for(lambda: stored(ce))
        assert ce.store.counts()["cause success"] == 1


def test_a_store_that_cannot_be_written_costs_one_line_and_no_result(ce, capfd):
    ce.state.write_text("a file in the directory's place")
    jobs = [ce.ended(f"job00000000{number}", str(number)) for number in (1, 2, 3)]
    assert ce.scan() == 0 and all(job.result for job in jobs)
    assert capfd.readouterr().err.count("cannot keep results") == 1


def test_what_waits_in_memory_is_bounded(ce, monkeypatch):
    monkeypatch.setattr(recorder_module, "_MOST_WAITING_BYTES", 1000)
    with resident(ce) as recorder:
        until(recorder, ce.store.last_pass)
        with locked(ce), pytest.raises(RuntimeError, match="left out of the store"):
            for number in range(20_000):
                recorder.finished(result(number))


def test_a_writer_that_is_killed_is_started_again(ce):
    with resident(ce) as recorder:
        until(recorder, ce.store.last_pass)
        os.kill(recorder._writer.pid, signal.SIGKILL)
        with pytest.raises(RuntimeError, match="has died"):
            until(recorder, lambda: False)
        recorder.finished(result(1))
        until(recorder, lambda: stored(ce))


def test_an_account_is_looked_up_once_and_a_hung_lookup_costs_only_the_name(ce, monkeypatch):
    lookups = ce.root / "lookups"

    def getpwuid(uid):
        with open(lookups, "a") as log:
            log.write(f"{uid}\n")
        time.sleep(60 if uid == 666 else 0)
        return pwd.struct_passwd((f"pool{uid}", "", uid, 0, "", "", ""))

    monkeypatch.setattr(pwd, "getpwuid", getpwuid)
    monkeypatch.setattr(writer, "_LOOKUP_DEADLINE_S", 1)
    with resident(ce) as recorder:
        for number, uid in enumerate([7, 7, 666, 666, 7], 1):
            recorder.finished(result(number, uid))
            until(recorder, lambda number=number: stored(ce) == number)
    assert [each.user for each in ce.store.newest(5)] == ["pool7", "666", "666", "pool7", "pool7"]
    assert lookups.read_text().split() == ["7", "666"]


def fail(ce, job, state, words):
    """As A-REX leaves a job that failed in this state."""
    job.write(job.path("local"), job.path("local").read_text() + f"failedstate={state}\n")
    job.write(job.path("failed"), words + "\n")
    job.set_state("FINISHED")
    job.status = job.status.rename(ce.control / "finished" / job.status.name)


@pytest.mark.parametrize("ce", [6, 7], indirect=True)
def test_failures_outside_the_batch_system_are_kept_and_counted_once(ce):
    (ce.control / "finished").mkdir()
    ran = ce.ended("job000000001", "1")
    ce.scan()
    with resident(ce) as recorder:
        until(recorder, ce.store.searched_to)
        fail(ce, ran, "FINISHING", "Failed in data staging: no space")
        fail(ce, ce.add("job000000002", ""), "SUBMIT", "Submission: no such queue")
        until(recorder, lambda: len(totals_by_vo(recorder.counts).get("none", ())) == 2)
        assert totals_by_vo(recorder.counts) == {
            "none": {"output_staging": 1, "submission_refused": 1}
        }
    fail(ce, ce.add("job000000003", ""), "PREPARING", "Failed in data staging: no such file")
    with resident(ce) as recorder:
        until(recorder, lambda: recorder.counts)
        assert totals_by_vo(recorder.counts) == {"none": {"input_staging": 1}}
    assert [(row.batch_id, row.cause, row.refusal, row.wall_s) for row in ce.store.newest(9)] == [
        ("", "input_staging", "Failed in data staging: no such file", None),
        ("", "submission_refused", "Submission: no such queue", None),
        ("1", "output_staging", "Failed in data staging: no space", 10),
    ]
    assert ce.store.counts()["cause submission_refused"] == 1


def test_one_pass_does_not_search(ce, monkeypatch):
    (ce.control / "finished").mkdir()
    fail(ce, ce.add("job000000002", ""), "SUBMIT", "Submission: no such queue")
    ce.scan()
    assert ce.store.last_pass() and ce.store.searched_to() is None
