"""Endings that OAR's source allows, beyond the recorded ones."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import Cause, Limits, Usage
from backends.oar.endings import ending, successor
from backends.oar.records import Event, Record, parse_booking, parse_record, parse_resource
from scanner.verdict import Request, Wrapper, decide

BY_OWNER = Event("FRAG_JOB_REQUEST", "User ann requested to frag the job 7")
BY_ROOT = Event("FRAG_JOB_REQUEST", "User root requested to frag the job 7")
OVERRUN = Event("WALLTIME", "[sarko] Job [7] from 100 with 10; current time=120 (Elapsed)")
OVERRUN_IN_2_6 = Event(
    "WALLTIME",
    "Job [2] reached its walltime (start: 1799065687 + walltime:5 > current time: 1799065700)",
)
GRANTED = Event("WALLTIME", " Walltime changed: 0:15:0 (granted: +0:5:0/pending: 0:0:0)")


def ended(state, *events, wait_status=None):
    events = tuple(Event(each, "") if isinstance(each, str) else each for each in events)
    return ending([Record(7, state, wait_status=wait_status, hosts=("n1",), events=events)])


@pytest.mark.parametrize(
    ("state", "events", "cause"),
    [
        ("Error", [GRANTED, BY_OWNER], Cause.CANCELLED),
        ("Error", [GRANTED], Cause.FAILED),
        ("Error", [GRANTED, BY_ROOT, OVERRUN, "EXTERMINATE_JOB"], Cause.OVER_LIMIT),
        ("Error", [BY_ROOT, OVERRUN_IN_2_6], Cause.OVER_LIMIT),
        ("Error", [BY_OWNER, "EXTERMINATE_JOB"], Cause.CANCELLED),
        ("Error", [BY_ROOT, "EXTERMINATE_JOB"], Cause.NODE_FAILURE),
        ("Error", ["OUTPUT_FILES", BY_OWNER], Cause.NEVER_STARTED),
        ("Error", ["SWITCH_INTO_ERROR_STATE", "WORKING_DIRECTOR"], Cause.NEVER_STARTED),
        ("Error", ["EXIT_VALUE_OAREXEC"], Cause.NODE_FAILURE),
        ("Error", ["PING_CHECKER_NODE_SUSPECTED"], Cause.NODE_FAILURE),
        ("Error", ["SERVER_PROLOGUE_TIMEOUT"], Cause.NEVER_STARTED),
        ("Error", ["SWITCH_INTO_TERMINATE_STATE", "SERVER_EPILOGUE_TIMEOUT"], Cause.EXITED),
        ("Terminated", [OVERRUN, "SWITCH_INTO_ERROR_STATE", "EPILOGUE_ERROR"], Cause.OVER_LIMIT),
        ("Terminated", ["EPILOGUE_ERROR"], Cause.EXITED),
    ],
)
def test_events(state, events, cause):
    found = ended(state, *events)
    assert (found.cause, found.exit_code) == (cause, None)


@pytest.mark.parametrize(
    ("events", "after_0", "after_137"),
    [
        ([BY_ROOT, OVERRUN], "0", "271 job killed: wall"),
        (["BESTEFFORT_KILL", BY_ROOT], "0", "-1 Job was pre-empted"),
        (["EXIT_VALUE_OAREXEC"], "0", "-1 Node fail"),
        ([GRANTED], "0", "137 Job failed"),
        ([BY_OWNER], "-1 Job was cancelled", "-1 Job was cancelled"),
        ([BY_ROOT], "-1 Job was cancelled", "-1 Job was cancelled"),
    ],
)
def test_a_script_that_ended_before_the_kill_succeeds_unless_cancelled(events, after_0, after_137):
    for code, start in (0, after_0), (137, after_137):
        assert decide(Request(), ended("Error", *events), Wrapper(code)).line.startswith(start)


def test_an_error_without_a_cause_is_not_blamed_on_memory_which_oar_does_not_limit():
    wrapper = Wrapper(usage=Usage(resident_kb=3000))
    verdict = decide(Request(Limits(resident_kb=2000)), ended("Error", GRANTED), wrapper)
    assert verdict.line == "-1 OAR ended the job in the state Error, and names no cause"


def test_a_killed_job_is_no_success_whatever_its_code():
    assert ended("Error", BY_OWNER, wait_status=0).exit_code is None


@given(st.integers(0, 255), st.integers(1, 64), st.booleans())
def test_wait_status(code, signal, dumped):
    assert ended("Terminated", wait_status=code << 8).exit_code == code
    killed = ended("Terminated", wait_status=signal | dumped << 7)
    assert (killed.exit_code, killed.signal, "core" in killed.words) == (None, signal, dumped)


@pytest.mark.parametrize(
    ("text", "found"), [("(new id = 8", 8), ("7 => -4", None), ("7 => 7", None)]
)
def test_a_successor_is_a_later_id(text, found):
    event = Event("RESUBMIT_JOB_AUTOMATICALLY", text)
    assert successor(Record(7, "Error", events=(event,))) == found


KEYS = st.sampled_from(
    [
        *("id", "Job_Id", "state", "owner", "exit_code", "walltime", "message", "events"),
        *("start_time", "stop_time", "submission_time", "type", "types", "description"),
        *("nodes", "resources", "assigned_resources", "assigned_network_address"),
        *("vlan", "network_address", "resource_id", "available_upto"),
    ]
)
SCALARS = st.none() | st.integers() | st.text(max_size=5) | st.sampled_from(["Running", "default"])
VALUES = SCALARS | st.lists(SCALARS | st.dictionaries(KEYS, SCALARS, max_size=3), max_size=2)


@given(st.dictionaries(KEYS, VALUES))
def test_any_fields_give_values_of_the_right_type(fields):
    record = parse_record(fields)
    assert all(isinstance(slot, int) for slot in record.slots)
    assert ending([record]).record.startswith(f"id = {record.id}\n")
    assert isinstance(parse_resource(fields).usable(0), bool)
    booking = parse_booking(fields)
    assert booking is None or booking.slots
