"""A-REX's accounting database, and how far it has been published. Both are only read."""

from __future__ import annotations

import math
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from scanner.arc.config import ArcConfig
from scanner.arc.identity import default_vos

# Without a write-ahead log, A-REX cannot write while we read. So no query takes more than this.
PAGE = 900
_WAIT_S = 30
_TARGET_BLOCKS = ("arex/jura/apel:", "arex/jura/sgas:")
# The benchmarks that can be published, and how many of each make one HS06.
_PER_HS06 = {"HEPSPEC": 1, "HEPscore23": 1, "Si2k": 250}
PLACEHOLDER_POWER = 1.0

_ARC_7, _ARC_6 = "accounting_v2.db", "accounting.db"
_BENCHMARK_IN = {
    _ARC_7: "SELECT Name FROM Benchmarks WHERE ID = BenchmarkID",
    # The + keeps SQLite off the index of keys, which would read every job's benchmark for each.
    _ARC_6: "SELECT InfoValue FROM JobExtraInfo "
    "WHERE RecordID = AAR.RecordID AND +InfoKey = 'benchmark'",
}
_RECORDS = """
    SELECT RecordID, JobID, coalesce(LocalJobID, ''), EndTime + 0,
        (SELECT Name IN ('completed', 'failed') FROM Status WHERE ID = StatusID),
        coalesce((SELECT nullif(Name, '') FROM WLCGVOs WHERE ID = VOID), ?),
        coalesce((SELECT Name FROM Queues WHERE ID = QueueID), ''),
        coalesce(({benchmark}), ''),
        UsedWalltime + 0, UsedCPUUserTime + UsedCPUKernelTime, CPUCount + 0, NodeCount + 0
    FROM AAR WHERE {condition}
"""


class Record(NamedTuple):
    """A job has one, from when it is accepted. A rerun overwrites it."""

    number: int
    grid_id: str
    local_id: str  # empty if the job never reached the batch system
    finished_at: float  # after its output was staged
    is_finished: bool  # only then is it published
    vo: str
    queue: str
    benchmark: str
    wall_s: float
    cpu_s: float
    cores: int
    nodes: int


class Target(NamedTuple):
    """A service that A-REX publishes to."""

    name: str
    published_at: float | None = None
    published_until: float | None = None  # the end of the latest job that it was sent


class AccountingDatabase:
    """Every failure is an OSError."""

    def __init__(self, arc: ArcConfig) -> None:
        self._arc, self._directory = arc, f"{arc.control_dir}/accounting"
        # An upgrade to ARC 7 leaves the earlier jobs in ARC 6's file, unless the site moves them.
        self._files = [name for name in (_ARC_7, _ARC_6) if self._has(name)]
        if not self._files:
            raise OSError(f"A-REX has no accounting database in {self._directory}")
        # ARC 7 puts this VO into the record, and ARC 6 adds it when it publishes.
        general = [each.vo for each in default_vos(arc) if not each.authgroup]
        self._default_vo = {_ARC_7: "", _ARC_6: "".join(general)}

    def finished(self, since: float, until: float) -> Iterator[list[Record]]:
        """In pages, the records of the jobs that A-REX finished in that time."""
        following = "EndTime >= ?2 AND (EndTime > ?2 OR RecordID > ?3) AND EndTime < ?4"
        condition = f"{following} ORDER BY EndTime, RecordID LIMIT {PAGE}"
        for name in reversed(self._files):
            at, number = since, -1
            while page := self._records(name, condition, [at, number, until]):
                at, number = page[-1].finished_at, page[-1].number
                ids = [each.grid_id for each in page]
                moved = {} if name == self._files[0] else self._by_id(self._files[0], ids)
                yield [each for each in page if each.is_finished and each.grid_id not in moved]

    def of_jobs(self, grid_ids: Sequence[str]) -> dict[str, Record]:
        """For up to PAGE jobs."""
        found: dict[str, Record] = {}
        for name in reversed(self._files):
            found.update(self._by_id(name, grid_ids))
        return found

    def targets(self) -> list[Target]:
        """Those of arc.conf, and any other that has been published to."""
        found = {name: Target(name) for name in self._arc.blocks if name.startswith(_TARGET_BLOCKS)}
        query = "SELECT TargetID, LastReport + 0, LastEndTime + 0 FROM AccountingTargets"
        rows = self._ask("publishing.db", query) if self._has("publishing.db") else []
        for name, local_clock, until in rows:
            # The publisher stores its local time as though that were UTC.
            found[name] = Target(name, time.mktime((*time.gmtime(local_clock)[:8], -1)), until)
        return list(found.values())

    def _by_id(self, name: str, grid_ids: Sequence[str]) -> dict[str, Record]:
        records = self._records(name, f"JobID IN ({','.join('?' * len(grid_ids))})", grid_ids)
        return {each.grid_id: each for each in records}

    def _records(self, name: str, condition: str, values: Sequence[object]) -> list[Record]:
        query = _RECORDS.format(benchmark=_BENCHMARK_IN[name], condition=condition)
        return list(map(Record._make, self._ask(name, query, [self._default_vo[name], *values])))

    def _has(self, name: str) -> bool:
        try:
            return os.stat(f"{self._directory}/{name}").st_size > 0
        except FileNotFoundError:
            return False

    def _ask(self, name: str, query: str, values: Sequence[object] = ()) -> list[Any]:
        path = f"{self._directory}/{name}"
        read_only = f"{Path(path).absolute().as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(read_only, _WAIT_S, uri=True)) as database:
                database.text_factory = lambda text: text.decode(errors="replace")
                return database.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise OSError(f"cannot read A-REX's accounting in {path}: {error}") from None


@lru_cache(maxsize=1000)
def power_of(benchmark: str) -> float:
    """A core's HS06. The publisher sends HEPSPEC:1.0 in place of what it cannot understand."""
    kind, _, value = benchmark.partition(":")
    try:
        power = float(value) / _PER_HS06[kind]
    except (KeyError, ValueError):
        return PLACEHOLDER_POWER
    return power if 0 < power < math.inf else PLACEHOLDER_POWER
