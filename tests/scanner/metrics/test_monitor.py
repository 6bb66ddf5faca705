"""The schedule, the runs and the exporter."""

import os
import socket
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends import process
from backends.base import ConfigError
from backends.commands import Command, Gauge, Report
from scanner.metrics import runs
from scanner.metrics.monitor import listen_address
from scanner.metrics.schedule import Entry, read_schedule
from scanner.passes.observer import PassSummary
from scanner.service.observers import observers_for
from scanner.settings import Settings, parse_settings
from scanner.site import Site
from tests.waiting import wait_for


def schedule(line):
    return read_schedule(parse_settings(f"[schedule]\n{line}\n", "arcscan.conf"))


def test_a_line_of_the_schedule():
    (entry,) = schedule("ha = 1h 30 min arcscan glidein compare a b -const 'State == \"Idle\"'")
    assert (entry.name, entry.period_s, entry.deadline_s) == ("ha", 5400, 600)
    assert (entry.args.second, entry.args.constraints) == ("b", ['State == "Idle"'])


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("nodes", "not a duration"),
        ("", "not a duration"),
        ("5m", "no command"),
        ("0.1 nodes", "once a second"),
        ("5m nodez", "invalid choice"),
        ("5m glidein", "required"),
        ("5m glidein compare a", "COLLECTOR2"),
        ("5m uninstall", "gives no figures"),
        ("5m nodes --help", "help cannot"),
        ("5m nodes 'open", "quotation"),
        ("5m condor queue --interval 5", "--interval cannot"),
    ],
)
def test_a_bad_line_is_named(value, words, capfd):
    with pytest.raises(ConfigError, match=f"^arcscan.conf, line 2: [^\n]*{words}"):
        schedule(f"name = {value}")
    assert capfd.readouterr() == ("", "")


@given(st.lists(st.sampled_from(["5m", "1", "nodes", "--since", "--json", "'", "\\", "-h", "é"])))
def test_any_line_is_an_entry_or_an_error(words):
    with suppress(ConfigError):
        (entry,) = read_schedule(Settings(schedule=(("name", " ".join(words), "here"),)))
        assert entry.period_s >= 1 and entry.args.form == "prometheus"


def test_metrics_are_served_on_loopback_unless_a_host_is_named():
    texts = ["9740", ":9740", "0.0.0.0:9740", "[::]:9740", "ce.example.org:9740"]
    hosts = ["127.0.0.1", "127.0.0.1", "0.0.0.0", "::", "ce.example.org"]
    assert list(map(listen_address, texts)) == [(host, 9740) for host in hosts]
    for text in ("yes", "0", "70000", "::1", "http://a:1", "a b:1"):
        with pytest.raises(ConfigError, match="metrics_listen"):
            listen_address(text)


@given(st.text("a:[]. 0123٣"))
def test_any_address_is_one_or_an_error(text):
    with suppress(ConfigError):
        assert not text or 0 < listen_address(text)[1] < 65536


def test_a_run_that_hangs_crashes_or_says_too_much_stops_no_other(ce, monkeypatch):
    monkeypatch.setattr(Entry, "deadline_s", property(lambda self: self.period_s))
    monkeypatch.setattr(runs, "MOST_SERIES", 1)
    gauge = Gauge("arcscan_x", "", [({}, 7)])
    works = {
        "hangs": lambda *_: time.sleep(60),
        "crashes": lambda *_: os._exit(0),
        "raises": lambda *_: 1 / 0,
        "floods": lambda *_: [Report(None, gauges=[gauge, gauge])],
        "works": lambda *_: [Report(None, status=1, gauges=[gauge])],
    }
    args = schedule("x = 1 nodes")[0].args
    entries = [
        Entry(name, 0.1 if name == "hangs" else 60, Command("", None, run), args)
        for name, run in works.items()
    ]
    ended = {}
    with closing(runs.Runs(entries, Site(str(ce.config)))) as running:
        while len(ended) < len(works):
            ready = process.readable(running.descriptors, 0.02)
            ended.update({run.name: (run.gauges, why) for run, why in running.advance(ready)})
    assert ended == {
        "hangs": ("[]", "it gave no answer in 0.1 s"),
        "crashes": ("[]", "it was cut off"),
        "raises": ("[]", "division by zero"),
        "floods": ("[]", "it gives 2 series, and the most is 1"),
        "works": ('[["arcscan_x", "", [[{}, 7]]]]', ""),
    }


def test_the_exporter_serves_writes_and_runs_the_schedule(ce, tmp_path, monkeypatch):
    monkeypatch.setattr("scanner.metrics.monitor._RESTART_AFTER_S", 0)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    path = tmp_path / "arcscan.prom"
    ce.configure(f"metrics_listen = {address[1]}\nmetrics_file = {path}\n[schedule]\nwn = 1h nodes")
    recorder, monitor = observers_for(Site(str(ce.config)), resident=True)

    def scrape():
        monitor.idle()
        with suppress(ConnectionError), closing(HTTPConnection(*address, timeout=20)) as client:
            client.request("GET", "/metrics")
            return client.getresponse().read().decode()
        return ""

    with closing(monitor):
        recorder.passed(PassSummary(1000, 0.5, {"running": 3}))
        wait_for(lambda: 'arcscan_nodes{health="ok",schedule="wn"} 0' in scrape())
        with socket.create_connection(address):  # a client that says nothing
            assert 'arcscan_jobs{state="running"} 3' in scrape()
        os.kill(monitor._pid, 9)
        with pytest.raises(ChildProcessError):
            wait_for(monitor.idle)
        recorder.passed(PassSummary(1060, 0.5, {}, "down"))
        wait_for(lambda: "arcscan_backend_up 0" in scrape())
    assert "arcscan_last_success_timestamp_seconds 1000" in path.read_text()
    assert "arcscan_backend_up 0" in path.read_text() and path.stat().st_mode & 0o777 == 0o644
    assert 'arcscan_scheduled_exit_status{schedule="wn"} 0' in ce.run("metrics")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)
