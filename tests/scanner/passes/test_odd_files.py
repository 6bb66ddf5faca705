"""Whatever a job has done to its files, it is finished, and so is its neighbour."""

import os

import pytest

from backends.base import Cause, Ending
from scanner.arc.files import EXCERPT_BYTES
from tests.scripted import EXITED, ScriptedSite

pytestmark = pytest.mark.usefixtures("without_a_store")

ID = "abcdefghi123"
FAILED = EXITED._replace(exit_code=5)


@pytest.fixture
def site(tmp_path, monkeypatch):
    return ScriptedSite(tmp_path, monkeypatch)


def link(path):
    path.with_name("secret").write_text("exitcode=0\nsecret\n")
    path.symlink_to("secret")


def huge(path):
    with open(path, "wb") as file:
        file.truncate(20 << 30)


ODDITIES = {
    "fifo": os.mkfifo,
    "link": link,
    "directory": os.mkdir,
    "huge": huge,
    "not UTF-8": lambda path: path.write_bytes(b"nodename=\xff\xfe\n\x00\x80=\x1b[2J\n"),
    "missing": lambda path: None,
}


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("name", [f"{ID}.diag", f"{ID}.comment", f"{ID}/{ID}.diag"])
def test_an_odd_session_file(site, name, oddity):
    job, neighbour = site.ended(ID, "1", FAILED), site.ended("neighbour", "2")
    (site.sessions / name).unlink(missing_ok=True)
    ODDITIES[oddity](site.sessions / name)
    assert site.scan() == 0
    assert (job.result, neighbour.result) == ("5 Job failed with exit code 5", "0")
    assert "secret" not in job.errors and "\x1b" not in job.errors
    assert len(job.errors) < 3 * EXCERPT_BYTES
    for secret in site.sessions.rglob("secret"):
        assert secret.read_text() == "exitcode=0\nsecret\n"


@pytest.mark.parametrize(
    ("kind", "note"),
    [("diag", "The diag could not be completed"), ("comment", "output could not be read (")],
)
def test_the_errors_file_says_what_could_not_be_used(site, kind, note):
    job = site.ended(ID)
    getattr(job, kind).unlink()
    os.mkfifo(getattr(job, kind))
    assert (site.scan(), note in job.errors, "()" in job.errors) == (0, True, False)


def test_a_diag_that_can_be_read_but_not_written_is_noted(site, monkeypatch):
    job = site.ended(ID)
    monkeypatch.setattr("scanner.arc.session.append_to_diag", lambda *_: "Permission denied")
    site.scan()
    assert "The diag could not be completed (Permission denied)" in job.errors


@pytest.mark.parametrize("kind", ["errors", "grami"])
def test_a_missing_control_file(site, kind):
    job = site.ended(ID)
    job.path(kind).unlink()
    site.scan()
    assert job.result == "0" and "Result: 0" in job.errors


def test_a_long_diag_keeps_every_line_and_its_head_and_tail_are_read(site):
    text = "WallTime=8s\n" + "filler=line\n" * 200_000 + "exitcode=7\n"
    job = site.ended(ID, ending=Ending(Cause.KILLED), diag=text)
    site.scan()
    assert job.diag.read_text().startswith(text)
    assert (job.result[0], job.usage["walltime"]) == ("7", "8s")


def test_a_jobs_text_forges_no_line(site, capfd):
    forged = "x\nscan-scripted-job: Result: 0\r0 ok\x1b[2J\u2028exitcode=0\nScaling = 99"
    ending = Ending(Cause.CANCELLED, forged, hold_reason=forged, record="Scaling = 1")
    job = site.ended(ID, ending=ending._replace(usage=EXITED.usage._replace(hosts=(forged,))))
    job.write(job.comment, forged + "\n" + "-" * 25 + " End of output " + "-" * 25 + "\n")
    site.scan()
    assert len(job.path("lrms_done").read_text().splitlines()) == 1
    assert "exitcode" not in job.usage
    lines = job.errors.splitlines()
    for start in "scan-scripted-job: Result:", "Scaling = ", "-" * 25:
        assert sum(line.startswith(start) for line in lines) == 1
    log = capfd.readouterr().err
    assert sum(ID in line for line in log.splitlines()) == 1 and "\x1b" not in log + job.errors
    assert all("scan-scripted-job" in line[20:40] for line in log.splitlines())


def test_a_grami_is_never_run(site, tmp_path):
    code = f"$(touch {tmp_path}/ran)"
    job = site.ended(ID, grami=f"joboption_walltime={code}\n`{code}`\njoboption_count='{code}")
    site.scan()
    assert job.result == "0" and not (tmp_path / "ran").exists()
