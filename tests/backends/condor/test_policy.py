"""Sites' policies, put into a recorded job's ad and into its user log."""

import re

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.condor.expression import UNDEFINED, Evaluator
from tests.backends.condor.recorded import replay

pytestmark = pytest.mark.usefixtures("without_a_store", "without_deadlines")

NODE = "Error from slot1_7@disk-himem.example.org: "
SWEEP = "JobStatus == 5 && time() - EnteredCurrentStatus > 25"
WALL, CPU, MEMORY = (f"271 job killed: {name}" for name in ("wall", "cput", "vmem"))
REMOVED = "-1 RemoveReason: "


def rule(expression, action="REMOVE"):
    return f"The system macro SYSTEM_PERIODIC_{action} expression '{expression}' evaluated to TRUE"


@pytest.fixture(params=["history", "user log"])
def stopped(request, tmp_path, monkeypatch, time_zone):
    """Returns the result of a job that was removed, after a hold if one is given."""
    time_zone("UTC0")

    def result(reason, hold=None, code=0, subcode=0, case="arc6-admin-rm", **changes):
        def edit(log):
            head = re.split(r"\n00[459] \(", log)[0]
            header = re.findall(r"\(\d+\.000\.000\) \S+ \S+", log)[-1]
            held = f"012 {header} Job was held.\n\t{hold}\n\tCode {code} Subcode {subcode}\n...\n"
            return f"{head}\n{held if hold else ''}009 {header} Job was aborted.\n\t{reason}\n...\n"

        changes |= {"JobStatus": 3, "RemoveReason": quoted(reason)}
        if hold:
            changes |= {"LastJobStatus": 5, "LastHoldReason": quoted(hold)}
            changes |= {"LastHoldReasonCode": code, "LastHoldReasonSubCode": subcode}
        history = request.param == "history"
        return replay(case, tmp_path, monkeypatch, history, edit, **changes).result

    return result


def quoted(text):
    return '"' + text.replace('"', '\\"') + '"'


@pytest.mark.parametrize(
    ("expression", "start"),
    [
        ("JobStatus == 2 && ResidentSetSize > 10 * RequestMemory", MEMORY),
        (f"({SWEEP}) || MemoryUsage > 2 || RemoteWallClockTime > 3 * 24 * 60 * 60", MEMORY),
        (f"({SWEEP}) || MemoryUsage > 2000 || RemoteWallClockTime > 2", WALL),
        ("JobStatus == 2 && (CurrentTime - EnteredCurrentStatus) > 2", WALL),
        ("time() > JobCurrentStartDate + 2", WALL),
        ("RemoteWallClockTime > 2 && 1000 < (ImageSize ?: 0)", MEMORY),
        ("ifThenElse(isUndefined(ResidentSetSize), false, ResidentSetSize > 99) =?= true", MEMORY),
        ('regexp("^grid", Owner) && MY.RemoteWallClockTime > 2', WALL),
        ("RemoteSysCpu + RemoteUserCpu > 5 * RequestCpus || ResidentSetSize > 9000000", CPU),
        ("NordugridQueue == 7", REMOVED),
        ("DiskUsage > 1 || ResidentSetSize > 9000000", REMOVED),
        ("RemoteWallClockTime > 2 && DiskUsage > 1", REMOVED),
        ("RemoteWallClockTime > 2 && RemoteUserCpu < 100", REMOVED),
        ("RemoteWallClockTime > 0 && JobRunCount > 0", REMOVED),
        ("time() - QDate > 2", REMOVED),
        ("ResidentSetSize > ((", REMOVED),
    ],
)
@pytest.mark.parametrize("action", ["REMOVE", "HOLD"])
def test_the_clause_that_held_names_the_limit(stopped, expression, start, action):
    reason = rule(expression, action)
    how = (reason,) if action == "REMOVE" else (rule(SWEEP), reason, 26)
    line = stopped(*how, RemoteUserCpu=9.0)
    assert line.startswith(start) and expression in line


