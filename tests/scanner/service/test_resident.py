"""The real resident scanner, on the fork backend."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.site import Site
from tests.waiting import wait_for

SCANNER = Path(sys.executable).with_name("scan-fork-job")
GONE = "4194305"  # above the highest pid


class Residents:
    def __init__(self, root):
        self.site, self.log = Site(root), root / "helperlog"
        self.settings = root / "arcscan.conf"
        self.configure("")
        self.flags = ["--config", str(self.site.config), "--settings", str(self.settings)]
        self.started, self._jobs = [], 0

    def configure(self, text):
        self.settings.write_text(f"state_dir = {self.site.root}/state\n{text}\n")

    def start(self, *more, program=(SCANNER,), **options):
        with open(self.log, "a") as log:
            self.started.append(
                subprocess.Popen([*program, *self.flags, *more], stderr=log, **options)
            )
        return self.started[-1]

    def ended_job(self, site=None):
        self._jobs += 1
        return (site or self.site).add(f"job{self._jobs:09}", GONE, diag="exitcode=0\n")

    def see_it_work(self):
        job = self.ended_job()
        wait_for(lambda: job.result == "0", what="a result")
        return job

    def wait_for_log(self, text):
        wait_for(lambda: self.log.exists() and text in self.log.read_text(), what=text)


@pytest.fixture
def ce(tmp_path):
    residents = Residents(tmp_path)
    yield residents
    for process in residents.started:
        process.kill()
        process.wait()


def test_sigterm_ends_it_although_arex_blocks_signals(ce):
    scanner = ce.start(
        preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    )
    ce.see_it_work()
    children = psutil.Process(scanner.pid).children()
    scanner.terminate()
    assert scanner.wait(10) == 0
    assert children and not any(child.is_running() for child in children)


def test_a_second_scanner_stands_by_and_takes_over_and_no_job_is_written_twice(ce):
    first = ce.start()
    ce.see_it_work()
    ce.start()
    ce.wait_for_log("standing by")
    jobs = [ce.ended_job() for _ in range(60)]
    passes = [ce.start("--once") for _ in range(2)]
    assert [each.wait(30) for each in passes] == [0, 0]
    wait_for(lambda: all(job.id in ce.log.read_text() for job in jobs))
    first.kill()
    ce.wait_for_log("taking over")
    ce.see_it_work()
    log = ce.log.read_text()
    assert {(log.count(job.id), job.errors.count("Result:")) for job in jobs} == {(1, 1)}


def test_it_ends_when_the_arex_that_started_it_is_killed(ce, tmp_path):
    shutil.copy("/bin/sh", tmp_path / "arched")
    arex = ce.start(program=[tmp_path / "arched", "-c", '"$@"; :', "arched", SCANNER])
    ce.see_it_work()
    (scanner,) = psutil.Process(arex.pid).children()
    arex.kill()
    ce.wait_for_log("A-REX has gone")
    wait_for(lambda: not scanner.is_running() or scanner.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize("replacement", [None, "#!/bin/sh\n"])
def test_it_exits_when_it_is_removed_or_replaced(ce, tmp_path, replacement):
    installed = tmp_path / "scan-fork-job"
    installed.symlink_to(SCANNER)
    scanner = ce.start(program=[installed])
    ce.see_it_work()
    installed.unlink()
    if replacement:
        installed.write_text(replacement)
    assert scanner.wait(10) == 0


def test_sighup_takes_up_a_good_configuration_and_refuses_a_bad_one(ce, tmp_path):
    scanner = ce.start()
    ce.see_it_work()
    ce.configure("intervall = 1")
    scanner.send_signal(signal.SIGHUP)
    ce.wait_for_log("keeping the old configuration")
    ce.see_it_work()
    ce.configure("")
    moved = Site(tmp_path / "moved")
    shutil.copy(moved.config, ce.site.config)
    scanner.send_signal(signal.SIGHUP)
    job = ce.ended_job(moved)
    wait_for(lambda: job.result == "0")


def test_it_follows_a_rotated_log_and_a_converted_control_directory(ce):
    scanner = ce.start()
    ce.see_it_work().status.unlink()
    ce.log.rename(f"{ce.log}.1")
    wait_for(lambda: os.readlink(f"/proc/{scanner.pid}/fd/2") == str(ce.log))
    ce.site.layout = 7
    ce.wait_for_log(ce.see_it_work().id)


def test_it_outlives_its_worker_and_its_control_directory(ce):
    scanner = ce.start()
    ce.see_it_work()
    for child in psutil.Process(scanner.pid).children():
        child.kill()
    ce.see_it_work()
    ce.site.control.rename(ce.site.root / "away")
    ce.wait_for_log("cannot scan")
    (ce.site.root / "away").rename(ce.site.control)
    ce.see_it_work()


def test_it_tells_systemd(ce):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0arcscan-test-{os.getpid()}")
        systemd.settimeout(20)
        ce.ended_job()
        ce.start(env={**os.environ, "NOTIFY_SOCKET": f"@arcscan-test-{os.getpid()}"})
        told = [systemd.recv(200).decode() for _ in range(3)]
    assert told == ["READY=1", "WATCHDOG=1", "STATUS=1 ended"]


def test_it_detaches_with_a_pid_file(ce, tmp_path):
    pidfile = tmp_path / "pid"
    pidfile.write_text(f"{GONE}\n")
    ce.site.config.write_text(ce.site.config.read_text() + f"helperlog = {tmp_path}/detached\n")
    assert ce.start("--daemon", "--pidfile", "pid", cwd=tmp_path).wait(20) == 0
    job = ce.see_it_work()
    daemon = psutil.Process(int(pidfile.read_text()))
    try:
        assert ce.start("--daemon", "--pidfile", pidfile).wait(20) == 2
        wait_for(lambda: job.id in (tmp_path / "detached").read_text())
    finally:
        daemon.terminate()
    wait_for(lambda: not pidfile.exists())
