import os
import time
from pathlib import Path

import pytest

from scanner.arc import finished_jobs, past_jobs
from scanner.arc.control import ControlDir
from scanner.arc.finished_jobs import FinishedJobs
from scanner.arc.outside_failures import Stage, read_outside_failure, refusal_in
from tests.scripted import Scripted

RECORDED = Path(__file__).parents[2] / "data/refusals"


def recorded(system):
    """An errors file that ARC wrote, without the middle of the job's script."""
    return (RECORDED / f"{system}.errors").read_text()


def control(ce):
    return ControlDir(str(ce.control), Scripted({}))


@pytest.mark.parametrize(
    ("system", "words"),
    [
        (
            "condor",
            "ERROR: Failed to commit job submission into the queue. "
            "ERROR: No slot here has that much memory",
        ),
        (
            "slurm",
            "sbatch: error: Memory specification can not be satisfied sbatch: error: "
            "Batch job submission failed: Requested node configuration is not available",
        ),
    ],
)
def test_a_refusals_own_words(system, words):
    assert refusal_in(recorded(system)) == words


def test_grid_engines_words_come_before_arcs():
    words = refusal_in(recorded("sge"))
    assert "Unable to run job" in words and "submitted" not in words and "RESULT" not in words


def test_only_the_last_submission_counts():
    assert refusal_in(recorded("condor") + recorded("slurm")).startswith("sbatch")
    assert refusal_in(recorded("condor") + "----- starting submit_condor_job -----\n") == ""


@pytest.mark.parametrize(
    ("local_id", "more", "stage"),
    [
        ("", "failedstate=SUBMIT\n", Stage.SUBMISSION),
        ("", "", Stage.SUBMISSION),
        ("", "failedstate=PREPARING\n", Stage.INPUT),
        ("7", "failedstate=FINISHING\n", Stage.OUTPUT),
        ("7", "failedstate=INLRMS\n", None),
        ("7", "", None),
        ("", "failedstate=PREPARING\nfailedcause=client\n", None),
        ("", "failedstate=SUBMIT\nlrms=another\n", None),
    ],
)
def test_where_a_job_failed(ce, local_id, more, stage):
    job = ce.add("job000000001", local_id)
    job.write(job.path("local"), job.path("local").read_text() + more)
    files = control(ce).find(job.id)
    assert read_outside_failure(files, "scripted") is None
    job.write(job.path("failed"), "one\ntwo\x1b\n")
    failure = read_outside_failure(files, "scripted")
    assert (failure and (failure.stage, failure.words)) == (stage and (stage, "one; two?"))


@pytest.mark.parametrize("kind", ["local", "failed", "errors"])
def test_a_fifo_in_a_files_place_blocks_nothing(ce, kind):
    job = ce.add("job000000001", "")
    job.write(job.path("failed"), "words")
    job.path(kind).unlink()
    os.mkfifo(job.path(kind))
    failure = read_outside_failure(control(ce).find(job.id), "scripted")
    assert (failure and failure.words) == {"local": None, "failed": "", "errors": "words"}[kind]


def finish(ce, name, age_s=0):
    (ce.control / "finished").mkdir(exist_ok=True)
    draft = ce.control / "draft"
    draft.write_text("FINISHED")
    os.utime(draft, (time.time() - age_s,) * 2)
    draft.rename(ce.control / f"finished/job.{name}.status")


def names(finished):
    return sorted(files.status.split(".")[-2] for files in finished.new())


def test_finished_jobs_are_listed_once_and_then_followed(ce, monkeypatch):
    finish(ce, "old", 7200)
    finish(ce, "missed", 600)
    finished = FinishedJobs(control(ce), time.time() - 3600)
    assert names(finished) == ["missed"]
    monkeypatch.delattr(past_jobs, "files_in")
    finish(ce, "new")
    assert (names(finished), names(finished)) == (["new"], [])


def test_a_directory_that_comes_late_or_is_replaced_is_followed(ce):
    finished = FinishedJobs(control(ce), time.time())
    assert names(finished) == []
    finish(ce, "first")
    assert names(finished) == ["first"]
    (ce.control / "finished/job.first.status").unlink()
    (ce.control / "finished").rmdir()
    finish(ce, "second")
    assert names(finished) == ["second"]


def test_without_file_events_it_is_listed_now_and_then(ce, monkeypatch):
    def none_left(**_):
        raise OSError("Too many open files")

    monkeypatch.setattr(finished_jobs, "INotify", none_left)
    finished = FinishedJobs(control(ce), time.time())
    assert names(finished) == []
    finish(ce, "new")
    assert names(finished) == []
    later = time.monotonic() + 301
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert names(finished) == ["new"]
