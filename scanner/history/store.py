"""Recent results and totals, in SQLite. Nothing in it is needed to finish a job."""

from __future__ import annotations

import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

from scanner.history.rows import ResultRow
from scanner.history.totals import LastPass
from scanner.site import Site

SCHEMA_VERSION = 1
MOST_RESULTS = 50_000
_MOST_SITES = 16
_READER_WAIT_S = 2.0

# `site` tells apart the control directories and batch systems that share the file.
# There is no index: results are written far more often than they are looked up.
_SCHEMA = (
    """CREATE TABLE results (
        site, written_at, grid_id, batch_id, code, message, cause, batch_words, hold_reason,
        payload_code, finding, notes, hosts, cores, started_at, ended_at, wall_s, cpu_s,
        resident_kb, virtual_kb, limit_wall_s, limit_cpu_s, limit_resident_kb, limit_virtual_kb
    )""",
    "CREATE TABLE counts (site, name, value, PRIMARY KEY (site, name)) WITHOUT ROWID",
    """CREATE TABLE passes (
        site INTEGER PRIMARY KEY, started_at, duration_s, jobs, outage, succeeded_at
    )""",
    "CREATE TABLE runs (site, name, ended_at, duration_s, status, gauges, UNIQUE (site, name))",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)


class Run(NamedTuple):
    """The latest run of a line of [schedule]."""

    name: str
    ended_at: float
    duration_s: float
    status: int
    gauges: str  # JSON


class Store:
    """It is open only during a call, so that no child inherits it and it may be removed.

    A writer raises OSError or sqlite3.Error. A reader finds nothing, and sets `problem`.
    """

    def __init__(self, site: Site) -> None:
        self.path = f"{site.settings.state_dir}/history.sqlite"
        self.problem = ""
        paths = [control.path for control in site.controls]
        configured = os.path.realpath(site.arc.control_dir)
        self._site = site_key(site.backend.name, configured if configured in paths else paths[0])

    def add(
        self,
        rows: Iterable[ResultRow],
        counts: Mapping[str, float],
        last_pass: LastPass | None,
        wait_s: float,
    ) -> None:
        """All or nothing. `counts` are added to the totals."""
        with self._writing(wait_s) as database:
            if counts:
                gaps = ", ?" * len(ResultRow._fields)
                database.executemany(f"INSERT INTO results VALUES ({self._site}{gaps})", rows)
                database.execute(
                    "DELETE FROM results WHERE rowid <= (SELECT max(rowid) FROM results) - ?",
                    [MOST_RESULTS],
                )
                database.executemany(
                    f"INSERT INTO counts VALUES ({self._site}, ?, ?) "
                    "ON CONFLICT (site, name) DO UPDATE SET value = value + excluded.value",
                    counts.items(),
                )
            if last_pass:
                self._put_pass(database, last_pass)

    def put_run(self, run: Run, names_in_use: Iterable[str]) -> None:
        kept = [name for name in names_in_use if name != run.name]
        with self._writing(wait_s=0.5) as database:
            database.execute(
                f"DELETE FROM runs WHERE site = ? AND name NOT IN ({','.join('?' * len(kept))})",
                [self._site, *kept],
            )
            database.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?)", [self._site, *run])

    def last_pass(self) -> LastPass | None:
        for started_at, duration_s, text, *rest in self._read("passes", LastPass._fields):
            pairs = (pair.partition("=") for pair in text.split())
            return LastPass(started_at, duration_s, {key: int(n) for key, _, n in pairs}, *rest)
        return None

    def counts(self) -> dict[str, float]:
        return dict(self._read("counts", ["name", "value"]))

    def runs(self) -> list[Run]:
        return [Run(*row) for row in self._read("runs", Run._fields)]

    def newest(self, most: int, **equal_to: str) -> list[ResultRow]:
        rest = "".join(f"AND {field} = ? " for field in equal_to) + "ORDER BY rowid DESC LIMIT ?"
        rows = self._read("results", ResultRow._fields, rest, *equal_to.values(), most)
        return [ResultRow(*row) for row in rows]

    def since(self, instant: float, *fields: str) -> list[Any]:
        """These fields of each result, the oldest first."""
        return self._read("results", fields, "AND written_at >= ? ORDER BY rowid", instant)

    def _put_pass(self, database: sqlite3.Connection, last_pass: LastPass) -> None:
        where = f"FROM passes WHERE site = {self._site}"
        before = database.execute(f"SELECT succeeded_at {where}").fetchone()
        jobs = " ".join(f"{state}={count}" for state, count in last_pass.jobs.items())
        succeeded_at = last_pass.succeeded_at or (before and before[0])
        database.execute(
            "REPLACE INTO passes VALUES (?, ?, ?, ?, ?, ?)",
            [self._site, *last_pass[:2], jobs, last_pass.outage, succeeded_at],
        )
        if before is None:
            newest = f"SELECT site FROM passes ORDER BY started_at DESC LIMIT {_MOST_SITES}"
            for table in ("counts", "runs", "passes"):
                database.execute(f"DELETE FROM {table} WHERE site NOT IN ({newest})")

    @contextmanager
    def _writing(self, wait_s: float) -> Iterator[sqlite3.Connection]:
        if not os.path.exists(self.path):
            os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
            # It holds every user's messages, whatever the umask is.
            os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600))
        try:
            with closing(sqlite3.connect(self.path, wait_s, isolation_level=None)) as database:
                # A scanner must not wait for the disk. What a power cut damages is replaced.
                database.execute("PRAGMA synchronous = OFF")
                database.execute("BEGIN EXCLUSIVE")
                if not _has_schema(database):
                    for statement in _SCHEMA:
                        database.execute(statement)
                yield database
                database.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            if is_damage(error):
                for path in (f"{self.path}-journal", self.path):
                    with suppress(FileNotFoundError):
                        os.unlink(path)
            raise

    def _read(self, table: str, fields: Iterable[str], rest: str = "", *values: Any) -> list[Any]:
        escaped = "".join(f"%{byte:02x}" for byte in os.fsencode(self.path))
        query = f"SELECT {', '.join(fields)} FROM {table} WHERE site = {self._site} {rest}"
        try:
            os.stat(self.path)
            database = sqlite3.connect(f"file:{escaped}?mode=ro", _READER_WAIT_S, uri=True)
            with closing(database):
                if not self.problem and _has_schema(database):
                    return database.execute(query, values).fetchall()
        except FileNotFoundError:
            pass
        except (OSError, sqlite3.Error) as error:
            why = getattr(error, "strerror", error)
            self.problem = f"cannot read past results in {self.path}: {why}"
        return []


def site_key(lrms: str, control_dir: str) -> int:
    return zlib.crc32(os.fsencode(f"{lrms} {control_dir}"))


def is_damage(error: Exception) -> bool:
    """After one of these, a writer has removed the file, and the next starts afresh."""
    return type(error) is sqlite3.DatabaseError


def _has_schema(database: sqlite3.Connection) -> bool:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version not in (0, SCHEMA_VERSION):
        # Not damage: a later release stored it, and may come back.
        why = f"its schema is version {version}, and ours is {SCHEMA_VERSION}"
        raise sqlite3.NotSupportedError(why)
    return bool(version)
