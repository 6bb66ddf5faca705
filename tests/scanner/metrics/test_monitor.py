"""The exporter, as the program that a resident scanner starts."""

import socket
import sys
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import psutil
import pytest

from scanner.history.recorder import Recorder
from scanner.history.store import Store
from scanner.metrics.exporter import run_scheduled
from scanner.metrics.monitor import Monitor
from scanner.passes.observer import PassSummary
from scanner.settings import Scheduled
from scanner.site import Site
from tests.waiting import wait_for


class Watched:
    """The monitor of a CE that runs fork jobs, which another program can load too."""

    def __init__(self, root, settings):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = free.getsockname()
        self.file = root / "arcscan.prom"
        self.site = fork_site(
            root, f"metrics_listen = {self.address[1]}\nmetrics_file = {self.file}\n{settings}"
        )
        self.recorder = Recorder(self.site, resident=True)
        self.monitor = Monitor(self.site, self.recorder)

    def scrape(self):
        self.monitor.idle()
        client = HTTPConnection(*self.address, timeout=10)
        with suppress(ConnectionError), closing(client):
            client.request("GET", "/metrics")
            return client.getresponse().read().decode()
        return ""

    def close(self):
        self.monitor.close()
        self.monitor._exporter.wait(20)


def fork_site(root, settings=""):
    (root / "control/processing").mkdir(parents=True)
    (root / "arc.conf").write_text(f"[lrms]\nlrms = fork\n[arex]\ncontroldir = {root}/control\n")
    (root / "arcscan.conf").write_text(f"state_dir = {root}/state\n{settings}\n")
    return Site(str(root / "arc.conf"), str(root / "arcscan.conf"))


def test_it_serves_writes_and_comes_back_after_a_kill(tmp_path, monkeypatch):
    monkeypatch.setattr("scanner.metrics.monitor._RESTART_AFTER_S", 0)
    with closing(Watched(tmp_path, "")) as ce:
        for observer in ce.recorder, ce.monitor:
            observer.passed(PassSummary(1000, 0.5, {"running": 3}))
        wait_for(lambda: 'arcscan_jobs{state="running"} 3' in ce.scrape())
        with ExitStack() as silent_clients:
            for _ in range(100):
                silent_clients.enter_context(socket.create_connection(ce.address))
            assert 'arcscan_jobs{state="running"} 3' in ce.scrape()
        (tmp_path / "arcscan.conf").write_text("spoilt since the scanner read it")
        ce.monitor._exporter.kill()
        with pytest.raises(ChildProcessError):
            wait_for(ce.monitor.idle)
        wait_for(lambda: "arcscan_backend_up 1" in ce.scrape())
        ce.recorder.passed(PassSummary(1060, 0.5, {}, "down"))
    written = ce.file.read_text()
    assert "arcscan_last_success_timestamp_seconds 1000" in written
    assert "arcscan_backend_up 0" in written and ce.file.stat().st_mode & 0o777 == 0o644
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(ce.address)


def test_a_port_that_is_taken_is_in_the_file_and_the_store_until_it_is_free(tmp_path):
    gauge = 'arcscan_export_ok{setting="metrics_listen"} '
    with closing(Watched(tmp_path, "")) as ce:
        ce.recorder.passed(PassSummary(1000, 0.5, {}))
        with socket.create_server(ce.address):
            wait_for(lambda: ce.monitor.idle() or Store(ce.site).troubles(), 30)
            assert "already in use" in Store(ce.site).troubles()["metrics_listen"]
            wait_for(lambda: ce.file.exists() and f"{gauge}0" in ce.file.read_text(), 30)
        wait_for(lambda: f"{gauge}1" in ce.scrape() and not Store(ce.site).troubles(), 30)


def test_bad_lines_are_logged_and_the_rest_of_the_schedule_runs(tmp_path, capfd):
    lines = "[schedule]\nwn = 1h nodes\ntypo = 1h nodse\nwn = 2h nodes\nno sign"
    wanted = ['arcscan_nodes{health="ok",schedule="wn"} 0', 'exit_status{schedule="typo"} 2']
    with closing(Watched(tmp_path, lines)) as ce:
        wait_for(lambda: all(each in ce.scrape() for each in wanted), 30)
        said = []
        wait_for(
            lambda: (
                ce.monitor.idle() or said.append(capfd.readouterr().err) or "nodse" in "".join(said)
            )
        )
    for words in (
        "line 6: argument COMMAND: invalid choice",
        "line 7: wn is set",
        "line 8: expected",
    ):
        assert "".join(said).count(words) == 1


def test_a_run_that_hangs_ends_with_the_exporter(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        pool = f"127.0.0.1:{silent.getsockname()[1]}"
        with closing(Watched(tmp_path, f"[schedule]\nx = 1h glidein sites -p {pool}")) as ce:
            ce.monitor.idle()
            silent.settimeout(30)
            asker, _ = silent.accept()
            children = psutil.Process(ce.monitor._exporter.pid).children(recursive=True)
        with asker:
            asker.settimeout(10)
            while asker.recv(1000):  # until whoever asked has gone
                pass
    assert children


@pytest.mark.parametrize(
    ("code", "status", "gauges", "complaint"),
    [
        ("import time; time.sleep(60)", 1, "[]", "gave no answer in 2 s"),
        ("import os; print('[[', flush=True); os.kill(os.getpid(), 9)", 1, "[]", "it was cut off"),
        ("1 / 0", 1, "[]", "ZeroDivisionError: division by zero"),
        ("print('chatter'); print('[1]'); exit('arcscan: late')", 1, "[1]", "late"),
    ],
)
def test_a_run_that_goes_wrong_says_how(tmp_path, monkeypatch, code, status, gauges, complaint):
    monkeypatch.setattr(Scheduled, "deadline_s", 2)
    monkeypatch.setattr(
        "scanner.metrics.exporter.command_line",
        lambda _: [sys.executable, "-Sc", f"from sys import exit; {code}"],
    )
    run, why = run_scheduled(Scheduled("x", 1, (), ""), fork_site(tmp_path))
    assert (run.status, run.gauges) == (status, gauges) and why.endswith(complaint)
