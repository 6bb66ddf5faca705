import json
import os
import shutil

import pytest

from backends.base import Cause, Ending, Listed, NoRecord, Provisional, State
from scanner.cli.scan import scan
from tests.scripted import EXITED, Scripted, ScriptedSite
from tests.site import Site

pytestmark = pytest.mark.usefixtures("without_a_store")

ID, OTHER = "abcdefghi123", "zyxwvutsr987"
RUNNING = Listed(State.RUNNING)


@pytest.fixture(params=[6, 7])
def site(request, tmp_path, monkeypatch):
    return ScriptedSite(tmp_path, monkeypatch, request.param)


def test_an_ended_job_gets_its_diag_its_errors_its_result_and_a_kick(site, capfd):
    job = site.ended(ID, diag="nodename=node7.example.org\nMine=kept\nexitcode=3\n")
    job.write(job.comment, "wrapper said this\n")
    job.write(job.path("diag"), "Benchmark=HEPSPEC:9.5\n")
    os.mkfifo(site.control / "gm.fifo")
    fifo = os.open(site.control / "gm.fifo", os.O_RDWR | os.O_NONBLOCK)
    assert site.scan() == 0
    assert os.read(fifo, 100) == f"{ID}\0".encode()
    assert job.path("lrms_done").read_text() == "3 Job failed with exit code 3\n"
    assert job.diag.read_text().splitlines() == [
        "nodename~node7.example.org",
        "Mine=kept",
        "exitcode=3",
        "# arcscan: begin",
        "Benchmark=HEPSPEC:9.5",
        "LRMSStartTime=20270115080000Z",
        "LRMSEndTime=20270115080010Z",
        "nodename=node7.example.org",
        "Processors=1",
        "WallTime=10s",
        "UserTime=4s",
        "KernelTime=1s",
        "MaxResidentMemory=2000kB",
        "AverageResidentMemory=2000kB",
        "AverageTotalMemory=3000kB",
        "LRMSMessage=Job failed with exit code 3",
        "LRMSExitcode=3",
        "exitcode=3",
        "# arcscan: end",
    ]
    assert job.errors.startswith("submitted\n")
    assert {"wrapper said this", "Scaling = 1.5"} <= set(job.errors.splitlines())
    (logged,) = capfd.readouterr().err.splitlines()
    assert logged.endswith(f"{ID} 1 3 Job failed with exit code 3")


def test_a_live_job_is_untouched_and_nothing_is_logged(site, capfd):
    site.ended(ID)
    site.listed["1"] = RUNNING
    before = site.files()
    assert [site.scan() for _ in range(5)] == [0] * 5
    assert (site.files(), capfd.readouterr().err) == (before, "")


@pytest.mark.parametrize(
    ("state", "finished"),
    [("INLRMS\n", True), ("CANCELING", True), ("PENDING:INLRMS", False), ("SUBMIT", False)],
)
def test_only_two_states_are_scanned(site, state, finished):
    job = site.ended(ID, state=state)
    site.scan()
    assert (job.result is not None) == finished


def test_a_job_of_another_batch_system_is_left_alone(site):
    site.records["1"] = EXITED
    job = Site(site.root, "SLURM", site.layout).add(ID, "1")
    site.scan()
    assert job.result is None


def test_a_scanner_that_is_not_root_handles_only_its_own_jobs(site, monkeypatch):
    job = site.ended(ID)
    monkeypatch.setattr(os, "geteuid", lambda: job.path("local").stat().st_uid + 1)
    site.scan()
    assert job.result is None


@pytest.mark.parametrize("second_id", [ID, OTHER])
def test_several_control_directories_in_either_layout(site, tmp_path, second_id):
    second = Site(tmp_path / "second", "scripted", 13 - site.layout)
    ended, live = site.ended(ID), second.add(second_id, "2")
    site.listed["2"] = RUNNING
    assert site.scan(site.control, second.control) == 0
    assert (ended.result, live.result) == ("0", None)
    site.listed["2"] = EXITED
    site.scan(second.control, site.control)
    assert live.result == "0"


