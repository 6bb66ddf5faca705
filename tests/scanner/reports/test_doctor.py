import errno
import os
import re
import shutil
import time

import pytest

from backends import process
from backends.base import BackendUnavailable, ConfigError
from scanner.passes.locks import Locks
from scanner.site import Site
from tests.scripted import Scripted


@pytest.fixture
def healthy(ce, monkeypatch):
    """With a child that holds the resident scanner's lock, and a reader on A-REX's FIFO."""
    monkeypatch.setattr(Scripted, "check_accounting", lambda self: "a file")
    ce.arc.mkdir(parents=True)
    (ce.arc / "scan_common.sh").touch()
    (ce.arc / "scan-scripted-job.stock").touch()
    (ce.arc / "scan-scripted-job").write_text("from scanner.cli.scan import scripted\n")
    os.mkfifo(ce.control / "gm.fifo")
    ce.fifo = open(os.open(ce.control / "gm.fifo", os.O_RDWR))  # noqa: SIM115
    ce.scan()
    reader, writer = os.pipe()

    def reside():
        Locks(Site(str(ce.config)).controls[0]).become_resident()
        os.close(writer)
        time.sleep(60)

    ce.resident = process.fork(reside, keep=[writer])
    os.close(writer)
    os.read(reader, 1)
    os.close(reader)
    yield ce
    ce.fifo.close()
    if ce.resident:
        process.kill(ce.resident)


def test_a_healthy_site(healthy):
    answer = healthy.ask("doctor")
    assert answer["ok"] and [check["result"] for check in answer["checks"]] == ["ok"] * 11
    assert healthy.complaint == "" and healthy.ask("status")["resident"] is True


def refuse(self):
    raise BackendUnavailable("the database is down")


def kill_scanner(ce, monkeypatch):
    process.kill(ce.resident)
    ce.resident = None


def quote_the_default_memory(ce, monkeypatch):
    ce.config.write_text(f'{ce.config.read_text()}[queue:grid]\ndefaultmemory = "200"\n')


def stall_scanner(ce, monkeypatch):
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)


def age(path, seconds):
    path.touch()
    os.utime(path, (time.time() - seconds,) * 2)


def leave_a_result(ce, seconds):
    job = ce.ended("job000000001")
    ce.scan()
    age(job.path("lrms_done"), seconds)
    age(ce.control / "processing", seconds)


def report(ce, **fields):
    """As a resident scanner does."""
    with ce.store.changing() as changes:
        changes.put_pass(ce.store.last_pass()._replace(**{"interval_s": 60, **fields}))


def refuse_a_reload(ce, monkeypatch):
    report(ce, config_problem="line 7: odd")
    ce.scan()  # a single pass knows nothing of it


@pytest.mark.parametrize(
    ("name", "words", "harm"),
    [
        ("settings", "did you mean interval", lambda ce, _: ce.configure("intervall = 5")),
        ("settings", "line 3", lambda ce, _: ce.configure("[schedule]\nx = 5m nodez")),
        ("settings", "metrics_listen", lambda ce, _: ce.configure("metrics_listen = yes")),
        ("metrics", "no directory", lambda ce, _: ce.configure("metrics_file = /no/such/file")),
        ("configuration", "No such file", lambda ce, _: ce.config.unlink()),
        ("configuration", "in quotes", quote_the_default_memory),
        ("control directory", "not exist", lambda ce, _: shutil.rmtree(ce.control)),
        ("control directory", "layout", lambda ce, _: (ce.control / "processing/odd").touch()),
        ("batch system", "from scripted", lambda ce, _: setattr(ce, "queue_is_down", True)),
        ("accounting", "database", lambda _, m: m.setattr(Scripted, "check_accounting", refuse)),
        ("A-REX", "not listening", lambda ce, _: ce.fifo.close()),
        ("A-REX", "heartbeat is 8 min old", lambda ce, _: age(ce.control / "gm-heartbeat", 480)),
        ("reload", "old configuration: line 7", refuse_a_reload),
        ("metrics", "in use", lambda ce, _: ce.store.put_troubles({"metrics_listen": "in use"})),
        ("installed", "put the stock", lambda ce, _: (ce.arc / "scan-scripted-job").write_text("")),
        ("installed", "A-REX is not in", lambda ce, _: shutil.rmtree(ce.arc)),
        ("running", "no resident scanner", kill_scanner),
        ("running", "last pass was 60 min ago", stall_scanner),
    ],
)
def test_each_fault_fails_its_own_check_with_a_fix(healthy, monkeypatch, name, words, harm):
    harm(healthy, monkeypatch)
    checks = healthy.ask("doctor", status=1)["checks"]
    (failed,) = [check for check in checks if check["result"] != "ok"]
    assert failed["name"] == name and words in failed["detail"] and failed["fix"]
    shown = name.replace("accounting", "records")
    assert healthy.complaint == f"arcscan: {shown}: {failed['detail']}\n"
    assert healthy.run("doctor", "--nagios", status=2).startswith(f"ARCSCAN CRITICAL - {shown}: ")


