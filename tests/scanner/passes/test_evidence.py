"""Files of the job that a backend names."""

import os

import pytest

from backends.base import Cause, Ending, Evidence, EvidenceFile, NoRecord
from tests.scripted import EXITED, Scripted

pytestmark = pytest.mark.usefixtures("without_a_store")

ID = "abcdefghi123"
LOST = "-1 Job failed with unknown exit code"


def read_log(job, text, written_at):
    return Evidence(Ending(Cause.NODE_FAILURE, f"{job.batch_id} {int(text)} {written_at:.0f}"))


@pytest.mark.parametrize(
    ("record", "name", "text", "result"),
    [
        (NoRecord.NEVER, "log", "7", "-1 1 7 5000"),
        (NoRecord.NEVER, "log", "no number", LOST),
        (NoRecord.NEVER, "l\0g", "7", LOST),
        (EXITED, "log", "7", "0"),
    ],
)
def test_it_decides_only_without_a_record_and_never_stops_a_result(
    ce, monkeypatch, record, name, text, result
):
    files = [EvidenceFile(key, read_log, "its log") for key in ("absent", "log")]
    monkeypatch.setattr(Scripted, "evidence", files)
    job = ce.ended(ID, "1", record, grami=f"log={ce.sessions}/{ID}/{name}\n")
    job.write(job.session / "log", text)
    os.utime(job.session / "log", (5000, 5000))
    assert (ce.scan(), job.result) == (0, result)
    assert (f"\n{text}\n" in job.errors) == (name == "log")
    assert (f"its log ({job.session}/log)" in job.errors) == (name == "log")


@pytest.mark.parametrize("code", [0, 1])
def test_only_a_failure_gets_a_finding(ce, monkeypatch, code):
    finder = EvidenceFile("log", lambda *_: Evidence(finding="no disk"), only_after_failure=True)
    monkeypatch.setattr(Scripted, "evidence", [finder])
    job = ce.ended(ID, diag=f"exitcode={code}\n", grami=f"log={ce.config}\n")
    ce.scan()
    assert job.errors.count("Finding: ") == job.errors.count("Finding: no disk\n") == code