def test_a_result_is_written_once(site):
    site.ended(ID)
    site.scan()
    before = site.files()
    site.records["1"] = EXITED._replace(exit_code=9)
    site.scan()
    assert site.files() == before


def test_an_outage_finishes_nothing(site, clock):
    job = site.ended(ID, diag="exitcode=0\n")
    site.queue_is_down = True
    for _ in range(5):
        assert site.scan("--accounting-wait", 0) == 1
        clock(86400)
    assert job.result is None
    site.queue_is_down = False
    assert (site.scan(), job.result) == (0, "0")


def test_a_job_without_a_record_waits_by_the_clock_and_then_its_diag_decides(site, clock):
    job = site.add(ID, "1", diag="exitcode=4\n")
    for _ in range(20):
        site.scan()
    clock(590)
    site.scan()
    assert job.result is None
    clock(11)
    site.scan()
    assert job.result == "4 Job failed with exit code 4"
    assert "usage may be incomplete" in job.errors
    site.scan()
    assert not list(site.control.glob("*.json"))


@pytest.mark.parametrize("down", ["queue_is_down", "accounting_is_down"])
def test_an_outage_does_not_count_towards_the_wait(site, clock, down):
    job = site.add(ID, "1")
    site.scan()
    setattr(site, down, True)
    assert site.scan() == 1
    clock(7200)
    setattr(site, down, False)
    site.scan()
    assert job.result is None
    clock(601)
    site.scan()
    assert job.result == "-1 Job failed with unknown exit code"


def test_a_job_that_is_listed_again_waits_afresh(site, clock):
    job = site.add(ID, "1")
    site.scan()
    site.listed["1"] = RUNNING
    site.scan()
    clock(7200)
    del site.listed["1"]
    site.scan()
    assert job.result is None


@pytest.mark.parametrize("content", ["", "[]", '{"version": 1, "waits": 3}', '{"version": 99}'])
def test_a_damaged_ledger_only_restarts_the_wait(site, content):
    waiting, ended = site.add(ID, "2"), site.ended(OTHER)
    (site.control / "arcscan-scripted.json").write_text(content)
    assert (site.scan(), waiting.result, ended.result) == (0, None, "0")


def test_a_ledger_of_format_1_is_read(site):
    job = site.add(ID, "1")
    stored = {"version": 1, "waits": {f"{ID} 1": [601, None]}, "holds": {"x 2": [1, "why", False]}}
    (site.control / "arcscan-scripted.json").write_text(json.dumps(stored))
    site.scan()
    assert job.result == "-1 Job failed with unknown exit code"


def test_a_job_that_will_never_have_a_record_does_not_wait(site):
    job = site.ended(ID, ending=NoRecord.NEVER, state="CANCELING")
    site.scan()
    assert job.result == "-1 Job was cancelled"


def test_a_job_cannot_claim_more_time_than_it_has_existed(site):
    job = site.ended(ID, ending=NoRecord.NEVER, diag="WallTime=90000s\nexitcode=0\n")
    site.scan()
    assert "wall time, 90000 s, is not possible" in job.errors


def test_a_held_job_is_reported_once_and_left(site, clock, capfd):
    job = site.add(ID, "1")
    site.listed["1"] = Listed(State.HELD, "disk\nfull")
    for _ in range(3):
        site.scan()
        clock(86400)
    assert capfd.readouterr().err.count("is held: disk full") == 1
    (site.control / "arcscan-scripted.json").unlink()
    site.scan()
    assert (job.result, job.errors.count("is held: disk full")) == (None, 1)


def test_a_site_can_have_held_jobs_removed(site, clock, tmp_path):
    (tmp_path / "settings").write_text(f"remove_held_after = 1h\nstate_dir = {tmp_path}/state\n")
    job = site.add(ID, "1")
    site.listed["1"] = Listed(State.HELD, "no such file")
    for seconds, still_listed in ((0, True), (3500, True), (200, False), (0, False)):
        clock(seconds)
        site.scan("--settings", tmp_path / "settings")
        assert ("1" in site.listed) == still_listed
    assert job.result == "-1 Job was cancelled: it was held for too long; held: no such file"


