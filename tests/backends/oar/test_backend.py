import pwd
import time

import pytest

from backends import accounts, process
from backends.base import (
    BackendUnavailable,
    Cause,
    Description,
    Limits,
    Listed,
    Node,
    NoRecord,
    Provisional,
    State,
    Usage,
)
from backends.oar.backend import OarBackend
from backends.oar.records import UNFINISHED_STATES
from scanner.verdict import Request, Wrapper, decide
from tests.backends.oar.recorded import job

NEVER_STARTED = "-1 Job never started: "
PRE_EMPTED = "-1 Job was pre-empted: OAR needed its best-effort resources"
LINES = {
    1: "0",  # a reservation, whose wall time OAR cut
    2: "0",  # exit 99, and 22 in its place
    5: "0",  # oardel after the end
    6: "3 Job failed with exit code 3",
    7: "137 Job failed with exit code 137",
    8: "-1 Job was killed by SIGKILL",
    9: "-1 Job was killed by SIGSEGV",
    10: "99 Job failed with exit code 99",  # too short to be resubmitted
    11: "127 Job failed with exit code 127",
    12: NEVER_STARTED + "the node could not enter the working directory (WORKING_DIRECTORY)",
    13: NEVER_STARTED + "the node could not open the job's output files (OUTPUT_FILES)",
    15: "0",  # its command is Latin-1
    16: "-1 Job was cancelled by griduser",
    17: "-1 Job was cancelled by griduser",  # while it waited
    24: PRE_EMPTED,
    25: "0",  # pre-empted, and 27 in its place
    29: "0",  # the prologue failed, and 30 ran in its place
}


def answer(batch_id, **changes):
    return OarBackend({}).queue([job(batch_id, **changes)]).get(f"job{batch_id}")


def line(batch_id):
    return decide(Request(), answer(batch_id), Wrapper()).line


def test_endings(oar):
    answers = OarBackend({}).queue([job(each) for each in LINES])
    lines = {each: decide(Request(), answers[f"job{each}"], Wrapper()).line for each in LINES}
    assert lines == LINES


def test_wall_time(oar):
    assert line(3).startswith("271 job killed: wall; used 38 s")
    assert answer(3).limits == Limits(wall_s=10 if oar.version == 2 else None)


def test_a_refused_reservation(oar):
    why = {2: "This reservation could run at 2027-01-02 17:37:15", 3: "OAR names no cause"}
    assert line(19) == NEVER_STARTED + why[oar.version]
    assert answer(19).usage == Usage()


@pytest.mark.parametrize("more_resources", [[], range(6, 99)], ids=["a core", "the whole node"])
def test_a_dead_node_explains_a_kill(oar2, more_resources):
    oar2.views["-f"]["28"]["assigned_resources"] += more_resources
    assert line(28) == "-1 Node fail: OAR killed the job, and node2 is Dead"


@pytest.mark.parametrize("nodes", ["alive", "unknown"])
def test_otherwise_both_causes_of_a_kill_by_root_are_named(oar, nodes):
    oar.nodes = oar.nodes.replace("Dead", "Alive") if nodes == "alive" else ""
    assert line(28) == "-1 Job was cancelled by root: an administrator, or OAR on losing a node"


def test_usage_leaves_cpu_memory_and_a_measured_wall_time_to_the_wrapper(oar):
    times = {"started_at": 1798909717, "ended_at": 1798909720}
    assert answer(23).usage == Usage(**times, cores=4, hosts=("node1", "node2"))
    assert answer(17).usage == Usage()


def test_times_do_not_depend_on_the_zone(oar, time_zone):
    usages = []
    for zone in "UTC0", "AEST-10AEDT,M10.1.0,M4.1.0":
        time_zone(zone)
        usages.append(OarBackend({}).queue([job(6)])["job6"].usage)
    assert usages[0] == usages[1] and usages[0].started_at > 1_798_000_000


def test_other_types_of_resource_are_not_cores(oar2):
    oar2.views["-f"]["23"]["assigned_resources"].append(77)
    oar2.views["-f"]["23"]["wanted_resources"] += "+{type = 'licence'}/resource_id=1"
    assert answer(23).usage.cores == 4


def test_every_state_is_known_and_a_new_one_keeps_its_job(oar):
    assert answer(18).state is State.HELD
    for state in UNFINISHED_STATES:
        oar.views["-s"]["20"] = state
        assert answer(20).state is not State.UNKNOWN
    oar.views["-s"]["20"] = "Migrating"
    assert answer(20) == Listed(State.UNKNOWN, "Migrating")


@pytest.mark.parametrize(("first", "second"), [(2, "22"), (25, "27"), (29, "30")])
def test_a_job_lives_while_its_successor_does(oar, first, second):
    assert answer(first).record.count("\nstate = ") == 2
    oar.views["-s"][second] = "Running"
    assert answer(first) == Listed(State.RUNNING)


def test_oar_3_logs_no_event_for_a_resubmission_after_exit_99(oar3):
    del oar3.views["-e"]["2"][1:]
    assert "\nid = 22\n" in answer(2).record


def test_a_launch_fault_waits_a_while_for_its_resubmission(oar2, monkeypatch):
    record = oar2.views["-f"]["29"]
    del record["events"][1:]
    record["stopTime"] += 1000  # the wait runs from the end, not from the start
    monkeypatch.setattr(time, "time", lambda: record["stopTime"] + 5)
    assert answer(29) == Listed(State.ENDING)
    monkeypatch.setattr(time, "time", lambda: record["stopTime"] + 500)
    assert line(29) == "-1 Node fail: the node's prologue failed (PROLOGUE_ERROR)"


