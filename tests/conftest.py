import gc
import os
import signal
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite(
    "tests.agreement", "tests.contract", "tests.crashes", "tests.live.condor_ce", "tests.live.lab"
)
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

LIVE_TESTS = Path(__file__).with_name("live")
LIVE_DEADLINE_S = 600  # that of the other tests is in setup.cfg


def pytest_configure():
    # A shell starts a background command with SIGINT ignored, and every child would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    deadline_s = config.getoption("timeout", None) or LIVE_DEADLINE_S
    for item in items:
        if LIVE_TESTS in item.path.parents:
            item.add_marker(pytest.mark.timeout(deadline_s))  # a test's own marker wins


def pytest_collection_finish():
    gc.freeze()  # or each forked child's collector would touch, and so copy, every test's objects


@pytest.fixture(autouse=True)
def _apart_from_the_host(monkeypatch, tmp_path_factory):
    """No test reads the host's settings or writes its state, and none changes the next one's."""
    directory = Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))
    (directory / "arcscan.conf").write_text(f"state_dir = {directory}/state\n")
    monkeypatch.setenv("ARCSCAN_CONFIG", str(directory / "arcscan.conf"))
    monkeypatch.delenv("ARC_CONFIG", raising=False)
    umask, on_term = os.umask(0o022), signal.getsignal(signal.SIGTERM)
    yield
    os.umask(umask)
    signal.signal(signal.SIGTERM, on_term)
    gc.enable()


@pytest.fixture
def without_a_store(monkeypatch):
    """Its writer is half the cost of a small pass."""
    monkeypatch.setattr("scanner.service.scanner.observers_for", lambda *_: [])


@pytest.fixture
def without_deadlines(monkeypatch):
    """For tests of what records mean. A child for each question would be half of their cost."""
    monkeypatch.setattr("backends.process.call", lambda what, function, *_: function())


@pytest.fixture
def time_zone(monkeypatch):
    """Call it with a POSIX TZ value, which needs no zone database."""

    def switch(zone):
        monkeypatch.setenv("TZ", zone)
        time.tzset()

    yield switch
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def clock(monkeypatch):
    """Call it to let time pass."""
    ahead, wall, steady = [0], time.time, time.monotonic
    monkeypatch.setattr(time, "time", lambda: wall() + ahead[0])
    monkeypatch.setattr(time, "monotonic", lambda: steady() + ahead[0])
    return lambda seconds: ahead.__setitem__(0, ahead[0] + seconds)
