"""A store that the first release wrote, beside what that release read back from it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from scanner.history.store import site_key

DATA = Path(__file__).parents[2] / "data/history"
RELEASED = json.loads((DATA / "version-1.json").read_text())
FIRST = "/tmp/ce/first/control"


def adopt(ce, control_dir=FIRST):
    """Put the file in place, with what it has of one control directory as the test's own."""
    ce.state.mkdir()
    shutil.copyfile(DATA / "version-1.sqlite", ce.store.path)
    keys = [site_key("scripted", path) for path in (str(ce.control), control_dir)]
    with closing(sqlite3.connect(ce.store.path)) as database, database:
        for table in ("results", "counts", "passes", "runs"):
            assert database.execute(f"UPDATE {table} SET site = ? WHERE site = ?", keys).rowcount
    return RELEASED[control_dir]


def contents(store):
    fields = RELEASED[FIRST]["results"][0]
    return {
        "results": [{name: getattr(row, name) for name in fields} for row in store.newest(100)],
        "counts": store.counts(),
        "last_pass": store.last_pass()._asdict(),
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
