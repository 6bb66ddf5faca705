"""The store's file: its tables, its earlier version, and how it is opened."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

VERSION = 2
_READER_WAIT_S = 2.0

# `site` tells apart the control directories and batch systems that share the file.
_VERSION_1 = (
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
)
# The columns that version 2 adds to `results`, each with its value in an older row.
_ADDED_COLUMNS = {
    "vo": "''",
    "fqan": "''",
    "subject": "''",
    "uid": "NULL",
    "user": "''",
    "queue": "''",
    "name": "''",
    "batch_wall_s": "NULL",
    "batch_cpu_s": "NULL",
    "batch_resident_kb": "NULL",
    "batch_cores": "NULL",
    "batch_nodes": "NULL",
    "signal": "NULL",
    "refusal": "''",
    "dated_at": "min(coalesce(nullif(ended_at, 0), written_at), written_at)",
}
_ADDED_TO_PASSES = {"records_outage": "''", "interval_s": "NULL", "config_problem": "''"}
_TO_VERSION_2 = (
    *(f"ALTER TABLE results ADD COLUMN {name}" for name in _ADDED_COLUMNS),
    "UPDATE results SET " + ", ".join(f"{name} = {old}" for name, old in _ADDED_COLUMNS.items()),
    "CREATE INDEX results_by_time ON results (dated_at)",
    "CREATE INDEX results_by_grid_id ON results (grid_id)",
    "CREATE INDEX results_by_batch_id ON results (batch_id)",
    # How far A-REX's finished jobs have been searched for failures outside the batch system.
    "CREATE TABLE searches (site INTEGER PRIMARY KEY, searched_to)",
    *(
        f"ALTER TABLE passes ADD COLUMN {name} DEFAULT {old}"
        for name, old in _ADDED_TO_PASSES.items()
    ),
    # What keeps the exporter from serving or writing the metrics.
    "CREATE TABLE troubles (site, subject, message, seen_at)",
    "PRAGMA user_version = 2",
)
# Only a writer migrates. Until one has, a reader sees version 1 through these.
_VERSION_1_AS_2 = (
    "CREATE TEMP VIEW results AS SELECT rowid AS rowid, *, "
    + ", ".join(f"{old} AS {name}" for name, old in _ADDED_COLUMNS.items())
    + " FROM main.results",
    "CREATE TEMP VIEW searches AS SELECT NULL AS site, NULL AS searched_to",
    "CREATE TEMP VIEW passes AS SELECT *, "
    + ", ".join(f"{old} AS {name}" for name, old in _ADDED_TO_PASSES.items())
    + " FROM main.passes",
    "CREATE TEMP VIEW troubles AS SELECT NULL site, NULL subject, NULL message, NULL seen_at",
)


class SetAside(sqlite3.DatabaseError):
    """The file was damaged and has been renamed. The next writer starts a new one."""


@contextmanager
def writing(path: str, wait_s: float) -> Iterator[sqlite3.Connection]:
    """One transaction, which also makes or migrates the tables: all of it happens, or nothing."""
    if not os.path.exists(path):
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        # It holds every user's messages, whatever the umask is. SQLite's side files follow it.
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600))
    opened = os.stat(path)
    try:
        with closing(sqlite3.connect(path, wait_s, isolation_level=None)) as database:
            _version(database)
            # With a write-ahead log, a long question and the scanner never wait for each other.
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("BEGIN IMMEDIATE")
            steps = {0: _VERSION_1 + _TO_VERSION_2, 1: _TO_VERSION_2}
            for statement in steps.get(_version(database), ()):
                database.execute(statement)
            yield database
            database.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        # The subclasses are for locks, full disks and the like. Another writer may have been first.
        if type(error) is sqlite3.DatabaseError and os.path.samestat(opened, os.stat(path)):
            raise SetAside(f"{error}; it is kept as {_set_aside(path)}") from None
        raise


@contextmanager
def reading(path: str) -> Iterator[sqlite3.Connection | None]:
    """None if nothing has been stored yet."""
    try:
        os.stat(path)
    except FileNotFoundError:
        yield None
        return
    escaped = "".join(f"%{byte:02x}" for byte in os.fsencode(path))
    # With mode=ro, SQLite would leave its side files behind.
    with closing(sqlite3.connect(f"file:{escaped}?mode=rw", _READER_WAIT_S, uri=True)) as database:
        # So that the version holds for as long as we read.
        database.execute("BEGIN")
        version = _version(database)
        for statement in _VERSION_1_AS_2 if version == 1 else ():
            database.execute(statement)
        database.execute("PRAGMA query_only = ON")
        yield database if version else None


def _version(database: sqlite3.Connection) -> int:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if not 0 <= version <= VERSION:
        # Not damage: a later release stored it, and may come back.
        raise sqlite3.NotSupportedError(f"its schema is version {version}, and ours is {VERSION}")
    return int(version)


def _set_aside(path: str) -> str:
    aside = f"{path}.damaged-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
    while os.path.lexists(aside):
        aside += "+"
    for suffix in ("-wal", "-shm", "-journal", ""):
        with suppress(FileNotFoundError):
            os.rename(path + suffix, aside + suffix)
    return aside
