import os
import pwd

import pytest

from backends.base import BackendUnavailable
from tests.scripted import Scripted

ID = "abcdefghi123"


def orphans(ce, *roots):
    lines = "".join(f"sessiondir = {root}\n" for root in roots or [ce.sessions])
    ce.config.write_text(ce.config.read_text() + lines)
    concerns = [each for each in ce.ask("status")["attention"] if each["kind"] == "orphan"]
    return {job["batch_id"]: job["grid_id"] for each in concerns for job in each["jobs"]}


def move(ce, job, state_dir):
    (ce.control / state_dir).mkdir(exist_ok=True)
    job.status.rename(ce.control / state_dir / job.status.name)


def test_only_jobs_that_are_not_tracked_are_asked_about(ce):
    ce.runs("1", ce.add(ID, "1").session)
    assert (orphans(ce), ce.described_ids) == ({}, [])
    ce.runs("2", "/home/somebody")
    assert (orphans(ce), ce.described_ids) == ({}, [["2"]])


@pytest.mark.parametrize("ce", [6, 7], indirect=True)
def test_a_job_that_arex_has_finished_forgotten_or_submitted_again(ce):
    finished = ce.add(ID, "9", state="FINISHED")
    move(ce, finished, "finished")
    ce.runs("9", finished.session, submit_host="another-name")
    ce.runs("10", f"{ce.sessions}/forgotten/.", submit_host=os.uname().nodename.upper())
    twice = ce.add("zyxwvutsr987", "12")
    ce.runs("11", twice.session)
    ce.runs("12", twice.session)
    assert orphans(ce) == {"9": ID, "10": "forgotten", "11": twice.id}
    assert "3 jobs in the batch system that A-REX no longer tracks [9, 10, 11]" in ce.run("status")
    assert (ce.scan(), ce.cancelled, len(ce.listed)) == (0, [], 4)


@pytest.mark.parametrize(
    ("state", "local_id", "state_dir"),
    [
        ("SUBMIT", "", "processing"),
        ("SUBMIT", "7", "processing"),  # it is being run again
        ("INLRMS", "", "processing"),  # its .local is being rewritten
        ("INLRMS", "1", "restarting"),
        ("", "1", "processing"),
    ],
)
def test_a_job_that_arex_is_busy_with_is_none(ce, state, local_id, state_dir):
    job = ce.add(ID, local_id, state=state)
    move(ce, job, state_dir)
    ce.runs("1", job.session)
    assert orphans(ce) == {}


def test_a_job_that_ends_meanwhile_is_none(ce, monkeypatch):
    ce.runs("1", ce.sessions / ID)
    answers = [ce.descriptions, {}]
    monkeypatch.setattr(Scripted, "describe_jobs", lambda *_: answers.pop(0))
    assert (orphans(ce), answers) == ({}, [])


def test_another_ces_jobs_are_none(ce):
    ce.runs("1", f"{ce.sessions}2/{ID}")
    ce.runs("2", f"{ce.sessions}/ce2/{ID}")
    ce.runs("3", ce.sessions / ID, submit_host="ce2.example.org")
    assert orphans(ce) == {}


def test_every_form_of_session_root(ce):
    (ce.root / "link").symlink_to(ce.sessions)
    home = pwd.getpwuid(os.getuid()).pw_dir
    for number, root in enumerate(["/old one", ce.sessions, f"{home}/.jobs", "/elsewhere"]):
        ce.runs(str(number), f"{root}/{ID}")
    found = orphans(ce, "/old one/ drain", ce.root / "link", "*")
    assert list(found) == ["0", "1", "2"]


def test_a_failed_search_leaves_the_rest_of_status(ce, monkeypatch):
    def fail(*_):
        raise BackendUnavailable("too busy")

    ce.runs("1", ce.sessions / ID)
    monkeypatch.setattr(Scripted, "describe_jobs", fail)
    assert orphans(ce) == {} and "cannot look for orphans: too busy" in ce.complaint