@pytest.mark.parametrize(
    "changes", [{"uid": 4242424}, {"accepted_at": 1798919600}, {"submitted_by": 1798899600}]
)
def test_another_jobs_record_is_rejected_but_a_listed_job_is_not(oar, changes):
    foreign = answer(6, **changes)
    assert (type(foreign), foreign.ending) == (Provisional, None)
    assert ("clock skew" in foreign.reason) == ("uid" not in changes)
    assert answer(20, **changes) == Listed(State.WAITING)


def test_an_account_is_looked_up_once_and_no_answer_ends_no_job(oar2, monkeypatch):
    asked, known, getpwnam = [], {}, pwd.getpwnam
    monkeypatch.setattr(accounts, "_uids", {})
    monkeypatch.setattr(pwd, "getpwnam", lambda name: asked.append(name) or known[name])
    jobs = [job(each) for each in (5, 6, 7)]
    assert list(OarBackend({}).queue(jobs).values()) == [Provisional()] * 3
    (owner,) = asked
    known[owner] = getpwnam(owner)
    for _ in range(2):
        assert [each.exit_code for each in OarBackend({}).queue(jobs).values()] == [0, 3, 137]
    assert len(asked) == 2


def test_an_unknown_id_waits_for_the_wrapper(oar):
    assert list(OarBackend({}).queue([job(99999), job(20)])) == ["job20"]
    assert OarBackend({}).accounting([job(99999)]) == {"job99999": NoRecord.NOT_YET}


def test_silence_is_no_answer(oar2):
    oar2.views = {"-s": {}, "-f": {}}
    with pytest.raises(BackendUnavailable, match="query has failed"):
        answer(6)


def test_a_listing_that_lost_a_job_is_checked(oar2):
    del oar2.views["-s"]["20"]
    assert answer(20) == Listed(State.WAITING)


@pytest.mark.parametrize("damage", [None, "text", {"events": []}])
def test_an_odd_record_keeps_its_own_job_only(oar2, damage):
    jobs = oar2.views["-f"]
    jobs["3"] = {**jobs["3"], **damage} if isinstance(damage, dict) else damage
    answers = OarBackend({}).queue([job(3), job(6)])
    assert answers["job3"].state is State.UNKNOWN
    assert answers["job6"].cause is Cause.EXITED


@pytest.mark.parametrize(
    ("status", "stdout"), [(25, ""), (0, ""), (0, '{"6" : "Term'), (0, "[]"), (0, '{"a": 1}')]
)
def test_what_is_not_a_listing_is_no_answer(monkeypatch, status, stdout):
    monkeypatch.setattr(process, "run", lambda *_: process.Output("oarstat", status, stdout, ""))
    with pytest.raises(BackendUnavailable):
        answer(6)


def test_a_pass_asks_twice_and_details_only_what_has_ended(oar2):
    OarBackend({}).queue([job(each) for each in (6, 18, 20)])
    assert [argv[2:] for argv in oar2.calls] == [["-s", "-j6", "-j18", "-j20"], ["-f", "-j6"]]


def test_long_lists_of_ids_are_split(oar2):
    ids = range(10**9, 10**9 + 25_000)
    oar2.views["-s"] = dict.fromkeys(map(str, ids), "Running")
    assert len(OarBackend({}).queue([job(each) for each in ids])) == len(ids)
    assert [len(argv) - 3 for argv in oar2.calls] == [10_000, 10_000, 5_000]


def test_zero_is_no_id():
    assert [OarBackend({}).batch_id(text) for text in ("0", "00", "070")] == [None, None, "70"]


def test_only_held_jobs_that_are_ours_are_removed(oar):
    others = [job(18, uid=4242424), job(20), job(6)]
    assert OarBackend({}).remove_held(others, 60) == others
    assert OarBackend({}).remove_held([job(18), job(20)], 60) == [job(20)]
    assert [argv for argv in oar.calls if argv[0] == "oardel"] == [["oardel", "18"]]


def test_a_job_that_was_released_between_two_questions_is_not_removed(oar2):
    oar2.views["-f"]["18"]["state"] = "Running"
    assert OarBackend({}).remove_held([job(18)], 60) == [job(18)]


def test_a_held_resubmission_is_removed_on_the_word_of_its_first_attempt(oar2):
    oar2.views["-s"]["27"] = oar2.views["-f"]["27"]["state"] = "Hold"
    oar2.views["-f"]["27"]["submissionTime"] += 86400
    ours = job(25, submitted_by=oar2.views["-f"]["25"]["submissionTime"])
    assert OarBackend({}).remove_held([ours], 60) == []
    assert oar2.calls[-1] == ["oardel", "27"]


def test_node_states(oar):
    node2 = Node(False, "Dead") if oar.version == 2 else Node(True, "Alive")
    assert OarBackend({}).node_states() == {"node1": Node(True, "Alive"), "node2": node2}


def test_only_jobs_that_are_not_over_are_described(oar):
    shown = OarBackend({}).describe_jobs(["18", "6", "4000"])
    assert shown == {"18": Description("18", job(18).uid, ("/run/jobs",))}
    OarBackend({}).cancel(["18"])
    assert oar.calls[-1] == ["oardel", "18"]


def test_other_jobs_are_those_that_were_not_asked_about(oar3):
    backend = OarBackend({})
    backend.notes_others = True
    backend.queue([])
    everybody = set(backend.other_ids())
    backend.queue([job(18)])
    assert everybody - set(backend.other_ids()) == {"18"} and len(everybody) > 1
