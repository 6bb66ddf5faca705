import csv
import io
import re
import sqlite3
import time
from contextlib import closing
from datetime import datetime

import pytest

from scanner.arc.accounting import PAGE, AccountingDatabase, power_of
from scanner.history.rows import ResultRow
from scanner.site import Site
from tests.arex_accounting import add_records

START = int(datetime.fromisoformat("2020-12-01T00:00+00:00").timestamp())
END = START + 31 * 86400
DECEMBER = "--since", "2020-12-01", "--until", "2021-01-01"


@pytest.fixture(autouse=True)
def _in_utc(time_zone):
    time_zone("UTC0")


def run(number, at=START + 100, **fields):
    row = ResultRow(at + 5, f"job{number}", str(number), 0, "", "success", ended_at=at, vo="atlas")
    figures = {"cores": 1, "wall_s": 3600, "cpu_s": 1800}
    recorded = {f"batch_{name}": figure for name, figure in figures.items()}
    return row._replace(**{**figures, **recorded, "batch_nodes": 1, "queue": "grid", **fields})


def record(number, at=START + 200, **fields):
    return {"grid_id": f"job{number}", "local_id": f"{number}.ce.example.org", "at": at, **fields}


def fill(ce, runs, records, version=7):
    with ce.store.changing() as changes:
        changes.add_results(runs)
    return add_records(ce.control, version, *records)


def kinds(answer):
    every = {**answer["findings"], **answer["remarks"]}
    ids = {
        kind: sorted(int(job["grid_id"][3:]) for job in every[kind]["examples"]) for kind in every
    }
    return {kind: each for kind, each in ids.items() if each}


@pytest.mark.parametrize("version", [6, 7])
def test_agreeing_jobs_give_the_same_sums_and_no_finding(ce, version):
    wide = {"cores": 8, "vo": "cms"}
    runs = [run(1, batch_cpu_s=1799.2), run(2, **wide, batch_cores=8)]
    fill(ce, runs, [record(1), record(2, **wide, benchmark="Si2k:5000", status="failed")], version)
    answer = ce.ask("accounting", *DECEMBER, "--by", "vo", "month")
    assert kinds(answer) == {}
    atlas, cms = answer["groups"]
    assert (atlas["vo"], atlas["month"], atlas["arex"]["hs06_hours"]) == ("atlas", "2020-12", 10)
    sums = {"jobs": 1, "core_hours": 8, "cpu_hours": 0.5, "cpu_efficiency": 0.0625}
    assert cms["arex"] == cms["batch"] == {**sums, "hs06_hours": 160}
    assert answer["total"]["batch"]["core_hours"] == 9
    assert ce.ask("accounting", *DECEMBER, "--vo", "cms")["total"]["batch"] == cms["batch"]
    assert re.search("Findings +none", ce.run("accounting"))


@pytest.mark.parametrize("version", [6, 7])
def test_each_kind_has_its_jobs(ce, version):
    runs = [run(number) for number in (1, 2, 3, 4, 5, 6, 7, 8)]
    runs += [run(9, batch_cpu_s=100), run(11, batch_id=""), run(12, cpu_s=0, batch_cpu_s=0)]
    records = [
        record(2, status="in-progress", at=-1),
        record(3, wall_s=7200),
        record(4, nodes=2),
        record(5, vo=""),
        record(6, benchmark="HEPSPEC:1.0"),
        record(7, benchmark="HEPSPEC 12"),
        record(8, cpu_s=0),
        record(9),
        record(10),
        record(11, local_id="", wall_s=0, cpu_s=0, benchmark=""),
        record(12, cpu_s=0),
    ]
    fill(ce, runs, records, version)
    assert kinds(ce.ask("accounting", *DECEMBER)) == {
        "missing": [1, 2],
        "differing": [3, 4, 8],
        "no_cpu": [8, 12],
        "no_vo": [5],
        "placeholder_benchmark": [6, 7],
        "adjusted": [9],
        "not_in_store": [10],
        "never_submitted": [11],
    }
    assert re.search(r"job3 +atlas +wall 7200 s +wall 3600 s", ce.run("accounting"))


def test_a_difference_leaves_out_what_only_arex_has_a_figure_for(ce):
    runs = [run(2), run(3, batch_cpu_s=None), run(4)]
    fill(ce, runs, [record(1, START + 1), record(2, wall_s=5400, cpu_s=2700), record(3)])
    total = ce.ask("accounting", *DECEMBER)["total"]
    assert "the store begins at 2020-12-01 00:01:40" in ce.complaint
    assert (total["arex"]["core_hours"], total["compared"]["core_hours"]) == (3.5, 2.5)
    assert total["difference"] == {
        "jobs": -1,
        "core_hours": -0.5,
        "cpu_hours": -0.25,
        "cpu_efficiency": 0,
        "hs06_hours": -5,
    }
    assert "-0.50 (-16.7%)" in ce.run("accounting", *DECEMBER)


