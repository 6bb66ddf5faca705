import os
import re
import shutil
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import Cause, Ending, Listed, State
from scanner.arc.past_jobs import ResultLine, accounted, parse_line
from scanner.cli.context import SiteContext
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


def test_a_running_job_has_its_owner_host_and_start(ce):
    job = ce.add(ID, "12")
    job.write(job.path("local"), job.path("local").read_text() + "voms=/cms/Role=x\njobname=fit\n")
    ce.runs("12", job.session, hosts=("node7",), started_at=1_700_000_000)
    story = ce.ask("explain", ID)
    whose = [story[key] for key in ("vo", "subject", "queue", "name")]
    assert whose == ["cms", "/O=Lab/CN=pilot", "grid", "fit"]
    assert (story["hosts"], story["started_at"]) == (["node7"], 1_700_000_000)
    assert re.search(r"Runs on +node7\nStarted +2023-11-14 22:13:20", ce.run("explain", ID))
    ce.runs("12", "/another/jobs/directory", hosts=("node7",))
    assert ce.ask("explain", ID)["hosts"] == []


def failed(ce, code, stderr="", ending=None):
    path = ce.sessions / ID / "err"
    ending = ending or EXITED._replace(exit_code=code)
    diag = "" if code is None else f"exitcode={code}\n"
    job = ce.ended(ID, "12", ending, diag=diag, grami=f"joboption_stderr={path}\n")
    path.write_text(stderr)
    ce.scan()
    ce.take_result(job)
    return job


def test_a_failed_job_has_the_end_of_its_error_output(ce):
    job = failed(ce, 3, "noise\n" * 500_000 + f"  {'x' * 999}\n\x1b[2Jno such dataset\n\n")
    lines = ce.ask("explain", ID)["error_output"]["lines"]
    assert lines == [*["noise"] * 8, f"  {'x' * 298}...", "?[2Jno such dataset"]
    assert "\n  | ?[2Jno such dataset\n" in ce.run("explain", ID)
    (job.session / "err").write_text("")
    job.comment.write_text("the wrapper's words\n")
    assert ce.ask("explain", ID)["error_output"]["lines"] == ["the wrapper's words"]
    (job.session / "err").unlink()
    (job.session / "err").symlink_to(ce.config)
    assert "cannot be read" in ce.run("explain", ID)


def test_a_success_has_no_error_output(ce):
    failed(ce, 0, "a warning\n")
    assert ce.ask("explain", ID)["error_output"] is None


def test_error_output_that_hangs_leaves_the_rest(ce, monkeypatch):
    failed(ce, 3)
    monkeypatch.setattr("scanner.passes.workers.DEADLINE_S", 0.3)
    monkeypatch.setattr("scanner.arc.session.excerpt", lambda *_: time.sleep(60))
    story = ce.ask("explain", ID)
    assert story["result"]["code"] == 3 and "no answer" in story["error_output"]["problem"]


@pytest.mark.parametrize(
    ("code", "ending", "name"),
    [(139, None, "SIGSEGV"), (None, KILLED, "SIGKILL"), (9, None, None), (255, None, None)],
)
def test_a_signal_is_named_once(ce, code, ending, name):
    failed(ce, code, ending=ending)
    signal = ce.ask("explain", ID)["signal"]
    assert (signal and signal["name"]) == name
    assert re.findall(r"SIG[A-Z]+", ce.run("explain", ID)) == ([name] if name else [])


def test_an_exit_code_and_a_hold_reason_are_said_once(ce):
    job = failed(ce, 77)
    assert len(re.findall(r"(?m)^.*\b77\b", ce.run("explain", ID).split("Session")[0])) == 1
    held = Ending(Cause.CANCELLED, "Job was cancelled by ops", hold_reason="over quota")
    job = ce.ended("zyxwvutsr987", "13", held)
    ce.scan()
    ce.take_result(job)
    text = ce.run("explain", "13")
    assert text.count("over quota") == text.count("by ops") == 1


def test_a_refused_job_has_the_refusal(ce):
    job = ce.add(ID, "", state="FINISHED")
    job.write(job.path("local"), job.path("local").read_text() + "failedstate=SUBMIT\n")
    job.write(job.path("failed"), "Job submission to LRMS failed\n")
    shutil.copy(Path(__file__).parents[2] / "data/refusals/slurm.errors", job.path("errors"))
    story = ce.ask("explain", ID)
    assert story["refusal"].startswith("sbatch: error:") and story["refusal"] in ce.run(
        "explain", ID
    )
    assert (story["batch_id"], story["batch_state"]) == (None, None)


def test_the_beginning_of_an_id_will_do_if_it_is_one_jobs(ce):
    failed(ce, 3).status.unlink()
    ce.add("abcdefghX456", "", state="PREPARING")
    story = ce.ask("explain", ID[:10])
    assert (story["grid_id"], story["subject"]) == (ID, "/O=Lab/CN=pilot")
    assert ce.ask("explain", "abcdefghX")["arex_state"] == "PREPARING"
    ce.run("explain", ID[:8], status=2)
    assert "more than one job" in ce.complaint


def test_a_jobs_file_is_found_by_batch_id_without_asking_the_batch_system(ce):
    ce.add(ID, "12", grami=f"joboption_stdout={PILOT}\n")
    ce.during_queue = lambda: pytest.fail("the batch system was asked")
    pieces = SiteContext(str(ce.config)).job_file("12", "joboption_stdout")
    assert b"".join(pieces) == Path(PILOT).read_bytes()