def test_an_unknown_state_keeps_its_jobs_and_is_logged_once(site, capfd):
    jobs = [site.ended(ID, "1"), site.ended(OTHER, "2")]
    site.listed.update(dict.fromkeys("12", Listed(State.UNKNOWN, "NEW_STATE")))
    site.scan()
    assert [job.result for job in jobs] == [None, None]
    assert capfd.readouterr().err.count("NEW_STATE") == 1


def test_a_dry_run_prints_the_result_and_writes_nothing(site, capfd):
    site.ended(ID, diag="exitcode=2\n")
    site.add(OTHER, "2")
    site.add("heldjob00000", "3")
    site.listed["3"] = Listed(State.HELD, "why")
    before = set(site.root.rglob("*")), site.files()
    assert site.scan("--dry-run") == 0
    assert "lrms_done: 2 Job failed with exit code 2" in capfd.readouterr().out
    site.scan("--dry-run", "--json")
    assert [each["grid_id"] for each in json.loads(capfd.readouterr().out)["results"]] == [ID]
    assert (set(site.root.rglob("*")), site.files()) == before


@pytest.mark.parametrize("name", [f"{ID}.diag", ".diag"])
def test_a_diag_from_inside_the_session_directory_is_copied_and_removed(site, name):
    job = site.ended(ID)
    job.write(job.session / name, "Processors=1\nusedscratch=77\nexitcode=6\n")
    site.scan()
    assert (job.result[0], job.usage["usedscratch"]) == ("6", "77")
    assert not (job.session / name).exists()


@pytest.mark.parametrize("grid_id", ["000000000012", "1e5000000000", "XyZ" * 18])
def test_a_grid_id_is_only_text(site, grid_id):
    job = site.ended(grid_id)
    assert (site.scan(), job.result) == (0, "0")


def test_a_failed_kick_is_logged_and_the_result_stays(site, capfd):
    job = site.ended(ID)
    (site.control / "gm.fifo").write_text("")
    assert (site.scan(), job.result) == (0, "0")
    assert "gm.fifo is not a FIFO" in capfd.readouterr().err


class TestRaces:
    def test_a_returned_diag_has_gone_before_arex_clears_the_directory(self, site, monkeypatch):
        job, seen = site.ended(ID), site.root / "seen"
        job.write(job.session / ".diag", "exitcode=0\n")

        def kick(*_):
            seen.write_text(str(os.listdir(job.session)))
            return ""

        monkeypatch.setattr("scanner.passes.finish.kick", kick)
        assert (site.scan(), job.result, seen.read_text()) == (0, "0", "[]")

    @pytest.mark.parametrize("change", ["moved on", "rerun", "finished by another"])
    def test_a_job_that_changes_while_its_diag_is_written_gets_nothing_more(
        self, site, monkeypatch, change
    ):
        job = site.ended(ID)
        changes = {
            "moved on": lambda: job.set_state("FINISHING"),
            "rerun": lambda: site.add(ID, "2"),
            "finished by another": lambda: job.write(job.path("lrms_done"), "7 theirs"),
        }
        monkeypatch.setattr("scanner.arc.diag_file.complete", lambda *_: changes[change]())
        assert site.scan() == 0
        assert (job.result in (None, "7 theirs"), job.errors) == (True, "submitted\n")

    def test_a_job_submitted_during_the_question_is_not_taken_for_gone(self, site):
        added = []
        site.during_queue = lambda: added.append(site.ended(ID, ending=NoRecord.NEVER))
        site.scan()
        assert added[0].result is None

    def test_a_job_cancelled_during_the_question_is_judged_as_cancelled(self, site):
        job = site.ended(ID, ending=NoRecord.NEVER)
        site.during_queue = lambda: job.set_state("CANCELING")
        site.scan()
        assert job.result == "-1 Job was cancelled"

    def test_a_rerun_does_not_get_the_first_runs_result(self, site):
        job = site.ended(ID)
        site.during_queue = lambda: site.add(ID, "2")
        site.scan()
        assert (job.result, job.diag.read_text()) == (None, "")

    def test_a_job_cleaned_away_leaves_nothing_behind(self, site):
        job, other = site.ended(ID), site.ended(OTHER, "2")

        def clean():
            for path in job.status, job.diag, *map(job.path, ("local", "errors", "grami")):
                path.unlink()

        site.during_queue = clean
        assert (site.scan(), other.result, job.result) == (0, "0", None)
        assert not job.path("errors").exists() and not job.diag.exists()

    def test_a_local_cut_short_anywhere_is_left_for_later(self, site):
        job = site.add(ID, "123")
        site.records = dict.fromkeys(["1", "12", "123"], EXITED)
        whole = job.path("local").read_text()
        ends = [whole.index(key) + len(key) for key in ("localid=1", "localid=123\n", "ondir=/")]
        for end in 0, *ends, whole.index("\ndiskspace"):
            job.write(job.path("local"), whole[:end])
            assert (site.scan(), job.result) == (0, None)
        job.write(job.path("local"), whole)
        site.scan()
        assert job.result == "0"


