"""What is remembered from one pass to the next, through restarts and steps of the clock."""

import errno
import json
import shutil
import time
from pathlib import Path

import pytest

from backends.base import (
    Cause,
    Ending,
    Limit,
    Limits,
    Listed,
    NoRecord,
    Provisional,
    State,
    WrapperDecides,
    foreign_record,
)
from scanner.passes import ledger
from scanner.passes.ledger import Key, Memo, Obstacle, Trouble, load_ledger, save_ledger
from scanner.site import Site
from tests.scripted import EXITED
from tests.site import Site as SiteOnDisk

pytestmark = pytest.mark.usefixtures("without_a_store")

ID, OTHER = "abcdefghi123", "zyxwvutsr987"
RELEASED = Path(__file__).parents[2] / "data/released/arcscan-scripted.json"
TIMED_OUT = Ending(Cause.OVER_LIMIT, limit=Limit.WALL)
WALL = "271 job killed: wall"


@pytest.fixture
def control(ce):
    return Site(str(ce.config)).controls[0]


def stored(ce):
    return ce.control / "arcscan-scripted.json"


def test_the_ledger_that_the_release_wrote_opens_whole(ce, control, monkeypatch):
    shutil.copy(RELEASED, stored(ce))
    monkeypatch.setattr(time, "time", lambda: 1799003800.0)
    monkeypatch.setattr(time, "monotonic", lambda: 5000.0)
    expected = {
        Key("waitingjob00", "3"): Memo(waited_s=300, waiting_since=4900),
        Key("heldjob00000", "2"): Memo(4600, 'disk "quota" \xe9'),
        Key("removedjob00", "1"): Memo(1200, "no such file", removed=True),
    }
    assert load_ledger(control).memos == expected
    save_ledger(control, expected)
    assert load_ledger(control).memos == expected


def test_a_paused_wait_stands_still():
    memo = Memo(waited_s=5, waiting_since=10)
    assert (memo.waited_until(30), memo.paused().waited_until(30)) == (25, 5)


def test_every_field_is_stored(ce, control):
    ending = EXITED._replace(words="w", signal=9, limit=Limit.CPU, limits=Limits(1, 2, 3, 4))
    ending = ending._replace(hold_reason="h", wrapper_decides=WrapperDecides.NEVER)
    memo = Memo(1, "why", True, 2, 3, 4, ending, 5, Obstacle(Trouble.FAULT, "r", "/p", True))
    for kind, fields in ledger._FIELDS.items():
        assert set(fields) == set(kind._fields)
    save_ledger(control, {Key("a b", "1"): memo})
    assert load_ledger(control).memos == {Key("a b", "1"): memo}


@pytest.mark.parametrize(
    "entry",
    [
        {"waited_s": "9"},
        {"waited_s": float("nan")},
        {"held_since": [1]},
        {"ending": {"cause": "exited", "usage": {"hosts": "n1"}}},
        {"ending": {"cause": "exited", "usage": {"hosts": [1]}}},
        {"ending": {"cause": "new"}},
        {"ending": {}},
        {"surprise": 1},
        [],
    ],
)
def test_a_mistyped_entry_costs_only_itself(ce, control, entry):
    save_ledger(control, {Key(OTHER, "2"): Memo(waited_s=601)})
    content = json.loads(stored(ce).read_text())
    stored(ce).write_text(json.dumps(content | {"jobs": content["jobs"] | {f"{ID} 1": entry}}))
    job, other = ce.add(ID, "1"), ce.add(OTHER, "2", diag="exitcode=0\n")
    assert (ce.scan(), job.result, other.result) == (0, None, "0")


@pytest.mark.parametrize("entry", [["9", None], 7, [1, {}]])
def test_a_mistyped_entry_of_format_1_costs_only_itself(ce, entry):
    waits = {f"{ID} 1": entry, f"{OTHER} 2": [601, None]}
    stored(ce).write_text(json.dumps({"version": 1, "waits": waits, "holds": {}}))
    job, other = ce.add(ID, "1"), ce.add(OTHER, "2", diag="exitcode=0\n")
    assert (ce.scan(), job.result, other.result) == (0, None, "0")


def test_hosts_given_as_a_list_cost_nobody_a_result(ce):
    ce.add(ID, "1")
    ce.listed["1"] = EXITED._replace(usage=EXITED.usage._replace(hosts=["n1", "n2"]))
    other = ce.ended(OTHER, "2")
    assert (ce.scan(), other.result, ce.ask("explain", ID)["result"]["line"]) == (0, "0", "0")


def test_a_ledger_that_cannot_be_read_for_now_is_not_replaced(ce, faults, monkeypatch):
    waiting = ce.add(ID, "1")
    ce.listed["1"] = Provisional(TIMED_OUT)
    ce.scan()
    ce.listed, ce.records, before = {}, {"1": NoRecord.NEVER}, stored(ce).read_bytes()
    other = ce.ended(OTHER, "2")
    ce.ended("blockedjob00", "3")
    faults["blockedjob00.diag"] = errno.EIO

    def failing(*_):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(ledger, "open", failing, raising=False)
        assert (ce.scan(), waiting.result, other.result) == (1, None, "0")
    assert stored(ce).read_bytes() == before
    faults.clear()
    assert (ce.scan(), waiting.result) == (0, WALL)


