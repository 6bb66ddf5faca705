import calendar

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import Cause, Limit
from backends.condor.userlog import read_user_log
from tests.backends.condor.recorded import CASES, job_of

JOB = job_of(2)
LOG = (CASES / "arc6-exit3/condor.userlog").read_text()
ENDED_AT = calendar.timegm((2027, 1, 2, 17, 0, 34))
EVICTION = "004 (016.000.000) 2027-01-02 17:02:03 Job was evicted."


def ending_in(log):
    return read_user_log(JOB, log, ENDED_AT).ending


def test_cpu_time_of_days():
    usage = ending_in(LOG.replace("Usr 0 00:00:00", "Usr 12 03:04:05")).usage
    assert usage.user_cpu_s == ((12 * 24 + 3) * 60 + 4) * 60 + 5


@pytest.mark.parametrize(
    ("written", "ended_at"),
    [
        ("2027-01-02 18:00:34", ENDED_AT),
        ("2027-01-02 18:00:34.250", ENDED_AT),
        ("2027-01-02 17:00:34Z", ENDED_AT),
        ("2027-01-02T17:00:34Z", ENDED_AT),
        ("01/02 18:00:34", ENDED_AT),
        ("01/02 17:00:34Z", ENDED_AT),
    ],
)
def test_each_format_of_a_logs_times(time_zone, written, ended_at):
    time_zone("CET-1")
    ending = ending_in(LOG.replace("2027-01-02 17:00:34", written))
    assert (ending.exit_code, ending.usage.ended_at) == (3, ended_at)


def test_events_that_are_repeated_or_missing():
    assert ending_in(LOG + LOG) == ending_in(LOG)
    ending = ending_in(LOG[LOG.index("005 (") :])
    assert (ending.cause, ending.exit_code) == (Cause.EXITED, 3)


def test_a_user_log_from_the_hour_that_repeats(time_zone):
    time_zone("CET-1CEST,M3.5.0,M10.5.0/3")
    log = (
        (CASES / "arc6-exit3/condor.userlog")
        .read_text()
        .replace("2027-01-02 17:", "2027-10-31 02:")
    )
    for utc_hour in 0, 1:
        ended_at = calendar.timegm((2027, 10, 31, utc_hour, 0, 34))
        usage = read_user_log(job_of(2), log, ended_at).ending.usage
        assert (usage.started_at, usage.ended_at) == (ended_at - 6, ended_at)


def test_a_user_log_says_nothing_of_another_run_or_of_a_live_job():
    log = (CASES / "arc6-exit3/condor.userlog").read_text()
    assert read_user_log(job_of(3), log, ENDED_AT).ending is None
    assert read_user_log(job_of(2), log.partition("005 (")[0], ENDED_AT).ending is None


LOG_LINES = (CASES / "arc6-held-released/condor.userlog").read_text().splitlines()


@given(st.lists(st.sampled_from(LOG_LINES) | st.text(), max_size=60))
def test_any_user_log_is_read(lines):
    ending = read_user_log(job_of(15), "\n".join([*lines, "...", *LOG_LINES[-3:]]), ENDED_AT).ending
    assert ending is None or (ending.exit_code is None and (ending.usage.wall_s or 0) >= 0)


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
    ending = read_user_log(job_of(16), log, 1_798_909_324).ending
    assert (ending.cause, ending.limit) == (cause, limit)


def events(*texts):
    """Each as `KIND DAY CLOCK text`."""
    return "".join(f"{text[:3]} (002.000.000) {text[4:]}\n...\n" for text in texts)


def test_a_log_without_years_that_spans_new_year(time_zone):
    time_zone("UTC0")
    log = events(
        "001 12/31 23:00:34 Job executing on host: <192.0.2.9:9618?alias=wn9>",
        "009 01/02 17:00:34 Job was aborted.\n\tvia condor_rm (by user condor)",
    )
    assert ending_in(log).usage.wall_s == 42 * 3600


def test_an_earlier_attempt_gives_neither_the_start_nor_the_end(time_zone):
    time_zone("UTC0")
    log = events(
        "001 2027-01-02 10:00:00 Job executing on host: <192.0.2.8:9618?alias=wn8>",
        "004 2027-01-02 10:00:05 Job was evicted.",
        "001 2027-01-02 16:00:34 Job executing on host: <192.0.2.9:9618?alias=wn9>",
        "009 2027-01-02 17:00:34 Job was aborted.\n\tvia condor_rm (by user condor)",
    )
    usage = ending_in(log).usage
    assert (usage.started_at, usage.ended_at, usage.hosts) == (ENDED_AT - 3600, ENDED_AT, ("wn9",))


@pytest.mark.parametrize(("more", "reason"), [(0, "first"), (1, ""), (2, "second")])
def test_only_the_hold_in_which_a_waiting_job_was_removed_counts(more, reason):
    holds = [
        "012 2027-01-02 10:00:00 Job was held.\n\tfirst\n\tCode 1 Subcode 0",
        "013 2027-01-02 11:00:00 Job was released.",
        "012 2027-01-02 12:00:00 Job was held.\n\tsecond\n\tCode 1 Subcode 0",
    ]
    log = events(*holds[: more + 1], "009 2027-01-02 17:00:34 Job was aborted.")
    assert ending_in(log).hold_reason == reason
