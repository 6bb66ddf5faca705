"""Files and filesystems that hang or crawl delay their own jobs only."""

import signal
import socket
import time

import pytest

from scanner.passes import workers
from tests.live.slow_filesystem import Hang, SlowFilesystem
from tests.live.troubled_site import assert_whole, of


def test_once_finishes_the_jobs_behind_hung_ones(troubled):
    jobs, sessions = troubled.ended(60), troubled.slow(troubled.sessions)
    control = troubled.slow(troubled.control)
    hung, healthy = jobs[:20] + jobs[20::2], jobs[21::2]
    sessions.fault = of(hung[3:], Hang(killable=False), "fsync")
    control.fault = of(hung[:3], Hang(), "open", suffix=".local")
    assert troubled.once() == 1
    assert_whole(healthy)
    assert not any(job.result for job in hung)


@pytest.mark.parametrize("killable", [True, False], ids=["killable", "unkillable"])
def test_a_file_that_hangs_for_good_is_done_without(troubled, killable):
    jobs, sessions = troubled.ended(5), troubled.slow(troubled.sessions)
    sessions.fault = of(jobs, Hang(killable), "open", suffix=".comment")
    troubled.start("--accounting-wait", "1")
    troubled.wait_until(lambda: sessions.hanging)
    troubled.succeed(troubled.ended(20))
    troubled.wait_until(lambda: all(job.result for job in jobs))
    for job in jobs:
        assert (job.result, job.usage["lrmsexitcode"]) == ("0", "0")
        assert "The wrapper's output is missing" in job.errors


def test_children_stay_bounded_through_reloads(troubled):
    jobs, sessions = troubled.ended(100), troubled.slow(troubled.sessions)
    sessions.fault = of(jobs, Hang(killable=False), "write")
    scanner, most = troubled.start(), workers.MOST_FOR_AN_OWNER
    troubled.wait_until(lambda: len(sessions.hanging) >= most)
    for reloads in 1, 2:
        scanner.send_signal(signal.SIGHUP)
        troubled.wait_until(lambda done=reloads: troubled.log.count("been reloaded") == done)
    troubled.succeed(troubled.ended(5, owners=[7002]))
    assert len(sessions.hanging) == most
    sessions.heal()
    troubled.succeed(jobs)
    troubled.wait_until(lambda: len(troubled.children) <= 2)  # a worker, and the store's writer


def test_the_jobs_of_a_root_that_hangs_wait_until_it_is_back(troubled):
    jobs = troubled.ended(150, owners=range(7100, 7110))
    sessions = troubled.slow(troubled.sessions)
    sessions.fault = lambda operation, path: Hang(killable=False)
    troubled.start("--accounting-wait", "1")
    troubled.wait_until(lambda: "session root that is away" in troubled.log)
    time.sleep(4)  # well past the wait for a single file
    assert not any(job.result for job in jobs)
    assert len(sessions.hanging) <= workers.MOST_IN_A_ROOT
    sessions.heal()
    troubled.succeed(jobs)


@pytest.mark.parametrize("name", ["control", "session"])
def test_a_dead_server_is_replaced_while_calls_still_hang_on_it(troubled, name):
    dead, jobs = troubled.slow(troubled.root / name, cache_s=0), troubled.ended()
    troubled.start()
    troubled.succeed(jobs)
    dead.fault = lambda operation, path: Hang(killable=False)
    jobs = troubled.ended(70)
    troubled.wait_until(lambda: dead.hanging and (name == "control" or "again" in troubled.log))
    troubled.namespace.detach(dead.real)
    troubled.namespace.mount(SlowFilesystem(dead.real))
    troubled.succeed(jobs)
    assert dead.hanging


def test_a_slow_pass_starves_no_result(troubled):
    """Were results written only between passes, these would take many passes."""
    jobs = troubled.ended(150)
    troubled.slow(troubled.sessions, latency_s=0.02, sync_s=0.05)
    troubled.start()
    troubled.wait_until(lambda: any(job.result for job in jobs))
    troubled.tell_queue(delay_s=600)
    troubled.succeed(jobs)


def test_the_watchdog_is_fed_while_a_mass_hold_hangs(troubled):
    held, ended = troubled.ended(200), troubled.ended()
    troubled.tell_queue(held=held)
    control = troubled.slow(troubled.control, latency_s=0.002)
    control.fault = of(held, Hang(), "write")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(troubled.root / "notify"))
        systemd.settimeout(30)
        troubled.start(NOTIFY_SOCKET=address, WATCHDOG_USEC="2000000")
        fed = 0
        while fed < 3:
            fed += b"WATCHDOG=1" in systemd.recv(999) and bool(control.hanging)
    troubled.succeed(ended)
    control.heal()
    troubled.wait_until(lambda: all("is held" in job.errors for job in held))
    assert all(job.errors.count("is held") == 1 and not job.result for job in held)
