"""`arcscan check-settings`, with no CE around it."""

import json
from pathlib import Path

import pytest

from scanner.cli.main import main

EXAMPLE = Path(__file__).parents[3] / "etc/arcscan.conf"


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ARC_CONFIG", str(tmp_path / "no-arc.conf"))
    monkeypatch.setenv("PATH", "")

    def run(text, *more):
        (tmp_path / "candidate").write_text(text)
        return main(["check-settings", str(tmp_path / "candidate"), *more]), capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "text",
    [
        "",
        EXAMPLE.read_text(),
        "metrics_listen = 9810\n[sge]\nflush_time = 5s\n[oar]\nsource = oarstat\n"
        "[schedule]\nqueue = 5m condor queue\n",
    ],
    ids=["empty", "example", "every section"],
)
def test_a_good_file(check, text):
    status, said = check(text)
    assert (status, said.err) == (0, "")
    assert said.out.endswith("candidate is valid.\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("intervall = 5", "line 1: unknown setting 'intervall'; did you mean interval?"),
        ("interval = soon", "line 1: 'soon'"),
        ("[slrum]", "did you mean slurm?"),
        ("metrics_listen = 99999", "neither PORT nor HOST:PORT"),
        ("metrics_file = /nowhere/arcscan.prom", "has no directory"),
        ("metrics_file = /etc", "is a directory"),
        ("on_black_hole = /nowhere/drain --now", "/nowhere/drain is not a program"),
        ("state_dir = /dev/null/state", "/dev/null is not a directory"),
        ("[schedule]\nq = often condor queue", "line 2: 'often'"),
        ("[schedule]\nq = 5m condor qeue", "line 2: argument COMMAND: invalid choice: 'qeue'"),
        ("[schedule]\nq = 5m condor queue --nonsense", "line 2: unrecognized arguments"),
        ("[schedule]\nq = 5m uninstall", "cannot be scheduled"),
        ("[sge]\nflush_time = soon", "flush_time"),
        ("[oar]\nsource = mysql", "source is 'mysql'"),
        ("[oar]\nsource = rest", "url is not like"),
    ],
)
def test_a_mistake_is_named(check, text, cause):
    status, said = check(text)
    assert (status, said.out) == (2, "")
    assert cause in said.err


def test_mistakes_that_do_not_stop_the_reading_are_all_listed(check):
    _, said = check("metrics_listen = x\n[oar]\nsource = x\n[schedule]\nq = 5m x\n", "--json")
    assert len(json.loads(said.out)["mistakes"]) == 3


def test_a_missing_file_is_a_mistake(tmp_path, capsys):
    assert main(["check-settings", str(tmp_path / "missing")]) == 2
    assert "cannot read" in capsys.readouterr().err
