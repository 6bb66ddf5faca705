import pytest

from backends.base import (
    BackendUnavailable,
    Cause,
    ConfigError,
    Limit,
    Listed,
    Node,
    NoRecord,
    Provisional,
    State,
)
from backends.slurm.backend import RECORD_WAIT_S, SlurmBackend

NO_CONTROLLER = "slurm_load_jobs error: Unable to contact slurm controller (connect failure)\n"
NO_DATABASE = "sacct: error: Problem talking to the database: Connection refused\n"


def test_one_squeue_without_ids_and_sacct_in_chunks_for_the_ended_only(slurm):
    slurm.moment("busy")
    backend = slurm.backend()
    gone = [slurm.job("exit0")._replace(grid_id=str(n), batch_id=str(n)) for n in range(100, 1300)]
    listing = backend.queue([slurm.job("timeout"), slurm.job("exit3"), *gone])
    assert set(listing) == {"timeout", "exit3"}
    assert set(backend.accounting(gone).values()) == {NoRecord.NOT_YET}
    [squeue] = slurm.calls("squeue")
    assert "--jobs" not in squeue
    asked = [call.partition("--jobs=")[2].split(",") for call in slurm.calls("sacct")]
    assert [len(batch_ids) for batch_ids in asked] == [500, 500, 200]


def test_live_jobs_need_no_database(slurm):
    slurm.moment("busy")
    assert slurm.answer("timeout-trapped") == Listed(State.RUNNING)
    assert slurm.calls("sacct") == []


def test_ids_are_compared_whole(slurm):
    slurm.edit("squeue", "\n4|FAILED", "\n44|RUNNING")
    assert slurm.answer("exit3").exit_code == 3


@pytest.mark.parametrize(
    ("stdout", "stderr", "status"),
    [
        ("", NO_CONTROLLER, 1),
        ("", "", 0),
        ("JOBID|STATE\n", "slurm_load_jobs error: Socket timed out on send/recv operation\n", 0),
        ("JOBID|STATE\n1|RUNN", "", 0),
        ("This cluster is closed for maintenance\n", "", 0),
    ],
)
def test_a_doubtful_listing_is_no_answer(slurm, stdout, stderr, status):
    slurm.prints("squeue", stdout, stderr, status)
    with pytest.raises(BackendUnavailable, match="squeue"):
        slurm.answer("exit3")


def test_a_complaint_about_slurm_conf_is_no_outage(slurm):
    slurm.prints("squeue", slurm.recorded("squeue-ended"), "squeue: error: Ignoring obsolete X\n")
    assert slurm.answer("exit3").exit_code == 3


@pytest.mark.parametrize("still_listed", [True, False])
def test_a_database_that_is_down_is_an_outage(slurm, still_listed):
    slurm.prints("sacct", "", NO_DATABASE, 1)
    if not still_listed:
        slurm.forget("squeue")
    with pytest.raises(BackendUnavailable, match="Connection refused"):
        slurm.answer("exit3")


@pytest.mark.parametrize(("retries", "calls"), [("", 2), ("0", 1), ("3", 4)])
def test_query_retries(slurm, retries, calls):
    slurm.prints("sacct", "", NO_DATABASE, 1)
    with pytest.raises(BackendUnavailable):
        slurm.answer("exit3", slurm.backend(slurm_query_retries=retries))
    assert (len(slurm.calls("squeue")), len(slurm.calls("sacct"))) == (1, calls)


def test_a_retry_that_succeeds_is_an_answer(slurm):
    sacct = slurm.directory / "sacct"
    sacct.write_text('#!/bin/sh\nmkdir "$0.failed" && exit 1\ncat "$0.out"\n')
    assert slurm.answer("exit3").usage.system_cpu_s == 0.001


@pytest.mark.parametrize("use_sacct", ["yes", "no"])
def test_without_a_database_nothing_is_waited_for(slurm, use_sacct):
    slurm.prints("sacct", "", "Slurm accounting storage is disabled\n", 1)
    backend = slurm.backend(slurm_use_sacct=use_sacct)
    assert slurm.answer("exit3", backend).exit_code == 3
    assert len(slurm.calls("sacct")) == (use_sacct == "yes")
    assert slurm.answer("exit3", backend, batch_id="999") is NoRecord.NEVER
    assert backend.check_accounting() == ""


def test_the_controllers_word_is_provisional_and_needs_no_database(slurm):
    [answer] = slurm.backend().queue([slurm.job("timeout")]).values()
    assert (answer.ending.limit, answer.wait_s) == (Limit.WALL, RECORD_WAIT_S)
    assert slurm.calls("sacct") == []


@pytest.mark.parametrize("slurm", ["22.05", "24.11"], indirect=True)
def test_a_record_whose_batch_step_has_not_arrived_is_provisional(slurm):
    slurm.prints("sacct", slurm.recorded("sacct-busy"))
    slurm.forget("squeue")
    answer = slurm.answer("cancel-running")
    assert isinstance(answer, Provisional)
    assert answer.ending.cause is Cause.CANCELLED


def test_an_earlier_attempt_is_not_the_end(slurm):
    slurm.prints("sacct", slurm.recorded("sacct-busy"))
    slurm.edit("sacct", "10|REQUEUED", "10|NODE_FAIL")
    backend = slurm.backend()
    assert slurm.answer("requeue", backend) is NoRecord.NOT_YET
    slurm.forget("squeue")
    assert slurm.answer("requeue", backend) is NoRecord.NOT_YET