def not_ok(ce, status):
    checks = ce.ask("doctor", status=status)["checks"]
    return {check["name"]: check["result"] for check in checks if check["result"] != "ok"}


def test_results_that_wait_fail_an_arex_that_does_nothing_sooner_than_a_busy_one(healthy):
    leave_a_result(healthy, 90)
    assert not_ok(healthy, 1) == {"A-REX": "failed", "jobs": "warning"}
    (healthy.control / "processing").touch()
    assert not_ok(healthy, 0) == {"jobs": "warning"}
    assert healthy.run("doctor", "--nagios", status=1).startswith("ARCSCAN WARNING - jobs: 1 job ")
    age(next(healthy.control.glob("*.lrms_done")), 480)
    assert not_ok(healthy, 1)["A-REX"] == "failed"


def test_the_interval_is_the_running_scanners(healthy, monkeypatch):
    report(healthy, interval_s=7200)
    stall_scanner(healthy, monkeypatch)
    assert "with a pass every 2 h" in healthy.run("doctor")


def test_a_scanner_that_has_just_started_is_not_blamed_for_an_old_pass(healthy):
    report(healthy, started_at=time.time() - 86400)
    assert not_ok(healthy, 0) == {}


def test_straight_after_install_the_scanner_is_about_to_start(healthy):
    kill_scanner(healthy, None)
    report(healthy, started_at=time.time() - 86400)
    assert "about to start" in healthy.run("doctor")
    age(healthy.arc / "scan-scripted-job", 180)
    assert not_ok(healthy, 1) == {"running": "failed"}


def test_a_plugin_has_one_line_with_performance_data(healthy):
    age(healthy.control / "gm-heartbeat", 30)
    (line,) = healthy.run("doctor", "--nagios").splitlines()
    words, figures = line.split(" | ")
    assert words == "ARCSCAN OK - 11 checks" and healthy.complaint == ""
    assert all(re.fullmatch(r"\w+=\d+s?;;;0", each) for each in figures.split())
    assert re.search(r"\brunning=0;.* heartbeat_age=3\ds;", figures)
    healthy.configure("a|b = 1")
    assert healthy.run("doctor", "--nagios", status=2).count("|") == 1


def test_a_plugin_that_cannot_tell_says_unknown(healthy, monkeypatch):
    healthy.run("doctor", "--nagios", "--no-such-option", status=3)
    monkeypatch.setattr(Scripted, "check_accounting", lambda self: 1 / 0)
    assert healthy.run("doctor", "--nagios", status=3).startswith("ARCSCAN UNKNOWN - doctor: ")


def test_what_a_user_may_not_read_is_unknown_and_no_failure(healthy, monkeypatch):
    def forbid(path):
        raise ConfigError(f"cannot read {path}: {os.strerror(errno.EACCES)}")

    monkeypatch.setattr("scanner.site.read_arc_config", forbid)
    monkeypatch.setattr(os, "geteuid", lambda: 7002)
    assert healthy.run("doctor", "--nagios", status=3).startswith("ARCSCAN UNKNOWN - configuration")
    assert not_ok(healthy, 0) == {"configuration": "warning"}


def test_a_lost_store_is_only_a_warning(healthy):
    shutil.rmtree(healthy.state)
    healthy.state.touch()
    assert "warn  history" in healthy.run("doctor")
