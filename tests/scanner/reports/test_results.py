import csv
import io
import os
import sys
from datetime import datetime

import pytest

from scanner.history.rows import ResultRow

NIGHT = datetime.fromisoformat("2026-12-01T02:00+01:00").timestamp()
WINDOW = "--since", "2026-12-01 02:00", "--until", "04:00"


def job(number, minute=0, cause="success", **fields):
    at = NIGHT + 60 * minute
    row = ResultRow(at + 5, f"job{number}", str(number), 0, "", cause, ended_at=at, vo="atlas")
    usual = {"hosts": "wn1.example.org", "cores": 1, "wall_s": 3600, "cpu_s": 1800}
    return row._replace(**{**usual, "queue": "grid", "user": "atl01", **fields})


def exited(number, minute, code, **fields):
    message = f"Job failed with exit code {code}"
    return job(number, minute, "exit_code", code=code, message=message, **fields)


def keep(ce, *rows):
    with ce.store.changing() as changes:
        changes.add_results(rows)


@pytest.fixture
def night(ce, time_zone):
    time_zone("CET-1CEST,M3.5.0,M10.5.0/3")
    unknown = dict.fromkeys(["code", "wall_s", "cpu_s", "cores"])
    refusal = {
        "message": "Submission refused",
        "refusal": "over quota",
        "batch_id": "",
        "hosts": "",
    }
    keep(
        ce,
        job(1, -1),
        job(2, 0),
        exited(3, 10, 3, cores=8, cpu_s=7200, hosts="WN2\nwn10"),
        exited(4, 70, 5, cpu_s=None, subject="/CN=a, b"),
        job(5, 80, vo="cms", queue="long", user="cms01"),
        job(6, 90, "submission_refused", **unknown, **refusal),
        job(7, 120),
        job(8, 300),
    )
    return ce


def ids(ce, *words):
    return "".join(row["grid_id"][3:] for row in ce.ask("results", *words)["results"])


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], "12345678"),
        (WINDOW, "23456"),
        (["--until", "2026-12-01T01:00Z"], "1"),
        (["--vo", "cms"], "5"),
        (["--vo", "cms", "--vo", "atlas", "--queue", "long"], "5"),
        (["--user", "cms01", "/CN=a, b"], "45"),
        (["--host", "wn1", *WINDOW], "245"),
        (["--host", "wn2.example.org"], "3"),
        (["--host", "wn10"], "3"),
        (["--host", "wn1.elsewhere.org", "wn%", "wn_"], ""),
        (["--cause", "exit-code,submission_refused"], "346"),
        (["--failed"], "346"),
        (["--vo", "' OR 1=1 --", "\udcff"], ""),
    ],
)
def test_filters(night, words, expected):
    assert ids(night, *words) == expected


def test_a_nights_failures_by_cause(night):
    answer = night.ask("results", "--vo", "atlas", *WINDOW, "--by", "cause")
    assert answer["groups"][0] == {
        "cause": "exit_code",
        "jobs": 2,
        "share": 0.5,
        "failed": 2,
        "wall_s": 7200,
        "cpu_s": 7200,
        "core_hours": 9,
        "core_hours_lost": 9,
        "cpu_efficiency": 0.25,
        "example": "job4",
    }
    assert [each["jobs"] for each in answer["groups"]] == [2, 1, 1]
    total = answer["total"]
    assert (total["jobs"], total["failed"], total["core_hours"]) == (4, 3, 10)
    assert (total["core_hours_lost"], total["example"], night.complaint) == (9, "job6", "")


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("vo", {"atlas": 4, "cms": 1}),
        ("queue", {"grid": 4, "long": 1}),
        ("user", {"atl01": 4, "cms01": 1}),
        ("exit-code", {0: 2, 3: 1, 5: 1, None: 1}),
        ("host", {"wn1.example.org": 3, "WN2": 1, None: 1}),
        ("hour", {"2026-12-01T02:00+01:00": 2, "2026-12-01T03:00+01:00": 3}),
        ("day", {"2026-12-01": 5}),
    ],
)
def test_each_key(night, key, expected):
    groups = night.ask("results", *WINDOW, "--by", key)["groups"]
    assert {each[key.replace("-", "_")]: each["jobs"] for each in groups} == expected
    assert len(night.run("results", *WINDOW, "--by", key).splitlines()) > len(expected)


@pytest.mark.parametrize("words", [["vo", "hour"], ["vo,hour"], ["vo", "--by", "hour", "vo"]])
def test_several_keys_are_ordered_by_time_and_then_by_size(night, words):
    groups = night.ask("results", *WINDOW, "--by", *words)["groups"]
    found = [(each["hour"][11:13], each["vo"], each["jobs"]) for each in groups]
    assert found == [("02", "atlas", 2), ("03", "atlas", 2), ("03", "cms", 1)]


def test_messages_that_differ_only_in_a_jobs_particulars_are_one_group(ce):
    for n in (1, 2):
        staging = f"Failed in data staging: https://se.example.org:443/d/{n}.root: No such file"
        keep(
            ce,
            job(n, message=f"job killed: wall; used 6{n} s, requested 60 s"),
            job(n, message=f"held: Error from slot1_{n}@wn{n}.org: cannot open '/pool/{n}/out'"),
            job(n, message="Input staging failed", refusal=staging),
            exited(n, 0, n, finding="pilot test disk.sh failed"),
        )
    groups = ce.ask("results", "--by", "message")["groups"]
    assert {each["message"]: each["jobs"] for each in groups} == {
        "job killed: wall": 2,
        "held: Error from slot...: cannot open '/pool/...'": 2,
        "Input staging failed: Failed in data staging: https://se.example.org:443/...: "
        "No such file": 2,
        "Job failed with exit code 1: pilot test disk.sh failed": 1,
        "Job failed with exit code 2: pilot test disk.sh failed": 1,
    }


