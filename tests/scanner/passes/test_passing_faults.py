"""A fault that may pass gives no final result, and no wait for one is endless."""

import errno
import os
import pwd
import shutil
import time

import pytest

from backends.base import Cause, Ending, Evidence, EvidenceFile, Listed, NoRecord, State
from tests.scanner.passes.conftest import HANG
from tests.scripted import EXITED, Scripted

pytestmark = pytest.mark.usefixtures("without_a_store")

ID, OTHER = "abcdefghi123", "zyxwvutsr987"
UNRECORDED = Ending(Cause.UNKNOWN, "Job died unexpectedly")
SUCCESS = "UserTime=7s\nWallTime=9s\nexitcode=0\n"
DAY = 86400


def remove_files(job):
    job.session.rmdir()
    job.diag.unlink()
    job.comment.unlink()


@pytest.mark.parametrize("code", [errno.EIO, errno.ESTALE, errno.ENOMEM])
@pytest.mark.parametrize("kind", ["status", "local", "grami", "errors", "diag", "comment"])
def test_an_error_on_any_file_leaves_that_job_for_later(ce, faults, kind, code):
    job, other = ce.ended(ID, "1", UNRECORDED, diag=SUCCESS), ce.ended(OTHER, "2")
    faults[f"{ID}.{kind}"] = code
    assert (ce.scan(), job.result, other.result) == (1, None, "0")
    faults.clear()
    assert (ce.scan(), job.result, job.usage["usertime"]) == (0, "0", "7s")


@pytest.mark.parametrize("fault", [errno.EIO, HANG])
@pytest.mark.parametrize("kind", ["grami", "comment"])
def test_after_the_wait_the_job_is_finished_from_the_other_files(ce, faults, clock, kind, fault):
    job = ce.ended(ID, "1", UNRECORDED, diag=SUCCESS)
    faults[f"{ID}.{kind}"] = fault
    ce.scan()
    clock(580)
    assert (ce.scan(), job.result) == (1, None)
    clock(21)
    assert (ce.scan(), job.result) == (0, "0")
    what = "The job's description" if kind == "grami" else "The wrapper's output"
    assert f"{what} is missing from this result ({ce.root}" in job.errors
    assert f"{ID}.{kind}: " in job.errors


def test_a_file_that_hung_long_ago_is_tried_before_it_is_given_up(ce, faults, clock):
    job = ce.ended(ID, "1", UNRECORDED, diag=SUCCESS)
    faults[f"{ID}.diag"] = HANG
    ce.scan()
    faults.clear()
    clock(7200)
    assert (ce.scan(), job.result, "missing" in job.errors) == (0, "0", False)


def test_a_control_file_that_hangs_delays_only_its_job(ce, faults, monkeypatch):
    monkeypatch.setattr("scanner.arc.overlap.DEADLINE_S", 0.5)
    jobs = [ce.ended(f"job{number:09}", str(number)) for number in range(1, 6)]
    faults[f"{jobs[2].id}.local"] = HANG
    assert (ce.scan(), [job.result for job in jobs]) == (1, ["0", "0", None, "0", "0"])


def test_many_hung_files_of_one_owner_delay_only_their_jobs(ce, faults):
    jobs = [ce.ended(f"job{number:09}", str(number)) for number in range(1, 41)]
    faults.update({f"{job.id}.diag": HANG for job in jobs[::2]})
    assert (ce.scan(), [job.result for job in jobs]) == (1, [None, "0"] * 20)


@pytest.mark.parametrize("how", ["missing", "empty", "newer jobs", errno.ESTALE, HANG])
def test_a_session_root_that_is_away_is_waited_for_for_a_day(ce, faults, clock, capfd, how):
    job = ce.ended(ID, "1", EXITED._replace(exit_code=5))
    if isinstance(how, int) or how == HANG:
        faults.update(dict.fromkeys(["/session", f"{ID}.diag"], how))
    elif how == "missing":
        shutil.rmtree(ce.sessions)
    else:
        remove_files(job)
    if how == "newer jobs":
        (ce.sessions / "new").mkdir()
        os.utime(ce.sessions / "new", (time.time() + 3600,) * 2)
    assert [ce.scan(), ce.scan()] == [1, 1]
    assert "a session root that is away" in capfd.readouterr().err
    clock(DAY - 60)
    assert (ce.scan(), job.result) == (1, None)
    clock(61)
    assert (ce.scan(), job.result) == (0, "5 Job failed with exit code 5")
    assert "The wrapper's diag is missing from this result" in job.errors


def test_a_root_that_was_away_for_hours_leaves_the_next_fault_its_whole_wait(ce, faults, clock):
    job = ce.ended(ID, "1", UNRECORDED, diag=SUCCESS)
    ce.sessions.rename(ce.root / "away")
    ce.scan()
    clock(7200)
    (ce.root / "away").rename(ce.sessions)
    faults[f"{ID}.diag"] = errno.EIO
    assert ([ce.scan(), ce.scan()], job.result) == ([1, 1], None)


