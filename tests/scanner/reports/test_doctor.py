import os
import shutil
import time

import pytest

from backends import process
from backends.base import BackendUnavailable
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
    assert answer["ok"] and [check["result"] for check in answer["checks"]] == ["ok"] * 9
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
    assert healthy.complaint == f"arcscan: {name}: {failed['detail']}\n"


def test_a_lost_store_is_only_a_warning(healthy):
    shutil.rmtree(healthy.state)
    healthy.state.touch()
    assert "warn  history" in healthy.run("doctor")
