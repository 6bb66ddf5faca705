"""What can be done to the store, within one transaction."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterable, Sequence

from scanner.arc.outside_failures import Stage
from scanner.history.rows import ResultRow
from scanner.history.totals import LastPass, add_to_totals

MOST_BYTES = 2 << 30
# However full the filesystem is, the store may have this much.
_LEAST_BYTES = 64 << 20
_EXPIRED_AT_ONCE = 10_000
_MOST_SITES = 16
_COLUMNS = ("site", "dated_at", *ResultRow._fields)
_INSERT = f"INSERT INTO results ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"


class Changes:
    def __init__(self, database: sqlite3.Connection, path: str, site: int) -> None:
        self._database, self._path, self._site = database, path, site

    def add_results(self, rows: Sequence[ResultRow]) -> None:
        self._insert(rows)
        self._count(rows)

    def add_outside_failures(self, rows: Iterable[ResultRow]) -> list[ResultRow]:
        """Returns those that the store did not have."""
        new = [row for row in rows if self._add_outside_failure(row)]
        self._count(new)
        return new

    def put_searched_to(self, instant: float) -> None:
        self._database.execute("REPLACE INTO searches VALUES (?, ?)", [self._site, instant])

    def put_pass(self, last: LastPass) -> None:
        execute = self._database.execute
        is_new = execute("INSERT OR IGNORE INTO passes (site) VALUES (?)", [self._site]).rowcount
        jobs = " ".join(f"{state}={count}" for state, count in last.jobs.items())
        execute(
            """UPDATE passes SET started_at = :started_at, duration_s = :duration_s, jobs = :jobs,
                outage = :outage, records_outage = :records_outage,
                succeeded_at = coalesce(:succeeded_at, succeeded_at),
                interval_s = coalesce(:interval_s, interval_s),
                config_problem = CASE WHEN :interval_s THEN :config_problem ELSE config_problem END
            WHERE site = :site""",
            {**last._asdict(), "jobs": jobs, "site": self._site},
        )
        if is_new:
            newest = f"SELECT site FROM passes ORDER BY started_at DESC LIMIT {_MOST_SITES}"
            for table in ("counts", "runs", "searches", "troubles", "passes"):
                execute(f"DELETE FROM {table} WHERE site NOT IN ({newest})")

    def expire(self, keep_s: float) -> bool:
        """Remove some of the rows that are too old or too many. Returns whether more may be."""
        if self._is_too_large():
            oldest = "ORDER BY dated_at"
        else:
            # A job that ended long ago but has only just had its result is still of interest.
            before = time.time() - keep_s
            oldest = f"WHERE dated_at < {before} AND written_at < {before} ORDER BY dated_at"
        removed = self._database.execute(
            f"DELETE FROM results WHERE rowid IN (SELECT rowid FROM results {oldest} LIMIT ?)",
            [_EXPIRED_AT_ONCE],
        )
        return removed.rowcount == _EXPIRED_AT_ONCE

    def _is_too_large(self) -> bool:
        """It takes at most half of the room that is left, which the control directory may share."""
        pages, free_pages, page_bytes = (
            self._database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        disk = os.statvfs(self._path)
        room = disk.f_bavail * disk.f_frsize + pages * page_bytes
        most = min(MOST_BYTES, max(room // 2, _LEAST_BYTES))
        return bool((pages - free_pages) * page_bytes > most)

    def _add_outside_failure(self, row: ResultRow) -> bool:
        execute = self._database.execute
        same_job = "FROM results WHERE grid_id = ? AND site = ?"
        job = [row.grid_id, self._site]
        if row.cause == Stage.OUTPUT.value:
            # The job has a row already, for its result, and must still count as one job.
            query = f"SELECT max(rowid) {same_job} AND +batch_id = ?"
            (rowid,) = execute(query, [*job, row.batch_id]).fetchone()
            if rowid:
                change = "UPDATE results SET cause = ?1, refusal = ?2 WHERE rowid = ?3"
                values = [row.cause, row.refusal, rowid]
                return bool(execute(f"{change} AND cause != ?1", values).rowcount)
        elif execute(f"SELECT 1 {same_job} AND ended_at = ?", [*job, row.ended_at]).fetchone():
            return False
        self._insert([row])
        return True

    def _insert(self, rows: Iterable[ResultRow]) -> None:
        self._database.executemany(_INSERT, ((self._site, row.dated_at, *row) for row in rows))

    def _count(self, rows: Sequence[ResultRow]) -> None:
        if rows:
            query = "SELECT name, value FROM counts WHERE site = ?"
            counts = dict(self._database.execute(query, [self._site]))
            before = counts.copy()
            add_to_totals(rows, counts)
            changed = counts.items() - before.items()
            self._database.executemany(f"REPLACE INTO counts VALUES ({self._site}, ?, ?)", changed)
