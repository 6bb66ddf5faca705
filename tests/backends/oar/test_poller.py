"""Endings between passes."""

from types import SimpleNamespace

import pytest

from backends.oar import poller
from backends.oar.backend import OarBackend
from tests.backends.oar.recorded import job

EXITED, OTHERWISE = [2, 6, 15, 25], [3, 8, 10, 12, 16, 24]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(poller, "time", clock)
    return clock


def found(backend, ids):
    return {each.grid_id: each.ending for each in backend.poll([job(each) for each in ids])}


def test_an_exit_is_found_at_once_and_other_endings_when_they_have_settled(oar, clock):
    backend, everybody = OarBackend({}), EXITED + OTHERWISE
    assert found(backend, everybody) == backend.queue([job(each) for each in EXITED])
    clock.now += poller.SETTLING_S
    assert found(backend, everybody) == backend.queue([job(each) for each in everybody])


def test_a_resubmitted_job_is_not_ended_and_costs_one_question(oar2, clock):
    oar2.views["-s"]["22"] = "Running"
    backend = OarBackend({})
    assert found(backend, [2]) == {}
    clock.now += 3600
    oar2.calls.clear()
    assert found(backend, [2]) == {}
    assert len(oar2.calls) == 1


def test_another_jobs_record_is_not_taken(oar):
    assert OarBackend({}).poll([job(6, uid=65533)]) == []


def test_oars_own_programs_are_not_polled():
    assert OarBackend({}).poll_s is None