def test_one_jobs_missing_directory_is_not_an_outage(ce, clock):
    job, _ = ce.ended(ID, "1"), ce.add(OTHER, "2")
    ce.listed["2"] = Listed(State.RUNNING)
    remove_files(job)
    assert (ce.scan(), job.result) == (1, None)
    clock(601)
    assert (ce.scan(), job.result) == (0, "0")


def test_a_root_that_goes_away_as_a_new_diag_is_written_gives_no_result(ce, monkeypatch):
    def unmount(*_):
        ce.sessions.rename(ce.root / "away")

    job = ce.ended(ID, "1")
    job.diag.unlink()
    monkeypatch.setattr("scanner.arc.diag_file.complete", unmount)
    assert (ce.scan(), job.result) == (1, None)


def test_the_ending_of_a_blocked_job_outlives_its_record(ce, faults):
    job = ce.ended(ID, "1", Ending(Cause.NODE_FAILURE, "Node fail on n7"))
    faults[f"{ID}.diag"] = errno.EIO
    ce.scan()
    faults.clear()
    ce.records.clear()
    assert (ce.scan(), job.result) == (0, "-1 Node fail on n7")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root takes on an owner's groups")
def test_an_account_is_looked_up_once_for_all_its_jobs(ce, monkeypatch, tmp_path):
    def counted(job):
        with open(tmp_path / "lookups", "a") as file:
            print(job.uid, file=file)
        return [pwd.getpwuid(job.uid).pw_gid]

    monkeypatch.setattr("scanner.arc.session.look_up_groups", counted)
    jobs = [ce.ended(f"job{number:09}", str(number)) for number in range(1, 21)]
    assert (ce.scan(), {job.result for job in jobs}) == (0, {"0"})
    assert (tmp_path / "lookups").read_text() == "0\n"


class TestLateDiag:
    @pytest.fixture
    def job(self, ce):
        usage = EXITED.usage._replace(user_cpu_s=None, system_cpu_s=None, ended_at=time.time())
        return ce.ended(ID, "1", EXITED._replace(usage=usage), diag="nodename=n1\n")

    def test_it_is_waited_for(self, ce, job):
        assert (ce.scan(), job.result) == (0, None)
        job.write(job.diag, SUCCESS)
        assert (ce.scan(), job.result, job.usage["usertime"]) == (0, "0", "7s")

    def test_but_only_briefly(self, ce, job, clock):
        for seconds, result in (0, None), (20, None), (11, "0"):
            clock(seconds)
            assert (ce.scan(), job.result) == (0, result)
        assert "never reached the diag" in job.errors


def read_log(job, text, written_at):
    return Evidence(Ending(Cause.EXITED, exit_code=4) if "ended" in text else None)


class TestLogWithoutAnEnd:
    @pytest.fixture
    def job(self, ce, monkeypatch):
        monkeypatch.setattr(Scripted, "evidence", [EvidenceFile("log", read_log, records_end=True)])
        job = ce.ended(ID, "1", NoRecord.NEVER, grami=f"log={ce.sessions}/{ID}/log\n")
        job.write(job.session / "log", "started")
        assert (ce.scan(), job.result) == (0, None)
        return job

    def test_the_end_may_still_come(self, ce, job):
        job.write(job.session / "log", "ended")
        assert (ce.scan(), job.result) == (0, "4 Job failed with exit code 4")

    def test_the_job_may_be_listed_again(self, ce, job, clock):
        ce.listed["1"] = Listed(State.RUNNING)
        ce.scan()
        clock(7200)
        del ce.listed["1"]
        assert (ce.scan(), job.result) == (0, None)

    def test_the_wait_is_that_for_a_record(self, ce, job, clock):
        for seconds, result in (590, None), (11, "-1 Job failed with unknown exit code"):
            clock(seconds)
            assert (ce.scan(), job.result) == (0, result)


def test_a_bug_in_judging_one_job_is_logged_and_costs_no_other(ce, capfd):
    job, other = (
        ce.ended(ID, "1", EXITED._replace(words=7, cause=Cause.EVICTED)),
        ce.ended(OTHER, "2"),
    )
    assert (ce.scan(), job.result, other.result) == (1, None, "0")
    assert f"{ID} will be tried again: TypeError(" in capfd.readouterr().err


def test_a_ledger_that_cannot_be_written_is_logged_and_costs_no_result(ce, faults, capfd):
    _, other = ce.add(ID, "1"), ce.ended(OTHER, "2")
    faults[".json.draft"] = errno.ENOSPC
    ce.scan()
    assert other.result == "0" and ".json: No space left on device" in capfd.readouterr().err


def test_a_better_ending_replaces_the_kept_one_of_a_blocked_job(ce, faults, monkeypatch):
    job = ce.ended(ID, "1", Ending(Cause.KILLED))
    faults[f"{ID}.diag"] = errno.EIO
    ce.scan()
    ce.records["1"] = Ending(Cause.NODE_FAILURE)
    with monkeypatch.context() as killed_after_the_pass:
        killed_after_the_pass.setattr("scanner.service.scanner.record_setbacks", lambda *_: [])
        ce.scan()
    faults.clear()
    ce.records.clear()
    assert (ce.scan(), job.result) == (0, "-1 Node fail")
