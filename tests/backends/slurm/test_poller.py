"""Endings between passes."""

import calendar
import re
import time
from types import SimpleNamespace

import pytest

from backends.base import Limit
from backends.slurm import database, poller

EXIT0_ENDED_AT, LAST_ENDED_AT = 1798917732, 1798917824


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=EXIT0_ENDED_AT + 1, strftime=time.strftime, gmtime=time.gmtime)
    clock.time = clock.monotonic = lambda: clock.now
    for module in poller, database:
        monkeypatch.setattr(module, "time", clock)
    return clock


def found(slurm, *cases, backend=None, crowd=0):
    others = [slurm.job("exit0")._replace(grid_id="x", batch_id=str(100 + n)) for n in range(crowd)]
    ended = (backend or slurm.backend()).poll([*map(slurm.job, cases), *others])
    return {each.grid_id: each.ending for each in ended}


def window(slurm, edge):
    text = re.search(rf"--{edge}time=(\S+)", slurm.calls("sacct")[-1])[1]
    return calendar.timegm(time.strptime(text, "%Y-%m-%dT%H:%M:%S"))


@pytest.mark.parametrize(("crowd", "queries"), [(0, 1), (1000, 2)])
def test_a_script_that_has_just_exited_needs_only_the_database(slurm, crowd, queries):
    endings = found(slurm, "exit0", "exit3", crowd=crowd)
    assert (len(slurm.calls("sacct")), slurm.calls("squeue")) == (queries, [])
    assert endings == {case: slurm.answer(case) for case in ("exit0", "exit3")}


@pytest.mark.parametrize("case", ["timeout", "node-fail", "preempted", "sigkill", "cancel-held"])
def test_any_other_ending_needs_the_controllers_word(slurm, case):
    assert found(slurm, case) == {case: slurm.answer(case)}
    batch_id = slurm.job(case).batch_id
    queue = re.sub(rf"\n{batch_id}\|\w+", f"\n{batch_id}|PENDING", slurm.recorded("squeue-ended"))
    slurm.prints("squeue", queue)
    assert found(slurm, case) == {}


@pytest.mark.parametrize("why", ["RequeueExit", "RequeueExitHold", "old", "listed again"])
def test_an_exit_is_not_the_end_of_a_job_that_has_been_requeued(slurm, clock, why):
    slurm.edit("squeue", "\n4|FAILED|4294901756|7001|1798917726", "\n4|PENDING|1|7001|1798917730")
    backend = slurm.backend()
    if why == "old":
        clock.now += 20
    elif why == "listed again":
        backend.queue([slurm.job("exit3")])
    else:
        slurm.edit("scontrol", f"{why:24}= (null)", f"{why} = 3")
    assert found(slurm, "exit3", backend=backend) == {}


def test_another_jobs_record_is_not_taken(slurm):
    others = [slurm.job("exit0")._replace(uid=7002), slurm.job("exit3")._replace(accepted_at=2e9)]
    assert slurm.backend().poll(others) == []


def test_a_job_that_the_controller_has_forgotten_is_left_to_the_pass(slurm):
    slurm.prints("squeue", "", "slurm_load_jobs error: Invalid job id specified\n", 1)
    assert list(found(slurm, "timeout", "exit0")) == ["exit0"]
    assert len(slurm.calls("squeue")) == 1


def test_a_look_asks_the_controller_about_only_a_few(slurm):
    endings = found(slurm, "timeout", "node-fail", "preempted", "sigkill", "cancel-held")
    assert len(slurm.calls("squeue")) == 3
    assert list(endings) == ["node-fail", "preempted", "timeout"]  # the latest first


@pytest.mark.parametrize(
    ("jobs", "accounts", "selection"),
    [(2, 1, "--jobs=1,2"), (30, 2, "--user=0,1"), (60, 60, "--allusers")],
)
def test_a_look_asks_the_database_as_narrowly_as_it_can(slurm, jobs, accounts, selection):
    job = slurm.job("exit0")
    slurm.backend().poll([job._replace(batch_id=str(n + 1), uid=n % accounts) for n in range(jobs)])
    assert selection in slurm.calls("sacct")[0].split()


def test_the_window_is_open_to_a_slurm_whose_clock_is_ahead(slurm, clock):
    found(slurm, crowd=1000)
    assert window(slurm, "end") > clock.now + 200


def test_a_record_is_asked_for_by_id_and_only_if_its_job_has_ended(slurm):
    found(slurm, crowd=1000)
    assert len(slurm.calls("sacct")) == 1
    found(slurm, "exit0", crowd=1000)
    by_id = slurm.calls("sacct")[-1]
    assert by_id.endswith("--jobs=3") and "--starttime" not in by_id


def test_among_many_jobs_a_look_that_took_two_queries_gets_twice_the_pause(slurm):
    backend = slurm.backend()
    backend.queue([slurm.job("exit0")] * 1000)
    pauses_s = []
    for cases in [], ["exit0"], []:
        found(slurm, *cases, backend=backend, crowd=1000)
        pauses_s.append(backend.poll_s)
    assert pauses_s == [2.6, 5.2, 2.6]


@pytest.mark.parametrize("skew_s", [-200, 0, 200])
def test_the_window_follows_the_records_and_moves_on_when_idle(slurm, clock, skew_s):
    clock.now = LAST_ENDED_AT + skew_s
    backend = slurm.backend()
    starts = []
    for _ in range(20):
        found(slurm, backend=backend, crowd=1000)
        starts.append(window(slurm, "start") - LAST_ENDED_AT)
        clock.now += 2
    assert starts[0] < -5
    assert -10 < starts[1] <= -5
    assert 0 < starts[-1] < 30
    assert starts == sorted(starts)


def test_without_a_database_only_a_small_listing_is_asked_for(slurm):
    backend = slurm.backend(slurm_use_sacct="no")
    assert found(slurm, "timeout", backend=backend, crowd=1000) == {}
    assert slurm.calls("squeue") == []
    assert found(slurm, "timeout", backend=backend)["timeout"].limit is Limit.WALL
    assert slurm.calls("sacct") == []


def test_without_a_database_a_look_ends_no_live_job_and_no_other_accounts(slurm):
    slurm.moment("busy")
    backend = slurm.backend(slurm_use_sacct="no")
    assert list(found(slurm, "timeout", "requeue", "exit3", backend=backend)) == ["exit3"]
    stranger = slurm.job("exit3")._replace(uid=7002)
    assert backend.poll([stranger]) == backend.poll([slurm.job("exit0"), stranger]) == []


@pytest.mark.parametrize(
    ("use_sacct", "count", "accounts", "interval_s"),
    [
        ("yes", 0, 1, 31),
        ("yes", 2000, 1, 81),
        ("yes", 0, 3, 93),
        ("yes", 9000, 3, 150),
        ("no", 2000, 1, 30),
    ],
)
def test_quiet_passes_ask_no_more_often_than_arcs_scanner(
    slurm, use_sacct, count, accounts, interval_s
):
    backend, job = slurm.backend(slurm_use_sacct=use_sacct), slurm.job("exit0")
    backend.poll([job])
    backend.queue([job._replace(uid=n % accounts) for n in range(count or accounts)])
    assert backend.quiet_interval_s == pytest.approx(interval_s, abs=0.5)
