import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from scanner.history import store
from scanner.history.recorder import Recorder
from scanner.history.rows import ResultRow
from scanner.history.totals import LastPass
from scanner.passes.observer import PassSummary
from scanner.site import Site
from tests.scripted import ScriptedSite


def finish(ce, *numbers):
    jobs = [ce.ended(f"job{number:09}", str(number)) for number in numbers]
    assert ce.scan() == 0
    assert [job.result for job in jobs] == ["0"] * len(jobs)


def test_results_totals_and_the_last_pass_outlive_the_scanner(ce):
    finish(ce, 1)
    finish(ce, 2)
    newest, older = ce.store.newest(5)
    assert (newest.batch_id, older.batch_id) == ("2", "1")
    assert (newest.line, newest.hosts, newest.cpu_s) == ("0", "node7", 5)
    assert ce.store.counts()["cause success"] == 2
    assert ce.store.last_pass().jobs == {"ended": 2}  # A-REX has taken neither
    assert os.stat(ce.store.path).st_mode & 0o777 == 0o600


def test_an_outage_keeps_the_time_of_the_last_answer(ce):
    ce.scan()
    answered = ce.store.last_pass()
    ce.queue_is_down = True
    ce.scan()
    last = ce.store.last_pass()
    assert last.started_at > answered.started_at == last.succeeded_at
    assert last.outage == "the master is down"


def test_it_is_bounded(ce, monkeypatch):
    monkeypatch.setattr(store, "MOST_RESULTS", 100)
    sizes = []
    for batch in range(12):
        rows = [ResultRow(1, f"job{batch}-{n}", str(n), 1, "x" * 200) for n in range(60)]
        ce.store.add(rows, {"cause success": 60}, None, 0)
        sizes.append(os.path.getsize(ce.store.path))
    kept = ce.store.newest(1000)
    assert (len(kept), kept[0].grid_id) == (100, "job11-59")
    assert sizes[-1] == sizes[-4] < 3 * sizes[0]
    assert ce.store.counts() == {"cause success": 720}


def test_sites_that_share_a_store_are_kept_apart_and_are_bounded(ce, tmp_path, monkeypatch):
    finish(ce, 1)
    monkeypatch.setattr(store, "_MOST_SITES", 2)
    for number in (1, 2):
        other = store.Store(Site(str(ScriptedSite(tmp_path / str(number), monkeypatch).config)))
        assert ce.store.counts() and ce.store.last_pass()
        assert (other.newest(5), other.counts(), other.last_pass()) == ([], {}, None)
        other.add([], {}, LastPass(1e10 + number, 1, {}, "", None), 0)
    assert (ce.store.counts(), ce.store.last_pass()) == ({}, None)


def garbage(path):
    with open(path, "wb") as file:
        file.write(b"not a database" * 100)


def torn(path):
    os.truncate(path, 5000)


def test_a_later_releases_store_is_left_as_it_is(ce, capfd):
    finish(ce, 1)
    with closing(sqlite3.connect(ce.store.path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = Path(ce.store.path).read_bytes()
    finish(ce, 2)
    assert "its schema is version 99" in capfd.readouterr().err
    assert Path(ce.store.path).read_bytes() == before


@pytest.mark.parametrize("damage", [garbage, torn])
def test_a_damaged_store_is_reported_and_replaced(ce, damage, capfd):
    finish(ce, 1)
    damage(ce.store.path)
    assert ce.ask("status")["recent_results"] == []
    assert ce.complaint.count("\n") == 1 and "cannot read past results" in ce.complaint
    finish(ce, 2)
    assert capfd.readouterr().err.count("is started afresh") == 1
    assert [each.batch_id for each in ce.store.newest(5)] == ["2"]


def test_a_store_that_cannot_be_written_costs_one_line_and_no_result(ce, capfd, monkeypatch):
    monkeypatch.setattr("scanner.history.recorder._BATCH", 1)
    monkeypatch.setattr("scanner.history.recorder._SPACING_S", 0)
    ce.state.write_text("a file in the directory's place")
    finish(ce, 1, 2, 3)
    assert capfd.readouterr().err.count("cannot keep results") == 1


def test_what_meets_a_locked_store_is_saved_later_and_once(ce):
    finish(ce, 1)
    recorder = Recorder(Site(str(ce.config)))
    recorder.counts["cause success"] = 1
    recorder.passed(PassSummary(5, 1, {"running": 9}))
    with closing(sqlite3.connect(ce.store.path)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM results").fetchall()
        recorder.idle()
        assert ce.store.last_pass().jobs == {"ended": 2}  # A-REX has taken neither
    recorder.idle()
    recorder.passed(PassSummary(6, 1, {"running": 8}))
    recorder.close()
    assert (ce.store.last_pass().jobs, ce.store.counts()["cause success"]) == ({"running": 8}, 2)


def test_a_grid_id_that_is_not_utf8_and_a_path_that_looks_like_a_uri(ce):
    ce.state = ce.state.with_name("a?mode=rw%41")
    ce.configure("")
    job = ce.ended("job000000001")
    for path in (job.status, job.path("local")):
        path.rename(os.fsdecode(os.fsencode(path).replace(b"job000000001", b"job\xff")))
    ce.scan()
    assert [each.grid_id for each in ce.store.newest(5)] == ["job?"]


def test_one_complaint_does_not_silence_the_next(ce):
    finish(ce, 1)
    recorder = Recorder(Site(str(ce.config)))
    garbage(ce.store.path)
    recorder.passed(PassSummary(5, 1, {}))
    with pytest.raises(RuntimeError, match="started afresh"):
        recorder.idle()
    os.unlink(ce.store.path)
    os.mkdir(ce.store.path)
    recorder.passed(PassSummary(6, 1, {"running": 1}))
    with pytest.raises(RuntimeError, match="cannot keep results"):
        recorder.idle()
