import time
from argparse import ArgumentTypeError
from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import ConfigError
from scanner.cli.times import time_argument, until_after

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def _night(monkeypatch, time_zone):
    """Half past three on the night in which summer time began."""
    time_zone(BERLIN)
    monkeypatch.setattr(time, "time", lambda: at("2027-03-28T03:30+02:00"))


@pytest.mark.usefixtures("_night")
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("90", "2027-03-28T03:28:30+02:00"),
        ("2 Hours ago", "2027-03-28T00:30+01:00"),
        ("now", "2027-03-28T03:30+02:00"),
        ("1:00", "2027-03-28T01:00+01:00"),
        ("03:15:20", "2027-03-28T03:15:20+02:00"),
        ("22:00", "2027-03-27T22:00+01:00"),
        ("01:00 UTC", "2027-03-28T01:00+00:00"),
        ("02:00Z", "2027-03-27T02:00+00:00"),
        ("today", "2027-03-28T00:00+01:00"),
        ("yesterday 14:00", "2027-03-27T14:00+01:00"),
        ("2026-07-01", "2026-07-01T00:00+02:00"),
        (" 2026-12-01  02:00 ", "2026-12-01T02:00+01:00"),
        ("2026-12-01T02", "2026-12-01T02:00+01:00"),
        ("2026-12-01T02:00:05.250Z", "2026-12-01T02:00:05+00:00"),
        ("2026-12-01T02:00-05:30", "2026-12-01T02:00-05:30"),
        ("20261201T020000+0900", "2026-12-01T02:00+09:00"),
        ("2026-12-01 02:00:00 CET", "2026-12-01T02:00+01:00"),
        ("2026-10-25 02:30:00 CEST", "2026-10-25T02:30+02:00"),
        ("2026-10-25 02:30:00 CET", "2026-10-25T02:30+01:00"),
    ],
)
def test_each_form(text, expected):
    assert time_argument(text).instant == at(expected)


@pytest.mark.usefixtures("_night")
@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        ("01:00", "04:00", "2027-03-28T04:00+02:00"),
        ("22:00", "01:00", "2027-03-28T01:00+01:00"),
        ("2026-12-01 23:00", "04:00", "2026-12-02T04:00+01:00"),
        ("5d", "01:00", "2027-03-28T01:00+01:00"),
        ("2026-12-01", "2027-01-01", "2027-01-01T00:00+01:00"),
    ],
)
def test_a_time_of_day_ends_the_period_that_has_begun(since, until, expected):
    assert until_after(time_argument(since), time_argument(until)) == at(expected)


def test_a_period_that_ends_before_it_starts_is_refused():
    with pytest.raises(ConfigError, match="is not after --since"):
        until_after(time_argument("1h"), time_argument("2h"))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "-2h",
        "25:00",
        "2027-02-30",
        "01/02/2027",
        "0000-01-01",
        "02:00+99",
        "02:00 XYZ",
        "9" * 999,
    ],
)
def test_what_is_no_time_is_named(text):
    with pytest.raises(ArgumentTypeError, match="is not a time"):
        time_argument(text)


@given(st.from_regex(r"(\d{4}-[01]\d-[0-3]\d)?[T ]?([012]\d:\d\d)?(Z|[+-]\d\d)?", fullmatch=True))
def test_no_text_gives_another_error(text):
    with suppress(ArgumentTypeError):
        assert time_argument(text).words.startswith(("since ", "in the last "))
