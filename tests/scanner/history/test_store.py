import os
import pwd
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from scanner.history import changes, store
from scanner.history.rows import ResultRow
from scanner.history.selection import Selection
from scanner.history.totals import MOST_VOS, LastPass, totals_by_vo
from scanner.site import Site
from tests.scripted import EXITED, ScriptedSite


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


def test_sites_that_share_a_store_are_kept_apart_and_are_bounded(ce, tmp_path, monkeypatch):
    finish(ce, 1)
    monkeypatch.setattr(changes, "_MOST_SITES", 2)
    for number in (1, 2):
        other = store.Store(Site(str(ScriptedSite(tmp_path / str(number), monkeypatch).config)))
        assert ce.store.counts() and ce.store.last_pass()
        assert (other.newest(5), other.counts(), other.last_pass()) == ([], {}, None)
        with other.changing() as change:
            change.put_pass(LastPass(1e10 + number, 1, {}, "", None))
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
def test_a_damaged_store_is_reported_and_set_aside(ce, damage, capfd):
    finish(ce, 1)
    damage(ce.store.path)
    damaged = Path(ce.store.path).read_bytes()
    assert ce.ask("status")["recent_results"] == []
    assert ce.complaint.count("\n") == 1 and "cannot read past results" in ce.complaint
    finish(ce, 2)
    assert capfd.readouterr().err.count("is started afresh") == 1
    assert [each.batch_id for each in ce.store.newest(5)] == ["2"]
    (aside,) = ce.state.glob("history.sqlite.damaged-*Z")
    assert (aside.read_bytes(), aside.stat().st_mode & 0o777) == (damaged, 0o600)


def test_a_grid_id_that_is_not_utf8_and_a_path_that_looks_like_a_uri(ce):
    ce.state = ce.state.with_name("a?mode=rw%41")
    ce.configure("")
    job = ce.ended("job000000001")
    for path in (job.status, job.path("local")):
        path.rename(os.fsdecode(os.fsencode(path).replace(b"job000000001", b"job\xff")))
    ce.scan()
    assert [each.grid_id for each in ce.store.newest(5)] == ["job?"]


def row(number, age_s=0, **fields):
    ended_at = time.time() - age_s
    plain = ResultRow(ended_at, f"job{number}", str(number), 0, "", "success", ended_at=ended_at)
    return plain._replace(**fields)


def add(ce, rows, keep_s=1e9):
    with ce.store.changing() as change:
        change.expire(keep_s)
        change.add_results(rows)


def test_it_has_whose_job_it_was_and_both_sets_of_figures(ce):
    ce.config.write_text(ce.config.read_text() + "[arex/jura]\nvomsless_vo = ops\n")
    pilot = ce.ended("job000000001", "1", diag="UserTime=8s\nKernelTime=0s\n")
    local = pilot.path("local").read_text()
    pilot.write(pilot.path("local"), local + "voms=/atlas/Role=pilot\njobname=night shift\n")
    ce.ended("job000000002", "2")
    ce.scan()
    (kept,), (other,) = (ce.store.newest(1, batch_id=each) for each in "12")
    assert (kept.vo, kept.fqan, other.vo, other.fqan) == ("atlas", "/atlas/Role=pilot", "ops", "")
    assert (kept.subject, kept.queue, kept.name) == ("/O=Lab/CN=pilot", "grid", "night shift")
    assert (kept.uid, kept.user) == (os.geteuid(), pwd.getpwuid(os.geteuid()).pw_name)
    assert (kept.cpu_s, kept.batch_cpu_s, kept.batch_wall_s, kept.batch_nodes) == (8, 5, 10, 1)
    assert totals_by_vo(ce.store.counts()) == {"atlas": {"success": 1}, "ops": {"success": 1}}


@pytest.mark.parametrize(("code", "cause"), [(3, "success"), (0, "exit_code")])
def test_success_is_the_code_that_the_job_asked_for(ce, code, cause):
    job = ce.ended("job000000001", ending=EXITED._replace(exit_code=code))
    job.write(job.path("local"), job.path("local").read_text().replace("argscode=0", "argscode=3"))
    ce.scan()
    assert [each.cause for each in ce.store.newest(5)] == [cause]


def test_results_expire_and_totals_do_not(ce):
    day_s = 86400
    late = row(3, 50 * day_s, written_at=time.time())
    add(ce, [row(1, 46 * day_s), row(2, 44 * day_s), late])
    ce.scan()
    assert [each.batch_id for each in ce.store.newest(5)] == ["3", "2"]
    ce.configure("keep_results = 10d")
    ce.scan()
    assert [each.batch_id for each in ce.store.newest(5)] == ["3"]
    assert ce.store.counts()["cause success"] == 3


@pytest.mark.parametrize("bound", ["MOST_BYTES", "_LEAST_BYTES"])
def test_the_oldest_go_when_the_file_is_at_its_size_or_the_disk_is_full(ce, monkeypatch, bound):
    monkeypatch.setattr(changes, bound, 200_000)
    monkeypatch.setattr(changes, "_EXPIRED_AT_ONCE", 200)
    if bound == "_LEAST_BYTES":
        monkeypatch.setattr(os, "statvfs", lambda path: SimpleNamespace(f_bavail=0, f_frsize=1))
    for batch in range(30):
        add(ce, [row(batch * 100 + n, message="x" * 200) for n in range(100)])
    assert os.path.getsize(ce.store.path) < 300_000
    kept = [int(each.batch_id) for each in ce.store.select(ResultRow, Selection())]
    assert len(kept) > 200 and kept == list(range(3000 - len(kept), 3000))


def test_the_totals_name_a_bounded_number_of_vos(ce):
    for start in (0, 20, 40):
        add(ce, [row(n, vo=f"vo {n}") for n in range(start, start + 20)])
    add(ce, [row(1, vo="vo 1", cause="evicted"), row(2)])
    totals = totals_by_vo(ce.store.counts())
    assert len(totals) == MOST_VOS + 2
    assert totals["vo 1"] == {"success": 1, "evicted": 1}
    assert (totals["other"], totals["none"]) == ({"success": 60 - MOST_VOS}, {"success": 1})


def test_a_long_question_keeps_no_writer_waiting_and_its_side_files_are_private(ce):
    add(ce, [row(1), row(2), row(3)])
    answer = ce.store.select(ResultRow, Selection())
    next(answer)
    with ce.store.changing(wait_s=0) as change:
        change.add_results([row(4)])
    assert [path.stat().st_mode & 0o777 for path in ce.state.iterdir()] == [0o600] * 3
    assert [each.batch_id for each in answer] == ["2", "3"]