def test_hours_draw_bars_with_a_line_for_an_hour_without_jobs(night):
    lines = {
        line[11:16]: line for line in reversed(night.run("results", "--by", "hour").split("\n"))
    }
    assert (lines["03:00"].count("█"), lines["03:00"].count("░")) == (24, 12)
    assert (lines["04:00"].count("█"), lines["04:00"].count("░")) == (0, 12)
    assert lines["05:00"].split() == ["2026-12-01", "05:00", "0", "-"]


@pytest.mark.parametrize(
    ("zone", "hours", "days"),
    [
        ("CET-1CEST,M3.5.0,M10.5.0/3", ["02:00+02:00", "02:00+01:00", "23:00+01:00"], 1),
        ("IST-5:30", ["05:00+05:30", "06:00+05:30", "04:00+05:30"], 2),
    ],
)
def test_hours_and_days_are_the_local_clocks(ce, time_zone, zone, hours, days):
    time_zone(zone)
    ends = (f"2026-10-25T{clock}+00:00" for clock in ("00:10", "01:10", "22:50"))
    instants = [datetime.fromisoformat(end).timestamp() for end in ends]
    keep(ce, *(job(1, written_at=at, ended_at=at) for at in instants))
    assert [each["hour"][11:] for each in ce.ask("results", "--by", "hour")["groups"]] == hours
    assert len(ce.ask("results", "--by", "day")["groups"]) == days


def test_an_end_that_is_unknown_or_in_the_future_is_the_time_of_the_result(night):
    keep(night, job(9, 5, ended_at=None), job(0, 5, ended_at=NIGHT + 1e8))
    assert ids(night, *WINDOW) == "2903456"


def test_it_says_when_the_store_begins_later_than_the_question(night):
    answer = night.ask("results", "--since", "2026-11-30", "--by", "vo")
    assert answer["store_begins_at"] == NIGHT - 60 > answer["since"]
    assert "the store begins at 2026-12-01 01:59:00 CET" in night.complaint


def test_no_store_is_an_empty_answer_and_a_damaged_one_is_none(ce):
    assert ce.ask("results", "--by", "day")["groups"] == ce.ask("results")["results"] == []
    assert "has no results yet" in ce.complaint and ce.run("results", "--by", "hour") == "Jobs  0\n"
    keep(ce, job(1))
    (ce.state / "history.sqlite").write_text("not a database" * 100)
    assert ce.run("results", "--json", status=1) == "" and "cannot read past" in ce.complaint


def test_a_list_shows_the_latest_and_json_has_all(ce):
    keep(ce, *(job(number, number) for number in range(2500)))
    shown = ce.run("results")
    assert "job2480" in shown and "job2479" not in shown and "2,480 earlier" in shown
    assert ce.run("results", "--all").count("success") == 2500
    assert len(ce.ask("results")["results"]) == 2500


def test_too_many_groups_are_refused(night, monkeypatch):
    monkeypatch.setattr("scanner.reports.results.MOST_GROUPS", 3)
    night.run("results", "--by", "hour", status=2)
    assert "ask for fewer keys" in night.complaint


def test_a_spreadsheet_leaves_a_jobs_name_as_text(ce, time_zone):
    time_zone("UTC0")
    risky = ["=1+1", "+x", "-x", "@SUM(A1)", "007", "1e5", "1/2", "2027-01-04", "TRUE"]
    plain = ['a,"b";=c', "déjà vu", "2nd try"]
    keep(ce, *(job(1, name=name, vo=name, code=-1) for name in risky + plain))
    expected = [f"'{name}" for name in risky] + plain
    rows = list(csv.DictReader(io.StringIO(ce.run("results", "--csv"))))
    assert [row["name"] for row in rows] == expected
    first = rows[0]
    assert (first["ended_at"], first["code"], first["batch_id"]) == (
        "2026-12-01 01:00:00",
        "-1",
        "1",
    )
    groups = list(csv.DictReader(io.StringIO(ce.run("results", "--csv", "--by", "vo", "hour"))))
    assert {row["vo"] for row in groups} == set(expected)
    assert (groups[0]["hour"], groups[0]["jobs"]) == ("2026-12-01 01:00", "1")


@pytest.mark.parametrize("words", [["--by", "hour"], ["--csv"]])
def test_long_work_shows_progress_on_a_terminal_only(night, monkeypatch, words):
    monkeypatch.setattr("scanner.cli.progress._QUIET_S", 0)
    plain = night.run("results", *words)
    assert night.complaint == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert night.run("results", *words) == plain
    assert "\rReading results:" in night.complaint and night.complaint.endswith(" \r")


def test_a_terminal_gets_a_long_id_in_one_piece_below_the_table(ce, monkeypatch):
    refused, ran = "r" * 54, "s" * 54
    keep(ce, job(1, cause="submission_refused", grid_id=refused, batch_id=""), job(77, grid_id=ran))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr("os.get_terminal_size", lambda _: os.terminal_size((80, 24)))
    shown = ce.run("results", "--by", "cause")
    assert shown.endswith(f":\n{refused}\n") and "rrr...\n" in shown and " 77\n" in shown