def test_a_job_at_an_edge_is_whole_in_the_period_of_arexs_date(ce):
    runs = [run(1, START - 9000), run(2, END - 10), run(3, START + 1), run(4, END + 1)]
    records = [record(1, START), record(2, END), record(3, START - 1), record(4, END - 1)]
    fill(ce, runs, records)
    for period in DECEMBER, ("--until", "2020-12-01"), ("--since", "2021-01-01"):
        answer = ce.ask("accounting", *period)
        assert kinds(answer) == {}
        total = answer["total"]
        assert total["arex"]["jobs"] == total["batch"]["jobs"] == (2 if period == DECEMBER else 1)


def test_a_job_that_arex_is_still_staging_is_not_missing(ce):
    now = int(time.time())
    runs = [run(1, now - 60), run(2, now - 500), run(2, now - 60, batch_id="22")]
    fill(ce, runs, [record(1, -1, status="in-progress"), record(2, now - 400)])
    answer = ce.ask("accounting")
    assert kinds(answer) == {"unfinished": [1, 2]}
    assert answer["total"]["difference"]["jobs"] == 0


def test_a_rerun_loses_its_first_run_and_a_resumed_job_nothing(ce):
    runs = [run(1, batch_id="77"), run(1, START + 150), run(2), run(2, START + 150)]
    fill(ce, runs, [record(1), record(2)])
    (missing,) = ce.ask("accounting", "--list", "missing")["jobs"]
    assert (missing["grid_id"], missing["batch_id"], missing["arex_wall_s"]) == ("job1", "77", None)
    assert ce.ask("accounting")["total"]["batch"]["jobs"] == 3


def test_after_an_upgrade_both_files_count_and_a_moved_record_counts_once(ce):
    ce.config.write_text(ce.config.read_text() + "\n[arex/jura]\nvomsless_vo = ops#issuer\n")
    fill(ce, [run(1), run(2), run(3)], [record(1, vo=""), record(2)], version=6)
    add_records(ce.control, 7, record(2), record(3))
    answer = ce.ask("accounting", "--by", "vo")
    assert {each["vo"]: each["arex"]["jobs"] for each in answer["groups"]} == {"atlas": 2, "ops": 1}
    assert kinds(answer) == {}


def test_no_lock_is_held_between_pages_and_no_record_is_lost_there(ce):
    path = add_records(ce.control, 7, *map(record, range(2 * PAGE + 1)))
    database, ids = AccountingDatabase(Site(str(ce.config)).arc), []
    for page in database.finished(START, END):
        ids += [each.grid_id for each in page]
        with closing(sqlite3.connect(path, timeout=0)) as arex, arex:
            arex.execute("BEGIN EXCLUSIVE")
    assert ids == [f"job{number}" for number in range(2 * PAGE + 1)]


def test_a_list_has_every_job_and_the_summary_the_largest(ce):
    runs = [run(number, batch_wall_s=number, vo="=cmd\x1b[2J") for number in range(1, 9)]
    path = fill(ce, runs, [])
    before = path.read_bytes()
    assert kinds(ce.ask("accounting")) == {"missing": [4, 5, 6, 7, 8]}
    rows = list(csv.DictReader(io.StringIO(ce.run("accounting", "--list", "missing", "--csv"))))
    assert [row["batch_wall_s"] for row in rows] == list("12345678")
    (group,) = csv.DictReader(io.StringIO(ce.run("accounting", "--by", "vo", "--csv")))
    assert (group["vo"][:2], group["difference_jobs"]) == ("'=", "-8")
    assert "\x1b" not in ce.run("accounting", "--by", "vo") + ce.run(
        "accounting", "--list", "missing"
    )
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_it_says_when_each_target_was_last_sent_records(ce, time_zone):
    time_zone("JST-9")
    blocks = "\n[arex/jura/apel: egi]\n[arex/jura/sgas:neic]\n"
    ce.config.write_text(ce.config.read_text() + blocks)
    path = fill(ce, [], []).with_name("publishing.db")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE AccountingTargets (TargetID, LastEndTime, LastReport)")
        sent = ["arex/jura/apel:egi", START, END + 9 * 3600]
        database.execute("INSERT INTO AccountingTargets VALUES (?, ?, ?)", sent)
    egi, neic = ce.ask("accounting")["targets"]
    assert (egi["published_at"], egi["published_until"], neic["published_at"]) == (END, START, None)
    assert "never to sgas:neic" in ce.run("accounting")


def test_a_database_that_is_absent_or_damaged_is_one_line(ce):
    assert ce.run("accounting", status=1) == "" and "no accounting database" in ce.complaint
    fill(ce, [run(1)], [record(1)]).write_text("nonsense" * 1000)
    assert ce.run("accounting", "--json", status=1) == ""
    assert "accounting_v2.db: file is not a database" in ce.complaint


@pytest.mark.parametrize("benchmark", ["", "HS06:9", "HEPSPEC:nan", "HEPSPEC:-3", "HEPSPEC:9:1"])
def test_a_benchmark_that_cannot_be_published_counts_as_the_placeholder(benchmark):
    assert power_of(benchmark) == 1
