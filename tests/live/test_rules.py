"""When each alert fires and clears, by promtool, with the rules as they are shipped."""

import json
import re
import subprocess
from typing import NamedTuple

import pytest

from tests.live.prometheus import ETC, RULES

HOUR, DAY = 60, 24 * 60  # in minutes, like every time here


def level(*stretches):
    """A gauge's values, from value, minutes, value, minutes... None is no series."""
    return [value for value, n in zip(stretches[::2], stretches[1::2]) for _ in range(n)]


def rising(*stretches):
    """A counter's values, from its rise in a minute, minutes... None restarts it."""
    values, total = [], 0
    for rise in level(*stretches):
        total = 0 if rise is None else total + rise
        values.append(None if rise is None else total)
    return values


def healthy(minutes):
    """A busy CE with 20 held jobs, of whose two VOs one always loses half of its jobs."""
    steady = {
        **dict.fromkeys(["info", "backend_up", "records_up", "arex_listening"], 1),
        "configuration_ok": 1,
        "arex_heartbeat_age_seconds": 180,
        "oldest_untaken_result_age_seconds": 2,
        "arex_patience_seconds": 420,
        "pass_interval_seconds": 60,
        "start_timestamp_seconds": 0,
        'jobs{state="running"}': 5000,
        'jobs{state="held"}': 20,
    }
    rises = {
        "last_pass_timestamp_seconds": 60,
        **{results("atlas", cause): n for cause, n in [("success", 19), ("exit_code", 1)]},
        **{results("dteam", cause): 5 for cause in ("success", "exit_code")},
        **{f'result_delay_seconds_bucket{{le="{le}"}}': 30 for le in (300, 900, "+Inf")},
    }
    return {
        "up": level(1, minutes),
        **{f"arcscan_{name}": level(value, minutes) for name, value in steady.items()},
        **{f"arcscan_{name}": rising(rise, minutes) for name, rise in rises.items()},
    }


def results(vo, cause):
    return f'vo_results_total{{vo="{vo}",cause="{cause}"}}'


class Story(NamedTuple):
    series: dict  # those that differ from a healthy CE's, without the prefix
    firing: dict  # by minute, the alert that is the only one, or ""
    absent: range = range(0)  # the minutes in which the scanner gives no series
    others: dict = {}  # noqa: RUF012


def for_an_hour(name, well, ill, alert, wait):
    """From the 60th minute to the 120th."""
    firing = {59 + wait: "", 60 + wait: alert, 119: alert, 120: ""}
    return Story({name: level(well, HOUR, ill, HOUR, well, 5)}, firing)


def node_exporter(minutes, boots=None):
    boots = boots or level(0, minutes)
    return {"node_textfile_scrape_error": level(0, minutes), "node_boot_time_seconds": boots}