class TestBadUsage:
    @pytest.fixture
    def refused(self, capfd):
        def check(status, cause):
            (line,) = capfd.readouterr().err.splitlines()
            assert (status, cause in line) == (2, True), line

        return check

    @pytest.mark.parametrize("mode", [["--once"], ["--dry-run"], []])
    def test_a_missing_configuration(self, tmp_path, refused, mode):
        refused(scan("fork", ["--config", f"{tmp_path}/none", *mode]), "none: No such file")

    @pytest.mark.parametrize("mode", [["--once"], []])
    def test_a_missing_control_directory(self, site, refused, mode):
        shutil.rmtree(site.control)
        refused(scan("fork", ["--config", str(site.config), *mode]), "control does not exist")

    @pytest.mark.parametrize("mode", [["--once"], []])
    @pytest.mark.parametrize("stray", ["processing/123.state", "processing/abc.status", "job.1.x"])
    def test_an_unknown_layout(self, site, refused, stray, mode):
        (site.control / stray).touch()
        if "/" not in stray:
            (site.control / "processing").rmdir()
        refused(scan("fork", ["--config", str(site.config), *mode]), "unknown layout")

    def test_an_empty_control_directory_is_valid(self, site):
        assert site.scan() == 0
        shutil.rmtree(site.control)
        site.control.mkdir()
        assert [site.scan(), site.scan()] == [0, 0]


@pytest.mark.parametrize(
    ("state", "has_started", "shared", "result"),
    [
        ("CANCELING", False, "yes", "-1 Job was cancelled"),
        ("CANCELING", True, "yes", None),
        ("CANCELING", False, "no", None),
        ("INLRMS", False, "yes", None),
    ],
)
def test_a_cancelled_job_that_never_started_awaits_no_record_that_cannot_come(
    site, monkeypatch, state, has_started, shared, result
):
    monkeypatch.setattr(Scripted, "records_unstarted_jobs", False)
    site.config.write_text(f"{site.config.read_text()}shared_filesystem = {shared}\n")
    job = site.add(ID, "1", state=state)
    if has_started:
        (job.session / ".comment").touch()
    site.scan()
    assert job.result == result


def test_such_a_job_keeps_the_words_that_the_backend_has_for_it(site, monkeypatch):
    monkeypatch.setattr(Scripted, "records_unstarted_jobs", False)
    offer = Provisional(Ending(Cause.CANCELLED, "Job was cancelled by root"), wait_s=30)
    job = site.ended(ID, ending=offer, state="CANCELING")
    assert (site.scan(), job.result) == (0, "-1 Job was cancelled by root")
