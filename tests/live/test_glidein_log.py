"""A pilot's output: `glidein log` on it, and what the scanner takes from it."""

import re
from pathlib import Path

import pytest

from tests.live.ads import cells, fails_in_one_line
from tests.live.lab import Lab

DATA = Path(__file__).parents[1] / "data/glidein"
STDOUT, STDERR = (DATA / "failed.out").read_text(), (DATA / "failed.err").read_text()


@pytest.fixture(scope="module")
def lab():
    with Lab("glidein-log") as lab:
        yield lab


def pilot(stderr):
    return f"cat <<'END'\n{STDOUT}END\ncat >&2 <<'END'\n{stderr}END"


def test_standard_input(lab):
    assert "first line of MasterLog" in lab.run(
        "kestrel_unzip_log", "-c", "MasterLog", "-", input=STDERR
    )


def test_an_arc_job(lab):
    whole, without_stderr = lab.arcsub(pilot(STDERR)), lab.arcsub(pilot(""))
    assert whole.finish() == without_stderr.finish() == ""
    assert "first line of StartdLog\n" in lab.run("kestrel_unzip_log", whole.id)
    assert "StartdLog.monitor" in lab.run("arcscan", "glidein", "log", "--list", whole.url)
    assert "<subtestlist>" in lab.run("kestrel_unzip_log", "-s", whole.id)
    assert "validate_node.sh" in lab.run("kestrel_unzip_log", "-s", without_stderr.id)
    batch_id = re.search(r"^localid=(\d+)", whole.read("local"), re.MULTILINE)[1]
    assert "first line of StartdLog\n" in lab.run("kestrel_unzip_log", batch_id)
    both = lab.run("kestrel_unzip_log", "-s", batch_id, without_stderr.id)
    assert cells(both)[1][:3] == ["-", "validate_node.sh", "2"]
    assert "no StartdLog" in fails_in_one_line(lab, "kestrel_unzip_log", without_stderr.id)


def test_neither_a_file_nor_a_job(lab):
    assert "there is no file typo" in fails_in_one_line(lab, "kestrel_unzip_log", "typo", status=2)


def test_the_scanner_says_why_a_pilot_failed_and_keeps_its_code(lab):
    job = lab.arcsub(pilot(STDERR) + "\nexit 3")
    assert job.result().startswith("3 Job failed with exit code 3")
    assert "pilot test validate_node.sh failed: Free space in /scratch" in job.read("errors")