def test_an_unreadable_ledger_holds_up_no_other_directory(ce, monkeypatch, tmp_path):
    def failing_for_the_first(path, *rest):
        if str(path) == str(stored(ce)):
            raise OSError(errno.EIO, "Input/output error")
        return open(path, *rest)

    second = SiteOnDisk(tmp_path / "second", "scripted")
    held, ce.listed["2"] = second.add(OTHER, "2"), Listed(State.HELD, "why")
    save_ledger(Site(str(ce.config)).controls[0], {Key(ID, "1"): Memo(waited_s=1)})
    monkeypatch.setattr(ledger, "open", failing_for_the_first, raising=False)
    ce.scan(ce.control, second.control)
    assert "is held: why" in held.errors


@pytest.mark.parametrize("rebooted", [False, True])
def test_a_step_of_the_clock_ends_no_wait_and_removes_no_job(ce, monkeypatch, rebooted):
    ce.configure("remove_held_after = 30m")
    waiting, _ = ce.add(ID, "1"), ce.add(OTHER, "2")
    ce.listed["2"] = Listed(State.HELD, "why")
    ce.scan()
    wall, steady = time.time, time.monotonic
    monkeypatch.setattr(time, "time", lambda: wall() + 86400)
    if rebooted:
        monkeypatch.setattr(ledger, "_boot_id", lambda: "another")
        monkeypatch.setattr(time, "monotonic", lambda: steady() + 50_000)
    assert ([ce.scan(), ce.scan()], waiting.result, "2" in ce.listed) == ([0, 0], None, True)


def test_a_hold_goes_on_counting_after_a_reboot(ce, clock, monkeypatch):
    ce.configure("remove_held_after = 1h")
    ce.add(ID, "1")
    ce.listed["1"] = Listed(State.HELD, "why")
    for seconds, boot, is_kept in (0, "a", 1), (3000, "a", 1), (0, "b", 1), (700, "b", 0):
        monkeypatch.setattr(ledger, "_boot_id", lambda boot=boot: boot)
        clock(seconds)
        ce.scan()
        assert len(ce.listed) == is_kept


def test_a_restart_of_arex_resets_no_wait(ce, clock):
    job = ce.add(ID, "1", diag="exitcode=0\n")
    ce.scan()
    clock(590)
    (ce.control / "restarting").mkdir()
    away = job.status.rename(ce.control / "restarting" / job.status.name)
    ce.scan()
    away.rename(job.status)
    clock(11)
    assert (ce.scan(), job.result) == (0, "0")


class TestProvisionalEnding:
    @pytest.fixture
    def job(self, ce):
        ce.listed["1"] = Provisional(TIMED_OUT, wait_s=100)
        job = ce.add(ID, "1")
        assert (ce.scan(), job.result) == (0, None)
        return job

    def test_a_record_replaces_it(self, ce, job):
        ce.records["1"] = EXITED
        assert (ce.scan(), job.result) == (0, "0")

    def test_it_is_used_when_its_wait_is_over(self, ce, job, clock):
        for seconds, result in (90, None), (11, WALL):
            clock(seconds)
            assert (ce.scan(), job.result) == (0, result)

    def test_a_record_that_is_set_aside_does_not_lengthen_its_wait(self, ce, job, clock):
        ce.records["1"] = Provisional()
        clock(101)
        assert (ce.scan(), job.result) == (0, WALL)

    def test_it_is_kept_when_the_batch_system_has_forgotten(self, ce, job):
        ce.listed, ce.records = {}, {"1": NoRecord.NEVER}
        assert (ce.scan(), job.result) == (0, WALL)

    def test_it_is_dropped_when_the_job_runs_again(self, ce, job):
        ce.listed["1"] = Listed(State.RUNNING)
        ce.scan()
        ce.listed, ce.records = {}, {"1": NoRecord.NEVER}
        assert (ce.scan(), job.result) == (0, "-1 Job failed with unknown exit code")

    def test_it_waits_a_day_for_records_that_are_away(self, ce, job, clock):
        ce.accounting_is_down, ce.listed = True, {}
        for seconds, result in (86000, None), (401, WALL):
            clock(seconds)
            assert (ce.scan(), job.result) == (1, result)

    @pytest.mark.parametrize(
        ("diag", "result"),
        [("UserTime=3s\nexitcode=0\n", "0"), ("exitcode=0\n", None), ("UserTime=3s\n", None)],
    )
    def test_but_not_if_the_wrapper_recorded_the_usage(self, ce, job, diag, result):
        ce.accounting_is_down, ce.listed["1"] = True, Provisional(EXITED)
        job.write(job.diag, diag)
        assert (ce.scan(), job.result) == (1, result)


@pytest.mark.parametrize(("offset_s", "words"), [(-900, "900 s before"), (900, "900 s after")])
def test_a_record_that_is_set_aside_for_its_time_is_logged_so(ce, control, capfd, offset_s, words):
    ce.add(ID, "1")
    job = control.tracked()[ID]._replace(accepted_at=5000, submitted_by=5000)
    assert foreign_record(job, job.uid, 5000 + offset_s / 3, first_attempt=True) is None
    ce.records["1"] = foreign_record(job, job.uid, 5000 + offset_s, first_attempt=True)
    ce.scan()
    logged = capfd.readouterr().err
    assert words in logged and "clock skew" in logged


def test_a_result_that_arex_has_taken_stays_in_the_errors_file(ce):
    job = ce.ended(ID, "1", diag="exitcode=3\n")
    ce.scan()
    job.path("lrms_done").unlink()
    resumed = "2027-01-04T14:56:44Z Job state change INLRMS -> FINISHING   Reason: Job finished\n"
    job.write(job.path("errors"), job.errors + resumed)
    job.write(job.diag, "exitcode=0\n")
    ce.scan()
    assert (
        job.errors.index("Result: 3 ") < job.errors.index(resumed) < job.errors.index("Result: 0")
    )
