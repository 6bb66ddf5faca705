"""The operator's commands on a real A-REX and HTCondor. The tests follow one CE's day, in order."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from benchmarks.measure import without_sleep
from tests.live.commands import ESCAPES, ask, checks, not_ok, on_a_terminal, result_kept
from tests.live.condor_ce import JOBS, PILOT_SUMMARY
from tests.live.condor_jobs import CondorJobs
from tests.live.lab import JOB_USER, Lab
from tests.waiting import wait_for

PILOT = f"cat <<'END'\n{PILOT_SUMMARY.replace('space', 'space ' + ESCAPES)}\nEND\nexit 1"
PILOTS = ["pilot1", "pilot2", "pilot3"]
FINDING = "pilot test check_disk.sh failed"
SCANNER = "/usr/share/arc/scan-condor-job"
# The commands' own deadline is 30 s, and doctor takes up to 3 s more to name whom it asked.
LONGEST_S = 45


@pytest.fixture(scope="module")
def lab():
    with Lab("operator") as lab:
        yield lab


@pytest.fixture(scope="module")
def jobs(lab):
    jobs = {name: lab.arcsub(*JOBS[name]) for name in ("wall", "exit5")}
    jobs |= {name: lab.arcsub(PILOT) for name in PILOTS}
    jobs |= {name: lab.arcsub("true", queue="never") for name in ("held1", "held2", "waiting")}
    for job in jobs["held1"], jobs["held2"]:
        reason = f"no space in /pool/{job.batch_id()} {ESCAPES}"
        lab.run("condor_hold", "-reason", reason, job.batch_id())
    for name in "exit5", *PILOTS, "wall":
        result_kept(lab, jobs[name])
    return jobs


def test_doctor_finds_nothing_wrong_and_names_the_schedd(lab, jobs):
    found = checks(lab)
    assert [check["result"] for check in found.values()] == ["ok"] * 11
    assert re.fullmatch(r"schedd ce.lab.test .* lists 3 of 3 .*", found["batch system"]["detail"])


def test_status(lab, jobs):
    status = ask(lab, "status")
    assert {state: n for state, n in status["jobs"].items() if n} == {"waiting": 1, "held": 2}
    (group,) = status["held"]
    assert group["reason"].startswith("no space in /pool/")
    assert {job["grid_id"] for job in group["jobs"]} == {jobs["held1"].id, jobs["held2"].id}
    results = {each["grid_id"]: each["line"] for each in status["recent_results"]}
    assert results == {jobs[name].id: jobs[name].result() for name in ("wall", "exit5", *PILOTS)}
    assert status["resident"] and not status["last_pass"]["outage"]


def test_explain_takes_every_form_of_id_live_or_finished(lab, jobs):
    for job, state in (jobs["held1"], "held"), (jobs["wall"], "ended"):
        for name in job.id, job.url, job.batch_id(), f"{job.batch_id()}.ce.lab.test":
            story = ask(lab, "explain", name)
            assert (story["grid_id"], story["batch_state"]) == (job.id, state)
    held, wall = (ask(lab, "explain", jobs[name].id) for name in ("held1", "wall"))
    assert held["arex_state"] == "INLRMS" and held["hold_reason"].startswith("no space")
    assert (wall["arex_state"], wall["owner"]) == ("FINISHED", JOB_USER)
    assert wall["result"]["line"] == jobs["wall"].result() and wall["result"]["code"] == 271
    assert wall["used"]["wall_s"] >= wall["requested"]["wall_s"] == 8


def test_a_pilots_finding_reaches_the_errors_file_explain_and_nodes(lab, jobs):
    pilot = jobs["pilot1"]
    assert pilot.result() == "1 Job failed with exit code 1"
    assert f"Finding: {FINDING}: Too little space" in pilot.read("errors")
    assert f"{FINDING}: Too little space" in lab.run("arcscan", "explain", pilot.id)
    (host,) = ask(lab, "nodes")["hosts"]
    # These jobs fail on every host that there is, so none is to blame.
    assert (host["host"], host["swallows_jobs"], host["ok"]) == ("ce.lab.test", False, True)
    faults = [(fault["kind"], fault["jobs"]) for fault in host["faults"]]
    assert faults == [(FINDING, 3), ("exit code 5", 1)] and host["node"]["usable"]


def test_metrics(lab, jobs):
    text = lab.run("arcscan", "metrics")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert {
        'arcscan_jobs{state="held"} 2.0',
        'arcscan_results_total{cause="exit_code"} 4.0',
        'arcscan_results_total{cause="over_wall"} 1.0',
        "arcscan_result_delay_seconds_count 5.0",
        "arcscan_backend_up 1.0",
        "arcscan_resident 1.0",
        "arcscan_arex_listening 1.0",
    } <= set(text.splitlines())


@pytest.mark.parametrize("command", ["status", "nodes", "explain held1", "explain pilot1"])
def test_a_jobs_text_cannot_drive_a_terminal_and_the_answer_fits_one(lab, jobs, command):
    words = ["arcscan", *(jobs[word].id if word in jobs else word for word in command.split())]
    piped = lab.run(*words)
    assert "?[2J" in piped and piped.replace("\n", "").isprintable()
    # Our own codes make a table's heading bold.
    shown = re.sub(r"\x1b\[[01]m", "", on_a_terminal(lab, *words))
    assert "?[2J" in shown and shown.replace("\n", "").isprintable()
    # A path is never broken, so that it can be copied.
    assert (
        max(
            len(line)
            for line in shown.splitlines()
            if not re.search("/srv/(control|session)/", line)
        )
        <= 80
    )


def test_watching_redraws_the_screen_until_it_is_interrupted(lab, jobs):
    screens = lab.outside("/srv/screens")
    line = "stty cols 80 rows 24; exec arcscan status --watch --interval 0.2"
    script = ["env", "TERM=xterm", "script", "-qefc", line, "/srv/screens"]
    with lab.popen(*script, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as terminal:
        try:
            wait_for(lambda: screens.exists() and "1 waiting, 2 held" in screens.read_text(), 60)
            lab.run("condor_release", jobs["held2"].batch_id())
            wait_for(lambda: "2 waiting, 1 held" in screens.read_text(), 60)
        finally:
            terminal.communicate(b"\x03", 30)
    sent = screens.read_text()
    assert terminal.returncode == 130 and "Traceback" not in sent
    assert "\x1b]0;" not in sent and "\x1b[?1049l" in sent  # the ordinary screen is put back


def test_a_jobs_owner_is_told_what_only_root_can_know(lab, jobs):
    assert ask(lab, "explain", jobs["held1"].id, user=JOB_USER)["batch_state"] == "held"
    unseen = ["control directory", "A-REX", "running", "history", "jobs"]
    assert not_ok(lab, user=JOB_USER) == dict.fromkeys(unseen, "warning")
    assert "arcscan_arex_listening" not in ask(lab, "metrics", user=JOB_USER)


def test_with_no_scanner_running_a_result_is_foreseen_and_not_written(lab):
    unscanned = CondorJobs(lab, "unscanned", layout=7)
    (ended,), lost = unscanned.submit(["exit 3"]), unscanned.track(unscanned.new_id(), "999999")
    unscanned.wait_until_gone([ended])
    config = "--config", f"{unscanned.root}/arc.conf"
    status = ask(lab, "status", *config)
    assert (status["resident"], status["jobs"]["ended"], status["recent_results"]) == (False, 1, [])
    assert [job["grid_id"] for job in status["waiting_for_accounting"]] == [lost.id]
    story = ask(lab, "explain", ended.cluster, *config)
    assert (story["result"]["code"], story["result"]["written"], ended.result) == (3, False, None)
    assert "no resident one runs" in story["next"]


def fail_in_one_line(lab, jobs, *more):
    """By command, the line. They run side by side, since each may take its whole deadline."""
    commands = [["doctor"], ["status"], ["metrics"], ["compare"], ["explain", jobs["held1"].id]]
    commands += more

    def line(words):
        done = lab.attempt("arcscan", *words, timeout=LONGEST_S)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1), done
        return done.stderr

    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(line, commands))


@contextmanager
def frozen_collector(lab):
    pid = lab.run("pgrep", "-o", "-x", "condor_collecto").strip()
    lab.run("kill", "-STOP", pid)
    try:
        yield
    finally:
        lab.run("kill", "-CONT", pid)


def test_a_frozen_batch_system(lab, jobs):
    with lab.frozen(), frozen_collector(lab):
        *of_schedd, of_collector = fail_in_one_line(lab, jobs, ["nodes"])
    assert all("no answer from" in line and "the schedd" in line for line in of_schedd), of_schedd
    assert "no answer from the batch system: the collector" in of_collector


def test_a_dead_batch_system(lab, jobs):
    with lab.stopped():
        assert all("no answer from" in line for line in fail_in_one_line(lab, jobs))
        assert not_ok(lab) == {"batch system": "failed"}
        assert ask(lab, "status", status=1)["tracked"] == 3
        assert ask(lab, "nodes")["hosts"]
        assert ask(lab, "explain", jobs["wall"].id)["result"]["code"] == 271


def test_a_lost_store_costs_no_result_and_the_files_still_explain_a_job(lab, jobs):
    lab.outside("/srv/state/history.sqlite").write_text("not a database\n" * 100)
    job = lab.arcsub("exit 7")
    assert job.result() == "7 Job failed with exit code 7"
    result_kept(lab, job)
    assert len(ask(lab, "status")["recent_results"]) == 1
    assert ask(lab, "explain", jobs["pilot1"].batch_id())["result"]["finding"].startswith(FINDING)


def test_doctor_sees_the_stock_scanner_come_back_and_compare_judges_it(lab, jobs):
    lab.run("sh", "-c", f"cp -p {SCANNER}.stock {SCANNER}.new && mv {SCANNER}.new {SCANNER}")
    reverted = dict.fromkeys(["installed", "running"], "failed")
    wait_for(lambda: not_ok(lab) == reverted, 30, "our scanner to exit")
    assert "put the stock scanner back" in checks(lab)["installed"]["detail"]
    assert 'arcscan_installed{state="reverted"} 1.0' in lab.run("arcscan", "metrics")

    # Stock compares the memory of all four cores with the request for one.
    misjudged, plain = lab.arcsub(*JOBS["multicore"]), lab.arcsub("exit 5")
    ids = [misjudged.batch_id(), plain.batch_id()]
    wait_for(lambda: not lab.run("condor_q", *ids, "-af", "ClusterId"), 120, every=0.5)
    # A-REX's own copy is asleep for a minute.
    lab.run(*without_sleep(lab), SCANNER, "--config", "/run/arched-arex.cfg", "/srv/control")
    assert "job killed: vmem" in misjudged.finish() and "exit code 5" in plain.finish()

    answer = ask(lab, "compare")
    assert (answer["compared"], answer["finished_by_arcscan"]) == (2, 6)
    (different,) = [job for job in answer["jobs"] if "result" in job["differences"]]
    assert different["grid_id"] == misjudged.id
    assert different["ours"]["message"].startswith("job killed: wall")
    watched = lab.run("arcscan", "compare", "--for", "0.1", "--json").splitlines()
    assert json.loads(watched[-1])["differences"]["result"] == 1


def test_doctor_sees_that_arex_has_stopped(lab):
    lab.run("sh", "-c", "kill -KILL $(cat /run/arched-arex.pid)")
    wait_for(lambda: not_ok(lab).get("A-REX") == "failed", 30, "doctor to miss A-REX")
