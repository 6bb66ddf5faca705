"""`status` and `metrics`, and what holds for every command."""

import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from backends.base import Cause, Ending, Limit, Listed, State, Usage
from backends.commands import Gauge
from scanner.metrics.exposition import exposition
from tests.scripted import EXITED, Scripted

NASTY = 'a\x1b[2Jb\x9b\u202e"} 1\nfake_metric{x="\\'


def samples(text):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


@pytest.fixture
def busy(ce):
    reasons = [f"Error from slot{n}@wn{n}: Failed to open '/srv/{n}/out': No space" for n in (1, 2)]
    listed = [Listed(State.HELD, reason) for reason in [*reasons, NASTY]]
    for number, entry in enumerate([*listed, Listed(State.RUNNING), None], 1):
        ce.add(f"job{number:09}", str(number))
        if entry:
            ce.listed[str(number)] = entry
    ce.ended("job000000006", "6", EXITED._replace(exit_code=3))
    usage = Usage(hosts=(NASTY,))
    ce.ended("job000000007", "7", Ending(Cause.NODE_FAILURE, NASTY + "x" * 200, usage=usage))
    ce.scan()
    return ce


@pytest.mark.parametrize("ce", [6, 7], indirect=True)
def test_status(busy):
    status = busy.ask("status")
    counts = {state: count for state, count in status["jobs"].items() if count}
    assert counts == {"running": 1, "held": 3, "waiting_for_accounting": 1, "ended": 2}
    groups = [sorted(job["batch_id"] for job in group["jobs"]) for group in status["held"]]
    assert groups == [["1", "2"], ["3"]]
    (waiting,) = status["waiting_for_accounting"]
    assert waiting["batch_id"] == "5" and 0 <= waiting["waited_s"] < 60
    assert {each["batch_id"]: each["code"] for each in status["recent_results"]} == {
        "6": 3,
        "7": -1,
    }
    assert status["last_pass"]["jobs"]["held"] == 3 and status["resident"] is False

    shown = busy.run("status")
    assert "7 jobs" in shown and "No space (or similar)" in shown
    assert max(map(len, shown.partition("Waiting for a record")[2].splitlines())) == 80


@pytest.mark.parametrize("is_down", [False, True])
def test_a_job_that_arex_has_moved_on_with_is_not_counted(ce, monkeypatch, is_down):
    monkeypatch.setattr(Scripted, "queue_needs_only_ids", True)
    for number, state in enumerate(["INLRMS", "FINISHING", "FINISHING"], 1):
        ce.add(f"job{number:09}", str(number), state=state)
    ce.listed.update({"1": Listed(State.RUNNING), "2": EXITED})
    ce.queue_is_down = is_down
    status = ce.ask("status", status=int(is_down))
    assert status["tracked"] == 1 and (is_down or sum(status["jobs"].values()) == 1)


def test_watching_follows_the_jobs(busy, monkeypatch):
    def between_looks(seconds):
        if not busy.listed.pop("4", None):
            raise KeyboardInterrupt

    monkeypatch.setattr("scanner.cli.status.time.sleep", between_looks)
    first, second = busy.run("status", "--watch", "--json", status=130).splitlines()
    assert '"running": 1, "s' in first and '"running": 0, "s' in second


@pytest.mark.parametrize(
    "words", ["status", "nodes", "metrics", "compare", "explain 3", "explain 5", "explain 7"]
)
def test_a_command_changes_nothing_and_sends_no_control_character(busy, words):
    before = busy.files(), [path.read_bytes() for path in busy.state.iterdir()]
    assert busy.run(*words.split()).replace("\n", "").isprintable()
    assert (busy.files(), [path.read_bytes() for path in busy.state.iterdir()]) == before


@pytest.mark.parametrize("words", ["status", "metrics", "compare", "explain 4"])
def test_an_outage_is_one_line_and_status_1(busy, words):
    busy.queue_is_down = True
    busy.run(*words.split(), status=1)
    assert busy.complaint == "arcscan: no answer from the batch system: the master is down\n"


def test_metrics(busy, monkeypatch):
    instant = int(time.time())
    monkeypatch.setattr(time, "time", lambda: instant)
    usage = Usage(ended_at=instant - 20)
    busy.ended("job000000008", "8", Ending(Cause.OVER_LIMIT, limit=Limit.WALL, usage=usage))
    before = samples(busy.run("metrics"))
    busy.scan()
    now = samples(busy.run("metrics"))
    assert now["arcscan_jobs", "held"] == 3 and now["arcscan_backend_up",] == 1
    causes = {key[1] for key, value in now.items() if key[0] == "arcscan_results_total" and value}
    assert causes == {"exit_code", "node_failure", "over_wall"}
    gains = [
        now[key] - before[key]
        for key in [("arcscan_result_delay_seconds_bucket", le) for le in ("10.0", "30.0", "+Inf")]
    ]
    assert gains == [0, 1, 1]
    assert now["arcscan_last_success_timestamp_seconds",] == instant
    assert busy.ask("metrics")["arcscan_backend_up"] == [{"labels": {}, "value": 1}]


def test_in_an_outage_the_counts_are_absent_and_not_zero(busy):
    busy.queue_is_down = True
    now = samples(busy.run("metrics", status=1))
    assert now["arcscan_backend_up",] == 0 and ("arcscan_jobs", "running") not in now


def test_no_text_breaks_a_label_or_repeats_a_series():
    gauges = [Gauge("arcscan_x", "", [({"a": text}, 1)]) for text in (NASTY, "a  b", "a b")]
    text = exposition(gauges)
    assert text.count("# TYPE") == 1 and len(text.splitlines()) == 4
    assert list(samples(text)) == [
        ("arcscan_x", 'a?[2Jb??"} 1 fake_metric{x="\\'),
        ("arcscan_x", "a b"),
    ]
