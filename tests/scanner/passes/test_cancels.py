import errno
import os
import time

import pytest

from backends.base import BackendUnavailable, Cause, Ending, Listed, State
from scanner.arc.control import ControlDir
from scanner.passes.survey import survey
from scanner.site import Site
from tests.scripted import Scripted

pytestmark = pytest.mark.usefixtures("without_a_store")

ID = "abcdefghi123"
NOTE = "scan-scripted-job: Job 1 was still in the batch system after A-REX cancelled it"


@pytest.fixture(params=[False, True], ids=["whole jobs", "only ids"])
def job(request, ce, monkeypatch):
    monkeypatch.setattr(Scripted, "queue_needs_only_ids", request.param)
    job = ce.add(ID, "1", state="CANCELING")
    ce.runs("1", job.session)
    return job


@pytest.mark.parametrize("ce", [6, 7], indirect=True)
@pytest.mark.parametrize("listed", [Listed(State.RUNNING), Listed(State.HELD, "over quota")])
def test_a_cancel_is_repeated_after_ten_minutes_and_then_every_five(ce, job, clock, listed):
    ce.listed["1"] = listed
    for passed_s, cancels in (590, 0), (20, 1), (0, 1), (290, 1), (20, 2):
        clock(passed_s)
        assert (ce.scan(), ce.cancelled) == (0, ["1"] * cancels)
        assert job.errors.count(NOTE) == min(cancels, 1)
    del ce.listed["1"]
    ce.records["1"] = Ending(Cause.CANCELLED)
    assert ce.scan() == 0 and job.result.startswith("-1 Job was cancelled")
    ce.scan()
    assert not list(ce.control.glob("*.json"))


@pytest.mark.parametrize(
    "shown", [{"directories": ("/session/another",)}, {"directories": (f"/{ID}x",)}, {"uid": 4242}]
)
def test_a_forged_id_cancels_nothing(ce, job, clock, shown, capfd):
    ce.runs("1", job.session, **shown)
    clock(601)
    ce.scan()
    ce.scan()
    assert (ce.cancelled, ce.described_ids) == ([], [["1"]]) and NOTE not in job.errors
    assert f"{ID} 1 is not cancelled again" in capfd.readouterr().err


def test_a_hold_that_cannot_be_noted_does_not_hasten_the_cancels(ce, job, clock, faults):
    ce.listed["1"], faults[f"{ID}.errors"] = Listed(State.HELD, "why"), errno.EIO
    clock(601)
    ce.scan()
    ce.scan()
    assert ce.cancelled == ["1"]


def test_the_latest_attempt_is_the_one_cancelled(ce, job, clock):
    ce.descriptions["1"] = ce.descriptions["1"]._replace(batch_id="2")
    clock(601)
    assert (ce.scan(), ce.cancelled) == (0, ["2"])


def test_no_other_job_is_asked_about(ce, job, clock):
    ce.listed["1"] = Listed(State.ENDING)
    for number, state in enumerate(["INLRMS", "FINISHING", "PENDING:INLRMS"], 2):
        ce.runs(str(number), ce.add(f"{ID}{number}", number, state=state).session)
    clock(86400)
    assert (ce.scan(), ce.cancelled, ce.described_ids) == (0, [], [])


def test_status_names_it_once_and_cancels_nothing(ce, job, clock):
    clock(7200)
    (concern,) = ce.ask("status")["attention"]
    assert (concern["kind"], concern["jobs"]) == ("lost_cancel", [{"grid_id": ID, "batch_id": "1"}])
    assert "cancels it again" in ce.ask("explain", ID)["next"] and ce.cancelled == []


def test_a_dry_run_says_it_and_does_nothing(ce, job, clock, capfd):
    clock(601)
    before = ce.files()
    ce.scan("--dry-run")
    assert f"{ID} 1 would be cancelled again" in capfd.readouterr().err
    assert (ce.files(), ce.cancelled) == (before, [])


def test_a_cancel_that_fails_is_logged_and_tried_later(ce, job, clock, capfd, monkeypatch):
    def refuse(*_):
        raise BackendUnavailable("not now")

    clock(601)
    with monkeypatch.context() as patch:
        patch.setattr(Scripted, "cancel", refuse)
        ce.scan()
    assert "cannot repeat a lost cancellation: not now" in capfd.readouterr().err
    clock(301)
    assert (ce.scan(), ce.cancelled) == (0, ["1"])


def test_without_a_ledger_to_space_them_there_are_no_cancels(ce, job, clock, faults):
    faults[".json.draft"] = errno.ENOSPC
    clock(601)
    ce.scan()
    assert ce.cancelled == []


def test_among_many_jobs_only_one_pass_in_five_minutes_looks(ce, job, monkeypatch):
    def make_old(path, seconds):
        os.utime(path, (time.time() - seconds,) * 2)

    for number in range(2, 203):
        ce.runs(str(number), ce.add(f"{ID}{number}", number).session)
    ce.scan()
    make_old(job.status, 601)
    looked_at, look = [], ControlDir.cancelling_since
    monkeypatch.setattr(
        ControlDir, "cancelling_since", lambda *given: looked_at.append(given[1]) or look(*given)
    )
    assert (ce.scan(), ce.cancelled, looked_at) == (0, [], [])
    make_old(ce.control / "arcscan-scripted.lock", 301)
    assert (ce.scan(), ce.cancelled, looked_at) == (0, ["1"], [ID])

    site = Site(str(ce.config))
    (found,) = survey(site, site.controls)
    (lost,) = found.lost_cancels
    assert (lost.job.grid_id, lost.is_due, found.swept_for_cancels) == (ID, False, False)
