"""A store that the first release wrote, beside what that release read back from it."""

import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from backends import process
from scanner.history import schema
from scanner.history.rows import ResultRow
from scanner.history.selection import Selection
from scanner.history.store import site_key
from tests.waiting import wait_for

DATA = Path(__file__).parents[2] / "data/history"
RELEASED = json.loads((DATA / "version-1.json").read_text())
FIRST = "/tmp/ce/first/control"


def adopt(ce, control_dir=FIRST):
    """Put the file in place, with what it has of one control directory as the test's own."""
    ce.configure("keep_results = 3650d")
    ce.state.mkdir()
    shutil.copyfile(DATA / "version-1.sqlite", ce.store.path)
    keys = [site_key("scripted", path) for path in (str(ce.control), control_dir)]
    with closing(sqlite3.connect(ce.store.path)) as database, database:
        for table in ("results", "counts", "passes", "runs"):
            assert database.execute(f"UPDATE {table} SET site = ? WHERE site = ?", keys).rowcount
    return RELEASED[control_dir]


def contents(store):
    fields, last = RELEASED[FIRST]["results"][0], store.last_pass()
    return {
        "results": [{name: getattr(row, name) for name in fields} for row in store.newest(100)],
        "counts": store.counts(),
        "last_pass": {name: getattr(last, name) for name in RELEASED[FIRST]["last_pass"]},
        "runs": [run._asdict() for run in store.runs()],
    }


@pytest.mark.parametrize("control_dir", RELEASED)
def test_it_opens_whole(ce, control_dir):
    expected = adopt(ce, control_dir)
    assert all(expected.values())
    assert contents(ce.store) == expected


def test_a_scanner_adds_to_it(ce):
    expected = adopt(ce)
    ce.ended("job000000001")
    ce.scan()
    found = contents(ce.store)
    assert found["results"][0]["grid_id"] == "job000000001"
    assert (found["results"][1:], found["runs"]) == (expected["results"], expected["runs"])
    assert found["counts"]["cause success"] == expected["counts"]["cause success"] + 1


def version(ce):
    with closing(sqlite3.connect(ce.store.path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def migrate(ce):
    with ce.store.changing():
        pass


@pytest.mark.parametrize("control_dir", RELEASED)
def test_a_reader_finds_the_same_before_and_after_the_migration(ce, control_dir):
    expected = adopt(ce, control_dir)

    def answers():
        store, everything = ce.store, Selection(since=0)
        listed = list(store.select(ResultRow, everything))
        return listed, list(store.sums(everything, ["vo", "cause"])), store.begins_at()

    before = answers()
    assert len(before[0]) == len(expected["results"]) and version(ce) == 1
    migrate(ce)
    assert (answers(), contents(ce.store), version(ce)) == (before, expected, 2)
    assert before[2] == before[0][0].dated_at


@pytest.mark.parametrize("step", range(len(schema._TO_VERSION_2) + 1))
def test_a_migration_that_is_killed_loses_nothing(ce, step):
    expected = adopt(ce)

    def die_after_some_steps():
        # With a cache this small, half-done work reaches the disk.
        schema._TO_VERSION_2 = ("PRAGMA cache_size = 1", *schema._TO_VERSION_2[:step])
        with ce.store.changing():
            os.kill(os.getpid(), signal.SIGKILL)

    _, status = os.waitpid(process.fork(die_after_some_steps, keep=[]), 0)
    assert os.WTERMSIG(status) == signal.SIGKILL
    assert (contents(ce.store), version(ce)) == (expected, 1)
    migrate(ce)
    assert (contents(ce.store), version(ce)) == (expected, 2)


def test_no_result_waits_for_a_migration(ce, monkeypatch):
    expected = adopt(ce)
    monkeypatch.setattr("scanner.history.recorder._BATCH", 1)
    jobs = [ce.ended(f"job00000000{number}", str(number)) for number in range(1, 6)]
    look = schema._version

    def held_up_until_every_job_has_its_result(database):
        wait_for(lambda: all(job.result for job in jobs), 5)
        return look(database)

    monkeypatch.setattr(schema, "_version", held_up_until_every_job_has_its_result)
    ce.scan()
    assert len(ce.store.newest(100)) == len(expected["results"]) + len(jobs)
