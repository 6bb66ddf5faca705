import os
import signal
import time
from contextlib import closing

import psutil
import pytest

from backends import process
from backends.base import Job
from scanner.arc import activity
from scanner.passes import workers
from scanner.passes.workers import Hang, Workers

JOB = Job("job", "1", 7, 7, "/root", 0)


def serve(request):
    """Sleeps on each of some paths, or does as the request says."""
    if request == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if request == "compute":
        until = time.process_time() + 0.005
        while time.process_time() < until:
            pass
        return os.getpid()
    for path, seconds in request:
        activity.touch(path)
        time.sleep(seconds)
    return os.getpid()


@pytest.fixture
def pool():
    with closing(Workers(serve)) as pool:
        yield pool


def replies(pool, requests, avoid=()):
    got, waiting = [], list(requests)
    while waiting or pool.are_busy:
        while waiting and pool.have_room():
            pool.give(waiting.pop(0), JOB, got.append, avoid)
        pool.collect(0.01)
    return got


def test_calls_that_wait_get_many_workers_which_go_when_they_are_idle(pool, clock, monkeypatch):
    before = set(psutil.Process().children())
    # The width alone decides here, however slowly a busy machine starts the workers.
    monkeypatch.setattr(workers, "PATIENCE_S", 60)
    pids = set(replies(pool, [[("/a", 0.2)]] * 100))
    assert workers.MOST_AT_WORK / 2 < len(pids) <= workers.MOST_AT_WORK
    clock(10)
    pool.collect(0)
    process.wait_until_gone(pids, 10)
    assert len(set(psutil.Process().children()) - before) == 1


def test_calls_that_do_not_wait_get_one(pool, monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE_S", 60)
    assert len(set(replies(pool, ["compute"] * 20))) == 1


def test_a_hang_is_named_and_holds_up_no_other_call(pool, monkeypatch):
    monkeypatch.setattr(workers, "DEADLINE_S", 1.5)
    first, last = replies(pool, [[("/quick", 0), ("/hung", 60)], []])
    assert isinstance(first, int) and last == Hang("/hung")


def test_the_deadline_is_for_each_file(pool, monkeypatch):
    monkeypatch.setattr(workers, "DEADLINE_S", 1)
    assert isinstance(*replies(pool, [[("/slow", 0.25)] * 6]), int)


def test_an_avoided_path_and_all_below_it_fail_at_once(pool):
    got = replies(pool, [[("/a/b", 0)], [("/a", 0)], [("/ab", 0)]], avoid=("/a",))
    assert sorted(type(each).__name__ for each in got) == ["TimeoutError", "TimeoutError", "int"]


def test_a_worker_that_dies_costs_only_its_call(pool):
    (death,), (pid,) = replies(pool, ["die"]), replies(pool, [[]])
    assert isinstance(death, ChildProcessError)
    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert isinstance(*replies(pool, [[]]), int)


def test_children_that_cannot_be_killed_count_also_after_a_reload(monkeypatch, clock):
    monkeypatch.setattr(workers, "MOST_FOR_AN_OWNER", 2)
    monkeypatch.setattr(workers, "MOST_IN_A_ROOT", 3)
    monkeypatch.setattr(workers, "MOST_IN_ALL", 4)
    stranger, elsewhere = JOB._replace(uid=8), JOB._replace(uid=9, session_root="/other")
    with monkeypatch.context() as patch:
        patch.setattr(os, "kill", lambda *_: None)
        seen = []
        for job in JOB, JOB, stranger, elsewhere:
            with closing(Workers(serve)) as pool:
                pool.give([("/hung", 60)], job, print)
            seen.append([Workers(serve).are_full_for(each) for each in (JOB, stranger, elsewhere)])
    pool, pids = Workers(serve), list(process.not_gone())
    try:
        assert seen == [[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]]
        clock(10)
        assert pool.are_stuck_for(JOB)
    finally:
        for pid in pids:
            process.kill(pid, 10)
    pool.collect(0)
    assert not pool.are_full_for(JOB)
