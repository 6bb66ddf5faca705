"""What HTCondor 25's source allows, put into jobs that were recorded on 23.9."""

import os

import pytest

from backends.base import Cause, Job, Limit, Listed, State
from backends.condor import schedd
from backends.condor.backend import CondorBackend
from backends.condor.userlog import read_user_log
from tests.backends.condor.recorded import CASES, replay

JOB = Job("abc", "16", 7001, 7001, "/srv/session", 0)
EVICTION = "004 (016.000.000) 2027-01-02 17:02:03 Job was evicted."


def test_every_status_keeps_its_job(monkeypatch):
    expected = [
        *map(Listed, [State.WAITING, State.RUNNING, State.ENDING, State.ENDING]),
        Listed(State.HELD, "why"),
        *map(Listed, [State.RUNNING, State.SUSPENDED]),
        Listed(State.UNKNOWN, "8"),
        *map(Listed, [State.WAITING, State.WAITING]),
        Listed(State.UNKNOWN, "11"),
    ]
    answer = schedd.Queue(schedd.Paths(), statuses=bytes(range(1, 12)), hold_reasons={5: "why"})
    monkeypatch.setattr(schedd, "read_queue", lambda *_: answer)
    jobs = [JOB._replace(grid_id=f"job{n}", batch_id=str(n)) for n in range(1, 12)]
    assert list(CondorBackend({"condor_config": os.devnull}).queue(jobs).values()) == expected


@pytest.mark.parametrize(
    ("code", "subcode", "start"),
    [
        (34, 102, "271 job killed: vmem"),
        (34, 104, "-1 Job was evicted"),
        (1014, 0, "-1 Job was ev"),
    ],
)
def test_a_job_that_was_requeued_and_not_held(tmp_path, monkeypatch, code, subcode, start):
    vacated = {"VacateReason": '"why"', "VacateReasonCode": code, "VacateReasonSubCode": subcode}
    line = replay("arc7-evicted", tmp_path, monkeypatch, **vacated).result
    assert line.startswith(start) and "why" in line


@pytest.mark.parametrize(
    ("event", "cause", "limit"),
    [
        (f"{EVICTION} Code 1022 Subcode 0", Cause.EVICTED, None),
        (f"{EVICTION} Code 34 Subcode 102", Cause.OVER_LIMIT, Limit.MEMORY),
        (f"{EVICTION} Code 1023 Subcode 0", Cause.KILLED, None),
        ("024 (016.000.000) 2027-01-02 17:02:03 Job reconnection failed", Cause.EVICTED, None),
        ("007 (016.000.000) 2027-01-02 17:02:03 Shadow exception!", Cause.EVICTED, None),
    ],
)
def test_what_stopped_the_job_in_its_user_log(event, cause, limit):
    log = (CASES / "arc7-evicted/condor.userlog").read_text().replace(EVICTION, event)
    ending = read_user_log(JOB, log, 1_798_909_324).ending
    assert (ending.cause, ending.limit) == (cause, limit)
