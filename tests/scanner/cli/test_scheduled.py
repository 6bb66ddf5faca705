"""The [schedule] section, and the other settings that may not stop a scanner."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import ConfigError
from scanner.cli import scheduled
from scanner.settings import listen_address, parse_settings


def test_a_line_of_the_schedule():
    text = "[schedule]\nha = 1h 30 min arcscan glidein compare a b -const 'State == \"Idle\"'"
    (line,) = parse_settings(text, "").schedule
    assert (line.name, line.period_s, line.deadline_s) == ("ha", 5400, 600)
    args = scheduled.parse_scheduled(line.words)
    assert (args.second, args.constraints) == ("b", ['State == "Idle"'])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        *(
            (f"[schedule]\nname = {value}", words)
            for value, words in [
                ("nodes", "not a duration"),
                ("", "not a duration"),
                ("5m", "no command"),
                ("0.1 nodes", "once a second"),
                ("5m nodez", "invalid choice"),
                ("5m glidein", "required"),
                ("5m glidein compare a", "COLLECTOR2"),
                ("5m uninstall", "gives no figures"),
                ("5m scan", "gives no figures"),
                ("5m --version", "gives no figures"),
                ("5m nodes --help", "help cannot"),
                ("5m nodes 'open", "quotation"),
                ("5m condor queue --interval 5", "--interval cannot"),
            ]
        ),
        ("[schedule]\n5m nodes", "expected `name = value`"),
        ("[schedule]\na = 5m nodes\na = 1m nodes", "a is set twice"),
        ("[shedule]", "did you mean schedule?"),
        ("[schedule", "expected `[section]`"),
        ("metrics_listen = yes", "neither PORT nor HOST:PORT"),
        ("metrics_listen 9740", "expected `name = value`"),
        ("metric_listen = 9740", "did you mean metrics_listen?"),
        ("metrics_listen = 1\nmetrics_listen = 2", "set twice"),
        ("metrics_file = here.prom", "not an absolute path"),
    ],
)
def test_a_bad_line_fails_doctor_and_stops_no_pass(ce, text, words):
    ce.configure(text)
    (failed,) = [
        each for each in ce.ask("doctor", status=1)["checks"] if each["name"] == "settings"
    ]
    place = f"{ce.settings}, line {len(text.splitlines()) + 1}: "
    assert failed["result"] == "failed" and failed["detail"].startswith(place)
    assert words in failed["detail"]
    ce.run("scan", "--once")


@pytest.mark.parametrize("text", ["[schedule]\n[slurm", "[schedule]\n[scaner]", "intervall = 1"])
def test_a_mistake_that_bears_on_scanning_is_not_skipped(text):
    with pytest.raises(ConfigError):
        parse_settings(text, "")


@given(st.lists(st.sampled_from(["5m", "1", "nodes", "--since", "--json", "'", "\\", "-h", "é"])))
def test_any_line_is_kept_or_skipped(words):
    settings = parse_settings(f"[schedule]\nname = {' '.join(words)}", "")
    assert len(settings.schedule) + len(settings.skipped) == 1
    for line in settings.schedule:
        with suppress(ConfigError):
            assert scheduled.parse_scheduled(line.words).form == "prometheus"


def test_too_many_series_are_refused(ce, monkeypatch):
    monkeypatch.setattr(scheduled, "MOST_SERIES", 1)
    with pytest.raises(ConfigError, match="series, and the most is 1"):
        scheduled._run(str(ce.config), "", ["nodes"])


def test_metrics_are_served_on_loopback_unless_a_host_is_named():
    texts = ["9740", ":9740", "0.0.0.0:9740", "[::]:9740", "ce.example.org:9740"]
    hosts = ["127.0.0.1", "127.0.0.1", "0.0.0.0", "::", "ce.example.org"]
    assert list(map(listen_address, texts)) == [(host, 9740) for host in hosts]
    for text in ("yes", "0", "70000", "::1", "http://a:1", "a b:1"):
        with pytest.raises(ConfigError, match="metrics_listen"):
            listen_address(text)


@given(st.text("a:[]. 0123٣"))
def test_any_address_is_one_or_an_error(text):
    with suppress(ConfigError):
        assert 0 < listen_address(text).port < 65536
