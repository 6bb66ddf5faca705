"""Past results and totals, in SQLite. Nothing in it is needed to finish a job."""

from __future__ import annotations

import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from scanner.history import schema
from scanner.history.changes import Changes
from scanner.history.rows import SUCCESS, ResultRow
from scanner.history.selection import Selection, condition_of
from scanner.history.totals import LastPass

if TYPE_CHECKING:
    from scanner.site import Site

Row = TypeVar("Row", bound=NamedTuple)

_TROUBLES_LAPSE_S = 60
_CORE_S = "wall_s * coalesce(cores, 1)"
# The columns of a Sum. SQLite takes the ids from the row that gives the maximum.
_SUMS = f"""
    count(*), count(nullif(cause, '{SUCCESS}')), total(wall_s), total(cpu_s), total({_CORE_S}),
    total(CASE WHEN cause != '{SUCCESS}' THEN {_CORE_S} END),
    total(CASE WHEN cpu_s NOTNULL THEN {_CORE_S} END),
    grid_id, batch_id, max(dated_at + 1e10 * (cause != '{SUCCESS}'))
"""


class Run(NamedTuple):
    """The latest run of a line of [schedule]."""

    name: str
    ended_at: float
    duration_s: float
    status: int
    gauges: str  # JSON


class Sum(NamedTuple):
    """The rows that agree in some columns."""

    columns: dict[str, Any]
    jobs: int
    failed: int
    wall_s: float
    cpu_s: float
    core_s: float
    core_s_lost: float
    core_s_with_cpu: float  # of the jobs whose CPU time is known
    example: str  # a grid id: the latest failure's, or else the latest job's
    example_batch_id: str
    example_rank: float  # of two examples, the higher is the better


