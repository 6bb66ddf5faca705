"""Faults that other scanners have had whatever the batch system."""

import pytest

from backends import process
from backends.base import Cause, Ending, Limits, Usage
from scanner.verdict import Request, Wrapper, decide
from tests.scripted import ScriptedSite


@pytest.mark.parametrize("layout", [6, 7])
@pytest.mark.parametrize("grid_id", ["000000000012", "1e5000000000", "XyZ" * 18])
def test_a_grid_id_is_only_text(tmp_path, monkeypatch, layout, grid_id):
    site = ScriptedSite(tmp_path, monkeypatch, layout)
    job = site.ended(grid_id)
    assert (site.scan(), job.result) == (0, "0")


def test_virtual_size_is_not_compared_with_a_resident_limit():
    killed = Ending(Cause.KILLED, signal=9, usage=Usage(resident_kb=10, virtual_kb=9000))
    assert decide(Request(Limits(resident_kb=1000)), killed, Wrapper()).code == -1
    assert decide(Request(Limits(virtual_kb=1000)), killed, Wrapper()).code == 271


def test_a_program_runs_in_the_c_locale(monkeypatch):
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    assert process.run(["printenv", "LC_ALL"]).checked() == "C\n"


def test_waiting_for_a_record_leaves_no_result_file(tmp_path, monkeypatch):
    site = ScriptedSite(tmp_path, monkeypatch)
    job = site.add("abcdefghijkl", "1", diag="exitcode=0\n")
    assert [site.scan() for _ in range(3)] == [0, 0, 0]
    assert not job.path("lrms_done").exists()


def test_a_failed_kick_is_logged_and_the_result_stays(tmp_path, monkeypatch, capfd):
    site = ScriptedSite(tmp_path, monkeypatch)
    job = site.ended("abcdefghijkl")
    (site.control / "gm.fifo").write_text("")
    assert (site.scan(), job.result) == (0, "0")
    assert "gm.fifo is not a FIFO" in capfd.readouterr().err
