import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import ConfigError
from backends.text import parse_duration
from scanner.settings import Settings, parse_settings, read_settings

EXAMPLE = Path(__file__).parents[2] / "etc/arcscan.conf"


def test_the_example_shows_the_defaults():
    assert read_settings(str(EXAMPLE)) == Settings()
    uncommented = re.sub(r"(?m)^#(?=\w)", "", EXAMPLE.read_text())
    assert parse_settings(uncommented, "")._replace(backend_options={}) == Settings(interval=60)


@pytest.mark.parametrize(
    "text",
    [
        "accounting_wait=90",
        "\n[Scanner]\r\n  Accounting-Wait =  1m 30s  # why\r\n; a remark\n",
        'accounting_wait = "1.5 minutes"',
        "accounting_wait = 90 ; it's slow, isn't it",
    ],
)
def test_a_file_as_people_type_it(text):
    assert parse_settings(text, "") == Settings(accounting_wait=90)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("\nintervall = 5", "f, line 2: unknown setting 'intervall'; did you mean interval?"),
        ("[scaner]", "f, line 1: unknown section 'scaner'; did you mean scanner?"),
        ("[fork]\nx = 1", "f, line 2: unknown setting 'x'"),
        ("interval 5", "f, line 1: expected `name = value`, found 'interval 5'"),
        ("interval = 5ms", "f, line 1: '5ms' is not a duration, such as 90s, 10m or 2h"),
        ("interval = 0", "f, line 1: '0' must be longer than zero"),
        ("interval = 1\ninterval = 2", "f, line 2: interval is set twice"),
        ("state_dir = here", "f, line 1: 'here' is not an absolute path"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, complaint):
    with pytest.raises(ConfigError) as raised:
        parse_settings(text, "f")
    assert str(raised.value) == complaint


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("'gpu'='YES'", "'gpu'='YES'"),
        ("rack='row #3; left'  # why", "rack='row #3; left'"),
        ('"a # b" ; why', "a # b"),
        ("a#b;c", "a#b;c"),
        ("a\N{NO-BREAK SPACE}b", "a b"),
    ],
)
def test_quotes_and_comments_leave_a_value_whole(typed, value):
    settings = parse_settings(f"[oar]\nproperties = {typed}", "")
    assert settings.backend_options == {"oar_properties": value}


def test_a_file_that_was_asked_for_must_exist(tmp_path):
    with pytest.raises(ConfigError, match="No such file"):
        read_settings(f"{tmp_path}/none")


@given(st.integers(0, 99), st.integers(0, 99), st.integers(0, 99), st.integers(0, 99))
def test_durations(days, hours, minutes, seconds):
    expected = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    assert parse_duration(f"{days}d{hours}H {minutes} min {seconds}s") == expected


@given(st.lists(st.text() | st.text("19.smh -e").map("interval = {}".format)).map("\n".join))
def test_any_text_gives_settings_or_names_a_line(text):
    try:
        settings = parse_settings(text, "f")
    except ConfigError as error:
        assert str(error).startswith("f, line ")
    else:
        assert settings.interval is None or settings.interval > 0