STORIES = {
    "A-REX stops": for_an_hour("arex_listening", 1, 0, "ArexNotListening", 10),
    "A-REX hangs": for_an_hour("arex_heartbeat_age_seconds", 180, 421, "ArexHangs", 5),
    "results pile up": for_an_hour(
        "oldest_untaken_result_age_seconds", 0, 421, "ResultsNotTaken", 10
    ),
    "no answer": for_an_hour("backend_up", 1, 0, "BatchSystemDown", 5),
    "no records": for_an_hour("records_up", 1, 0, "RecordsDown", 10),
    "blocked": for_an_hour('blockage_jobs{place="/s",reason="x"}', None, 5, "JobsBlocked", 5),
    "refused": for_an_hour("configuration_ok", 1, 0, "ConfigurationRefused", 10),
    "port": for_an_hour('export_ok{setting="metrics_listen"}', 1, 0, "ExportFails", 10),
    "stock": for_an_hour('installed{state="reverted"}', 0, 1, "StockScannerIsBack", 5),
    "black hole": for_an_hour('node_swallows_jobs{host="wn"}', None, 1, "NodeSwallowsJobs", 1),
    "schedule": for_an_hour("scheduled_exit_status", 0, 1, "ScheduledCommandFails", 30),
    "a large share is held": for_an_hour('jobs{state="held"}', 20, 600, "JobsHeld", 30),
    "the held jobs grow, and then stay": Story(
        {'jobs{state="held"}': level(20, 2 * HOUR, 100, 2 * HOUR)},
        {149: "", 150: "JobsHeld", 200: ""},
    ),
    "a few of a few are held": Story(
        {'jobs{state="held"}': level(4, DAY), 'jobs{state="running"}': level(2, DAY)},
        {6 * HOUR: ""},
    ),
    "passes stop": Story(
        {"last_pass_timestamp_seconds": rising(60, HOUR, 0, HOUR)}, {72: "", 73: "NotScanning"}
    ),
    "there never was a pass": Story(
        {"last_pass_timestamp_seconds": level(None, HOUR)}, {12: "", 13: "NotScanning"}
    ),
    "the scanner stops with A-REX, and its file stays": Story(
        {
            "last_pass_timestamp_seconds": rising(60, 9, 0, DAY),
            "arex_listening": level(1, 9, 0, DAY),
        },
        {6 * HOUR: "ArexNotListening"},
    ),
    "results are late": Story(
        {'result_delay_seconds_bucket{le="300"}': rising(30, HOUR, 0, HOUR)},
        {89: "", 100: "ResultsLate"},
    ),
    "every job fails for twelve hours": Story(
        {
            results("atlas", "success"): rising(19, 8 * HOUR, 0, 12 * HOUR, 19, 2 * HOUR),
            results("atlas", "exit_code"): rising(1, 8 * HOUR, 20, 12 * HOUR, 1, 2 * HOUR),
        },
        {
            8 * HOUR + 30: "",
            **dict.fromkeys([9 * HOUR - 20, 14 * HOUR, 20 * HOUR], "JobsFailing"),
            21 * HOUR: "",
        },
    ),
    "every submission is refused, with no usual rate yet": Story(
        {
            results("new", "success"): rising(0, 2 * HOUR),
            results("new", "submission_refused"): rising(0, HOUR, 10, HOUR),
        },
        {70: "", 80: "JobsFailing"},
    ),
    "every job of a small VO fails": Story(
        {
            results("small", "success"): rising(0, 7 * HOUR),
            results("small", "never_started"): rising(*[0, 29, 1, 1] * 14),
        },
        {4 * HOUR: "", 6 * HOUR: "JobsFailing"},
    ),
    "a VO cancels its jobs": Story(
        {results("atlas", "cancelled"): rising(900, DAY)}, {8 * HOUR: ""}
    ),
    "the scanner is dead for three days": Story(
        {},
        {69: "", 70: "MetricsMissing", 3 * DAY: "MetricsMissing", 3 * DAY + 1: ""},
        range(60, 3 * DAY + 1),
    ),
    "the CE is taken out of Prometheus": Story(
        {}, {119: "MetricsMissing", 122: ""}, range(60, DAY), {"up": level(1, 120, None, 9)}
    ),
    "uninstall removes the file": Story({}, {80: "", 300: ""}, range(60, DAY), node_exporter(DAY)),
    "a reboot removes the file": Story(
        {}, {300: "MetricsMissing"}, range(60, DAY), node_exporter(DAY, level(0, 60, 3600, DAY))
    ),
    "A-REX takes five minutes to restart, and brings 300 held jobs back one by one": Story(
        {
            "arex_listening": level(1, 480, 0, 5, 1, HOUR),
            "arex_heartbeat_age_seconds": level(9, 485, 500, 3, 9, HOUR),
            "oldest_untaken_result_age_seconds": level(0, 485, 500, 8, 0, HOUR),
            'jobs{state="held"}': level(300, 485, 0, 2, 300, HOUR),
            'jobs{state="running"}': level(5000, 485, 0, 4, 5000, HOUR),
            results("atlas", "success"): rising(19, 480, None, 5, 19, HOUR),
            results("atlas", "exit_code"): rising(1, 480, None, 5, 1, HOUR),
        },
        dict.fromkeys([*range(0, 480, 5), *range(480, 540)], ""),
    ),
}


def promtool_case(story):
    minutes = max(story.firing) + 1
    series = {**healthy(minutes), **{f"arcscan_{k}": v for k, v in story.series.items()}}
    inputs = []
    for name, values in {**series, **story.others}.items():
        absent = story.absent if name.startswith("arcscan_") else ()
        words = ["stale" if v is None or n in absent else str(v) for n, v in enumerate(values)]
        labelled = re.sub(r"\{|$", '{instance="ce",', name, count=1).rstrip("}") + "}"
        inputs.append({"series": labelled, "values": " ".join(words[:minutes])})
    expected = [
        {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": f'{{alertname="Arcscan{name}"}}', "value": 1}] * bool(name),
        }
        for minute, name in story.firing.items()
    ]
    return {"interval": "1m", "input_series": inputs, "promql_expr_test": expected}


@pytest.mark.parametrize("story", STORIES.values(), ids=STORIES)
def test_timing(tmp_path, story):
    path = tmp_path / "test.yml"
    path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [promtool_case(story)]}))
    subprocess.run(["promtool", "test", "rules", path], check=True)


def test_every_alert_is_timed_here_and_has_its_place_in_the_manual():
    alerts = set(re.findall(r"alert: Arcscan(\w+)", RULES.read_text()))
    assert alerts == {name for story in STORIES.values() for name in story.firing.values()} - {""}
    docs = ETC.parent / "docs"
    assert alerts == set(
        re.findall(r"^### Arcscan(\w+)", (docs / "operating.md").read_text(), re.M)
    )
    assert alerts == set(
        re.findall(r"^\| `Arcscan(\w+)", (docs / "monitoring.md").read_text(), re.M)
    )
