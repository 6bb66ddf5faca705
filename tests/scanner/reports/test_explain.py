import os
import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import Cause, Listed, State
from scanner.arc.past_jobs import ResultLine, accounted, parse_line
from tests.scripted import EXITED

ID = "abcdefghi123"
KILLED = EXITED._replace(cause=Cause.KILLED, exit_code=None, signal=9)
WALL = "271 job killed: wall; used 10 s, requested 10 s"
PILOT = os.path.join(os.path.dirname(__file__), "../../data/glidein/failed.out")


@pytest.mark.parametrize("ce", [6, 7], indirect=True)
def test_every_form_of_id_finds_a_held_job(ce):
    ce.add(ID, "12", grami="joboption_walltime=60\njoboption_count=4\njoboption_memory=100\n")
    ce.add("zyxwvutsr987", "123")
    ce.listed["12"] = Listed(State.HELD, "out of quota")
    for name in (ID, f"https://ce.example.org:443/arex/{ID}/", "12", " 12.ce.example.org\n"):
        story = ce.ask("explain", name)
        assert (story["grid_id"], story["arex_state"]) == (ID, "INLRMS")
    assert (story["batch_state"], story["hold_reason"]) == ("held", "out of quota")
    assert story["requested"]["resident_kb"] == 400 * 1024 and story["result"] is None
    assert "releases or removes" in story["next"]


def test_a_job_from_its_end_until_arex_has_removed_it(ce):
    job = ce.ended(ID, "12", KILLED, grami="joboption_walltime=10\n")

    def see(arex_state, written):
        story = ce.ask("explain", "12")
        assert (story["arex_state"], story["batch_state"]) == (arex_state, "ended")
        assert (story["result"]["line"], story["result"]["written"]) == (WALL, written)
        assert story["used"]["wall_s"] == story["requested"]["wall_s"] == 10
        assert any("inferred" in note for note in story["result"]["notes"])
        assert WALL in ce.run("explain", ID)

    see("INLRMS", written=False)
    assert job.result is None and job.diag.read_text() == ""
    ce.scan()
    ce.queue_is_down = True
    see("INLRMS", written=True)
    ce.take_result(job)
    see("FINISHED", written=True)
    ce.state.rename(ce.root / "lost")
    see("FINISHED", written=True)
    (ce.root / "lost").rename(ce.state)
    job.status.unlink()
    see(None, written=True)


def test_a_batch_id_that_was_used_before_means_the_live_job(ce):
    old = ce.ended(ID, "12", accepted_at=1000)
    ce.scan()
    ce.take_result(old)
    ce.add("zyxwvutsr987", "12")
    ce.listed["12"] = Listed(State.RUNNING)
    assert ce.ask("explain", "12")["grid_id"] == "zyxwvutsr987"
    assert ce.ask("explain", ID)["result"]["line"] == "0"


def test_a_rerun_does_not_show_the_first_runs_result(ce):
    ce.ended(ID, "12")
    ce.scan()
    ce.add(ID, "13").path("lrms_done").unlink()
    story = ce.ask("explain", ID)
    assert (story["batch_state"], story["result"]) == ("waiting_for_accounting", None)


def test_a_job_that_is_not_submitted_yet(ce):
    ce.add(ID, "", state="PREPARING")
    story = ce.ask("explain", ID)
    assert (story["arex_state"], story["batch_state"]) == ("PREPARING", None)


def test_a_pilots_finding_is_in_explain_and_in_nodes(ce):
    output = shutil.copy(PILOT, ce.sessions)
    job = ce.ended(ID, "12", diag="exitcode=1\n", grami=f"joboption_stdout={output}\n")
    ce.scan()
    ce.take_result(job)
    (fault,) = ce.ask("nodes")["hosts"][0]["faults"]
    assert (fault["kind"], fault["jobs"]) == ("pilot test validate_node.sh failed", 1)
    assert "Free space in /scratch is 12 MB" in ce.run("explain", ID)
    shutil.rmtree(ce.state)
    assert ce.ask("explain", ID)["result"]["finding"] == fault["latest_words"]


def test_a_session_directory_that_hangs_is_named(ce, monkeypatch):
    ce.ended(ID, "12")
    monkeypatch.setattr("scanner.passes.workers.DEADLINE_S", 0.3)
    monkeypatch.setattr("scanner.arc.diag_file.read", lambda *_: time.sleep(60))
    assert ce.ask("explain", ID, status=1)["batch_state"] == "ended"
    assert f"{ID}.diag: it gave no answer" in ce.complaint


@pytest.mark.parametrize("name", ["99", "", "../../arc.conf", "x" * 5000, "\udcff\x1b", "' OR 1"])
def test_an_unknown_id_is_one_line(ce, name):
    ce.ended(ID, "12")
    ce.scan()
    assert ce.run("explain", name, status=2) == ""
    assert ce.complaint.startswith("arcscan: no job ") and ce.complaint.count("\n") == 1


def test_lines_are_read_as_arex_reads_them():
    lines = ["", "0 \n", "271 job killed: vmem\n", "-1", "oops"]
    expected = [
        ResultLine(0),
        ResultLine(0),
        ResultLine(271, "job killed: vmem"),
        ResultLine(-1),
        ResultLine(-1, "oops"),
    ]
    assert list(map(parse_line, lines)) == expected


@given(st.text(), st.integers(0, 10**9))
def test_the_last_figure_of_a_diag_counts_whatever_precedes_it(text, seconds):
    assert accounted(f"{text}\nwalltime=7\nWallTime={seconds}.9s\n")["wall_s"] == seconds
    assert parse_line(f"{seconds} {text}").code == seconds