class Tally(NamedTuple):
    vo: str
    cause: str
    jobs: int
    recent_jobs: int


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

    @contextmanager
    def changing(self, wait_s: float = 2.0) -> Iterator[Changes]:
        with schema.writing(self.path, wait_s) as database:
            yield Changes(database, self.path, self._site)

    def put_run(self, run: Run, names_in_use: Iterable[str]) -> None:
        kept = [name for name in names_in_use if name != run.name]
        with schema.writing(self.path, wait_s=0.5) as database:
            database.execute(
                f"DELETE FROM runs WHERE site = ? AND name NOT IN ({','.join('?' * len(kept))})",
                [self._site, *kept],
            )
            database.execute(
                "INSERT INTO runs (site, name, ended_at, duration_s, status, gauges) "
                "VALUES (:site, :name, :ended_at, :duration_s, :status, :gauges)",
                {"site": self._site, **run._asdict()},
            )

    def put_troubles(self, troubles: Mapping[str, str]) -> None:
        """The exporter's, by subject. It repeats them, so those of one that has died lapse."""
        with schema.writing(self.path, wait_s=0.5) as database:
            database.execute("DELETE FROM troubles WHERE site = ?", [self._site])
            rows = [(self._site, *each, time.time()) for each in troubles.items()]
            database.executemany("INSERT INTO troubles VALUES (?, ?, ?, ?)", rows)

    def troubles(self) -> dict[str, str]:
        since = time.time() - _TROUBLES_LAPSE_S
        return dict(self._read("subject, message", "troubles", "AND seen_at > ?", [since]))

    def last_pass(self) -> LastPass | None:
        for last in list(self._rows(LastPass, "passes")):
            pairs = (pair.partition("=") for pair in str(last.jobs).split())
            return last._replace(jobs={state: int(count) for state, _, count in pairs})
        return None

    def counts(self) -> dict[str, float]:
        return dict(self._read("name, value", "counts"))

    def runs(self) -> list[Run]:
        return list(self._rows(Run, "runs"))

    def searched_to(self) -> float | None:
        return self._instant("searched_to", "searches")

    def begins_at(self, since: float | None = None) -> float | None:
        """The earliest end that it has, or the earliest from `since` on."""
        condition = condition_of(Selection(since))
        rest = f"AND {condition.sql} ORDER BY dated_at LIMIT 1"
        return self._instant("dated_at", "results", rest, condition.values)

    def newest(self, most: int, **equal_to: str) -> list[ResultRow]:
        """The last rows written. It is quick by `grid_id` and by `batch_id`."""
        rest = "".join(f"AND {field} = ? " for field in equal_to) + "ORDER BY rowid DESC LIMIT ?"
        return list(self._rows(ResultRow, "results", rest, [*equal_to.values(), most]))

    def ids_beginning(self, prefix: str, most: int) -> list[str]:
        """Grid ids, found through their index."""
        rest = "AND grid_id >= ? AND grid_id < ? GROUP BY grid_id LIMIT ?"
        rows = self._rows(ResultRow, "results", rest, [prefix, f"{prefix}\U0010ffff", most])
        return [row.grid_id for row in rows]

    def select(
        self, kind: type[Row], selection: Selection, latest_first: bool = False
    ) -> Iterator[Row]:
        """In the order of the jobs' ends, one at a time.

        `kind` is ResultRow, or a named tuple with some of its fields, and perhaps `dated_at`.
        """
        condition, way = condition_of(selection), "DESC" if latest_first else ""
        rest = f"AND {condition.sql} ORDER BY dated_at {way}, rowid {way}"
        return self._rows(kind, "results", rest, condition.values)

    def of_jobs(self, kind: type[Row], grid_ids: Sequence[str]) -> Iterator[Row]:
        """For up to 999 jobs, in the order written."""
        rest = f"AND grid_id IN ({','.join('?' * len(grid_ids))}) ORDER BY +rowid"
        return self._rows(kind, "results", rest, grid_ids)

    def added_after(self, kind: type[Row], rowid: int) -> Iterator[Row]:
        return self._rows(kind, "results", "AND rowid > ? ORDER BY rowid", [rowid])

    def sums(self, selection: Selection, columns: Sequence[str]) -> Iterator[Sum]:
        """One for each combination of values in these columns."""
        condition = condition_of(selection)
        rest = f"AND {condition.sql} GROUP BY {', '.join(columns) or 'site'}"
        for values in self._read(", ".join([*columns, _SUMS]), "results", rest, condition.values):
            yield Sum(dict(zip(columns, values)), *values[len(columns) :])

    def tally(self, since: float, recent: float) -> Iterator[Tally]:
        """Much quicker than sums()."""
        columns = "vo, cause, count(*), sum(dated_at >= ?2)"
        rest = "AND dated_at >= ?1 GROUP BY vo, cause"
        return map(Tally._make, self._read(columns, "results", rest, [since, recent]))

    def _instant(
        self, column: str, table: str, rest: str = "", values: Sequence[object] = ()
    ) -> float | None:
        instants = [float(instant) for (instant,) in self._read(column, table, rest, values)]
        return min(instants, default=None)

    def _rows(
        self, kind: type[Row], table: str, rest: str = "", values: Sequence[object] = ()
    ) -> Iterator[Row]:
        return map(kind._make, self._read(", ".join(kind._fields), table, rest, values))

    def _read(
        self, columns: str, table: str, rest: str = "", values: Sequence[object] = ()
    ) -> Iterator[Any]:
        if self.problem:
            return
        try:
            with schema.reading(self.path) as database:
                query = f"SELECT {columns} FROM {table} WHERE site = {self._site} {rest}"
                # Not `yield from`, which would close the cursor after its connection.
                for row in database.execute(query, values) if database else ():  # noqa: UP028
                    yield row
        except (OSError, sqlite3.Error) as error:
            why = getattr(error, "strerror", error)
            self.problem = f"cannot read past results in {self.path}: {why}"


def site_key(lrms: str, control_dir: str) -> int:
    return zlib.crc32(os.fsencode(f"{lrms} {control_dir}"))