def test_a_job_that_only_the_database_calls_live_has_no_record_yet(slurm):
    slurm.moment("busy")
    slurm.forget("squeue")
    assert slurm.answer("requeue") is slurm.answer("timeout") is NoRecord.NOT_YET


@pytest.mark.parametrize("other", [{"uid": 7002}, {"accepted_at": 1798917726 + 3600}])
def test_another_jobs_record_is_refused_but_its_listing_counts(slurm, other):
    answer = slurm.answer("timeout-trapped", **other)
    if "uid" in other:
        assert answer is NoRecord.NOT_YET
    else:
        assert (answer.ending, "clock skew" in answer.reason) == (None, True)
    slurm.moment("busy")
    assert slurm.answer("timeout-trapped", **other) == Listed(State.RUNNING)


def test_a_broken_row_affects_its_own_job_alone(slurm):
    slurm.edit("squeue", "\n3|COMPLETED|4294901757|", "\n3|COMPLETED|")
    slurm.edit("squeue", "|TimeLimit\n", "|a reason|with\nlines\n")
    slurm.edit("sacct", "\n5|FAILED|", "\n5|FAILED|extra|")
    assert slurm.answer("exit0") == Listed(State.UNKNOWN, "unreadable")
    assert slurm.answer("sigkill") is NoRecord.NOT_YET
    assert slurm.answer("timeout").limit is Limit.WALL
    assert slurm.answer("exit3").exit_code == 3


def test_the_callers_variables_do_not_reach_slurm(slurm, monkeypatch):
    unwanted = ["SQUEUE_USERS", "SACCT_FEDERATION", "SCANCEL_INTERACTIVE", "SLURM_CLUSTERS"]
    for name in *unwanted, "SLURM_CONF", "SLURM_TIME_FORMAT":
        monkeypatch.setenv(name, "x")
    (slurm.directory / "squeue").write_text('#!/bin/sh\nenv >"$0.calls"\ncat "$0.out"\n')
    slurm.answer("exit0")
    seen = dict(line.partition("=")[::2] for line in slurm.calls("squeue"))
    assert not set(unwanted) & set(seen)
    assert (seen["SLURM_CONF"], seen["SLURM_TIME_FORMAT"]) == ("x", "%s")


def test_only_jobs_that_are_held_and_ours_are_removed(slurm):
    slurm.moment("busy")
    slurm.prints("scancel", "")
    others = [slurm.job(case) for case in ("deadline", "timeout", "cancel-held")]
    others.append(slurm.job("node-fail")._replace(uid=0))
    assert slurm.backend().remove_held(others, 60) == others
    assert slurm.calls("scancel") == []
    assert slurm.backend().remove_held([*others, slurm.job("preempted")], 60) == others
    assert slurm.calls("scancel") == ["--state=PENDING 15"]


def test_a_job_that_starts_just_before_scancel_is_not_counted_as_removed(slurm):
    slurm.moment("busy")
    slurm.prints("scancel", "")
    start = f"sed -i s/^15.PENDING/15\\|RUNNING/ {slurm.directory}/squeue.out"
    (slurm.directory / "scancel").write_text(f"#!/bin/sh\n{start}\n")
    assert slurm.backend().remove_held([slurm.job("preempted")], 60) == [slurm.job("preempted")]


def test_other_jobs_are_the_live_ones_that_were_not_asked_about(slurm):
    slurm.moment("busy")
    backend = slurm.backend()
    backend.notes_others = True
    assert list(backend.queue([slurm.job("preempted")])) == ["preempted"]
    assert sorted(map(int, backend.other_ids())) == [1, 2, 9, 10, 14, 16, 17]


def test_the_database_is_named_as_the_source_unless_arc_conf_turns_it_off(slurm):
    assert slurm.backend().check_accounting() == "slurmdbd, through sacct"
    assert slurm.backend(slurm_use_sacct="no").check_accounting() == ""


def test_node_states(slurm):
    slurm.prints("sinfo", slurm.recorded("sinfo") + "a|idle~|none\nb|idle*|none\nc|mixed-|none\n")
    nodes = slurm.backend().node_states()
    assert nodes["node02"] == Node(False, "draining", "bad disk | ticket 12")
    assert [host for host, node in nodes.items() if node.usable] == ["node01", "a", "c"]


@pytest.mark.parametrize(
    ("text", "interval_s", "poll_s"),
    [("", 30, 2), ("30", 30, 2), ("15", 15, 2), ("0", 1, 2), ("31", 31, None)],
)
def test_wakeupperiod(text, interval_s, poll_s):
    backend = SlurmBackend({"slurm_wakeupperiod": text})
    assert (backend.interval_s, backend.poll_s) == (interval_s, poll_s)


@pytest.mark.parametrize(
    "option", ["slurm_bin_path", "slurm_use_sacct", "slurm_query_retries", "slurm_wakeupperiod"]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ConfigError, match=f"^{option}: '-x'"):
        SlurmBackend({option: "-x"})


@pytest.mark.parametrize("text", ["0", "4294967293", "11_2", "11.batch", "1,2"])
def test_an_id_that_would_upset_sacct_is_refused(text):
    assert SlurmBackend({}).batch_id(text) is None


@pytest.mark.parametrize("text", ["1", "4294967292"])
def test_the_lowest_and_the_highest_id_are_taken(text):
    assert SlurmBackend({}).batch_id(text) == text