@pytest.mark.parametrize(
    ("hold", "code", "subcode", "start"),
    [
        (NODE + "memory usage exceeded request_memory", 21, 102, MEMORY),
        (NODE + "runtime exceeded maximum (8 seconds)", 21, 103, WALL),
        (NODE + "disk usage exceeded allocated disk", 21, 104, REMOVED),
        (NODE + "CPU usage exceeded request_cpus", 21, 101, REMOVED),
        (NODE + "Job used too much memory", 21, 0, MEMORY),
        (NODE + "memory modules are being replaced", 21, 0, REMOVED),
        (NODE + "Job has gone over cgroup memory limit of 2048 megabytes.", 34, 0, MEMORY),
        (NODE + "Job has exceeded request_disk (8.00 GB).", 34, 0, REMOVED),
        (NODE + "Job has exceeded request_disk (8.00 GB).", 34, 102, REMOVED),
        (NODE + "Worker node is out of memory", 34, 0, REMOVED),
        ("The job exceeded allowed job duration of 0+00:00:08", 46, 0, WALL),
        ("Maximum wallclock time exceeded", 26, 0, WALL),
        ("CPU time limit reached", 26, 0, CPU),
        ("The account is suspended", 26, 0, REMOVED),
        ("over the memory limit (by user condor)", 1, 0, REMOVED),
    ],
)
def test_a_hold_names_a_limit_only_if_it_enforced_one(stopped, hold, code, subcode, start):
    line = stopped(rule(SWEEP), hold, code, subcode)
    assert line.startswith(start) and f"held: {hold}" in line


@pytest.mark.parametrize(
    ("reason", "start"),
    [
        ("Memory limit exceeded", MEMORY),
        ("Too much scratch space", REMOVED),
        ("Memory limit exceeded (by user condor)", REMOVED),
    ],
)
def test_a_removal_in_the_sites_own_words_of_a_job_over_its_wall_time(stopped, reason, start):
    line = stopped(reason, case="arc6-walltime")
    assert line.startswith(start) and reason in line


def test_words_that_name_nothing_leave_it_to_the_jobs_own_limits(stopped):
    assert stopped("Against the site's rules", case="arc6-walltime").startswith(WALL)


def test_the_sites_own_words_name_no_limit_for_a_job_within_its_own(stopped):
    assert stopped("Against the site's rules") == REMOVED + "Against the site's rules"


def test_a_job_that_never_ran_was_over_no_limit(stopped):
    assert stopped("Memory request is too large", case="arc6-cancel-idle").startswith(REMOVED)


@pytest.mark.parametrize(
    ("how", "succeeds"),
    [
        ((rule("RemoteWallClockTime > 2"),), True),
        ((rule(SWEEP), "Job has gone over cgroup memory limit", 34), True),
        ((rule(SWEEP), "Transfer output files failure", 12), False),
        (("via condor_rm (by user condor)",), False),
    ],
)
def test_a_script_that_ran_to_its_end_with_0(stopped, how, succeeds):
    assert (stopped(*how, case="arc6-exit0") == "0") == succeeds


ATTRIBUTES = {"a": "3.0", "b": "a * 2", "c": "0.5", "gone": "undefined"}
NUMBERS = st.recursive(
    st.sampled_from([*ATTRIBUTES, "7.0"]),
    lambda each: st.tuples(each, st.sampled_from("+-*"), each).map(" ".join),
    max_leaves=3,
)
CONDITIONS = st.recursive(
    st.tuples(NUMBERS, st.sampled_from(["<", ">=", "==", "=?=", "=!="]), NUMBERS).map(" ".join),
    lambda each: (
        st.tuples(each, st.sampled_from(["&&", "||"]), each).map(" ".join) | each.map("({})".format)
    ),
    max_leaves=5,
)


@given(CONDITIONS)
def test_a_condition_holds_exactly_when_the_classad_library_says_so(expression):
    ad = classad2.ClassAd({name: classad2.ExprTree(text) for name, text in ATTRIBUTES.items()})
    ours = Evaluator(ATTRIBUTES.get).evaluate(expression).value
    assert ours in (True, False, UNDEFINED)
    assert (ours is True) == (classad2.ExprTree(expression).eval(ad) is True)


@given(st.lists(st.sampled_from([*'()?:,!-*/<{}"', "a", "1", "1e999", '"x"', "||", "int"])))
def test_nonsense_is_unknown_and_no_error(tokens):
    nonsense = " ".join(tokens)
    assert Evaluator(lambda _: nonsense).evaluate(f"{nonsense} ) (").value is None
