"""`glidein log --summary` over many pilots."""

import json
import os
from pathlib import Path

import pytest

from scanner.cli.main import main

DATA = Path(__file__).parents[3] / "data/glidein"
FAILED, STDERR, EARLY = ((DATA / n).read_text() for n in ("failed.out", "failed.err", "early.out"))
WELL = FAILED.replace("ERROR", "OK")


def start(entry):
    return f"Starting glidein_startup.sh\nglidein_entry     = '{entry}'\n"


@pytest.fixture
def summary(tmp_path, capfd):
    def run(files, *sources, status=0, form=("--json",)):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        paths = [str(tmp_path / each) for each in sources or [""]]
        assert main(["glidein", "log", "--summary", *paths, *form]) == status
        out, run.complaint = capfd.readouterr()
        return json.loads(out) if form else out

    return run


def counted(answer):
    return [(f["entry"], f["test"], f["failed"], f["pilots"]) for f in answer["failures"]]


def test_a_factorys_log_directory(summary):
    files = {
        "entry_A/job.1.0.out": start("A") + "noise\n" * 100_000 + FAILED,
        "entry_A/job.1.0.err": STDERR,
        "entry_A/job.2.0.out": start("A") + FAILED + "clean-up\n" * 5000,
        "entry_A/job.3.0.out": start("A") + WELL,
        "entry_A/job.4.0.out": start("A"),
        "entry_A/job.4.0.err": "Killed\n",
        "entry_A/condor_activity.log": "not a pilot's",
        "entry_B/job.5.0.err": STDERR,
        "entry_B/job.6.0.out": EARLY,
        "entry_B/job.7.0.out": "",
    }
    answer = summary(files)
    assert counted(answer) == [
        ("A", "validate_node.sh", 2, 3),
        ("B", "glidein_startup.sh", 1, 2),
        ("B", "validate_node.sh", 1, 2),
    ]
    assert (answer["pilots"], answer["failed"], answer["without_summary"]) == (7, 4, 2)
    assert answer["failures"][0]["example"].endswith("entry_A/job.1.0.out")
    shown = summary({}, form=())
    assert "A      validate_node.sh    2       3       67%    Free space in /scratch" in shown
    assert shown.endswith("7 pilots: 4 failed, and 2 wrote no summary.\n")


def test_a_pilot_counts_once_and_gets_the_commonest_reason(summary):
    other = FAILED.replace("Free space", "Odd")
    files = {
        "a/stdout": start("E") + other,
        "a/stderr": STDERR,
        "b": FAILED,
        "c": FAILED,
        "d": other,
    }
    answer = summary(files, *files, "b", "a")
    assert counted(answer) == [(None, "validate_node.sh", 3, 3), ("E", "validate_node.sh", 1, 1)]
    assert answer["failures"][0]["reason"].startswith("Free space")


def test_what_cannot_be_read_is_named_and_the_rest_is_counted(summary, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert summary({"a": FAILED}, "a", "absent", "pipe", status=1)["failed"] == 1
    assert "absent: No such file" in summary.complaint and "pipe: " in summary.complaint


def test_a_directory_without_pilots_is_no_clean_bill(summary):
    assert summary({"notes.out": "text"}, status=1)["pilots"] == 0
    assert "found no pilot's output" in summary.complaint


def test_only_the_summary_takes_several_files(capfd):
    assert main(["glidein", "log", str(DATA / "failed.err"), str(DATA / "failed.out")]) == 2
    assert "only --summary" in capfd.readouterr().err
