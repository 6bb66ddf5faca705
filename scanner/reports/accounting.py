"""What A-REX publishes, beside what the batch system recorded of the same jobs.

A-REX dates a job by the end of its staging, and the batch system by the end of its run. So both
sides of a job go into the period of A-REX's date, and the other date counts only without that one.
"""

from __future__ import annotations

import heapq
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from backends.base import ConfigError
from backends.chunks import chunks
from scanner.arc.accounting import PAGE, PLACEHOLDER_POWER, AccountingDatabase, Record, power_of
from scanner.history.selection import Selection
from scanner.history.store import Store
from scanner.reports.tolerances import differs

MISSING, DIFFERING, NO_CPU, NO_VO = "missing", "differing", "no_cpu", "no_vo"
PLACEHOLDER = "placeholder_benchmark"
ADJUSTED, NOT_IN_STORE = "adjusted", "not_in_store"
NEVER_SUBMITTED, UNFINISHED = "never_submitted", "unfinished"
# What a site should look into, and what only explains the totals.
FINDINGS = (MISSING, DIFFERING, NO_CPU, NO_VO, PLACEHOLDER)
REMARKS = (ADJUSTED, NOT_IN_STORE, NEVER_SUBMITTED, UNFINISHED)
FIGURES = ("wall_s", "cpu_s", "cores", "nodes")
KEYS = ("vo", "queue", "day", "month")

_MOST_GROUPS, _MOST_EXAMPLES = 10_000, 5
_LONGEST_STAGING_S = 86400
# A shorter job may well use less than the second that A-REX counts in.
_SURELY_USES_CPU_S = 60
# Of the time that the whole takes, about this much goes on A-REX's records.
_RECORDS_SHARE = 0.9


class Run(NamedTuple):
    """The store's columns about one run of a job."""

    rowid: int
    grid_id: str
    batch_id: str
    dated_at: float
    written_at: float
    vo: str
    queue: str
    wall_s: float | None
    cpu_s: float | None
    cores: int | None
    batch_wall_s: float | None
    batch_cpu_s: float | None
    batch_cores: int | None
    batch_nodes: int | None


class Audited(NamedTuple):
    """One run of a job. It has a record, or a run, or both."""

    record: Record | None
    run: Run | None
    kinds: Sequence[str]  # of FINDINGS and REMARKS
    power: float  # a core's HS06
    differing: Sequence[str] = ()  # of FIGURES

    @property
    def known(self) -> Record | Run:
        """Whichever says whose job it is."""
        either = self.record or self.run
        assert either
        return either

    @property
    def ended_at(self) -> float:
        known = self.known
        return known.finished_at if isinstance(known, Record) else known.dated_at

    @property
    def core_s(self) -> float:
        """The larger of the two sides'."""
        record, run = self.record, self.run
        recorded_s = (run.batch_wall_s or 0) * (run.batch_cores or run.cores or 1) if run else 0
        return max(record.wall_s * record.cores if record else 0, recorded_s)


class Sums:
    def __init__(self) -> None:
        self.jobs = 0
        self.core_s = self.cpu_s = self.work_s = self.core_s_with_cpu = 0.0

    def add(self, jobs: int, core_s: float | None, cpu_s: float | None, power: float) -> None:
        self.jobs += jobs
        if core_s:
            self.core_s += core_s
            self.work_s += core_s * power
        if cpu_s is not None:
            self.cpu_s += cpu_s
            self.core_s_with_cpu += core_s or 0

    def include(self, other: Sums) -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


class Balance:
    """`compared` is the part of `arex` for which the batch system has a figure too."""

    def __init__(self) -> None:
        self.arex, self.compared, self.batch = Sums(), Sums(), Sums()

    def add(self, job: Audited) -> None:
        record, run = job.record, job.run
        if record:
            self.arex.add(1, record.wall_s * record.cores, record.cpu_s, job.power)
        if run and UNFINISHED not in job.kinds:
            wall_s, cpu_s = run.batch_wall_s, run.batch_cpu_s
            cores = run.batch_cores or run.cores or 1
            self.batch.add(1, wall_s and wall_s * cores, cpu_s, job.power)
            if record:
                self.compared.add(
                    1,
                    None if wall_s is None else record.wall_s * record.cores,
                    None if cpu_s is None else record.cpu_s,
                    job.power,
                )

    def include(self, other: Balance) -> None:
        for name, sums in vars(other).items():
            getattr(self, name).include(sums)


class _Example(NamedTuple):
    core_s: float
    earliness: int
    job: Audited


class Tally:
    """The jobs of one kind."""

    def __init__(self) -> None:
        self.jobs, self.core_s = 0, 0.0
        self._largest: list[_Example] = []

    def add(self, job: Audited) -> None:
        example = _Example(job.core_s, -self.jobs, job)
        self.jobs += 1
        self.core_s += example.core_s
        keep = heapq.heappush if self.jobs <= _MOST_EXAMPLES else heapq.heappushpop
        keep(self._largest, example)

    @property
    def examples(self) -> list[Audited]:
        return [each.job for each in sorted(self._largest, reverse=True)]


class Summary(NamedTuple):
    total: Balance
    groups: dict[tuple[str, ...], Balance]  # by the values of the keys, in their order
    tallies: dict[str, Tally]


def summarise(jobs: Iterable[Audited], keys: Sequence[str]) -> Summary:
    groups: dict[tuple[str, ...], Balance] = defaultdict(Balance)
    tallies = {kind: Tally() for kind in (*FINDINGS, *REMARKS)}
    for job in jobs:
        groups[tuple([_value(key, job) for key in keys])].add(job)
        if len(groups) > _MOST_GROUPS:
            raise ConfigError(f"that makes over {_MOST_GROUPS:,} groups: ask for fewer keys")
        for kind in job.kinds:
            tallies[kind].add(job)
    total = Balance()
    for group in groups.values():
        total.include(group)
    return Summary(total, dict(sorted(groups.items())) if keys else {}, tallies)


def audit(
    database: AccountingDatabase,
    store: Store,
    selection: Selection,
    progress: Callable[[float], None],
) -> Iterator[Audited]:
    """The period's records, and then its runs that have none. It holds a page at a time."""
    since, until = selection.since or 0, selection.until or math.inf
    matched = _RowIds()
    power_in: dict[str, float] = {}  # by queue

    def share_at(instant: float) -> float:
        return (instant - since) / max(min(until, time.time()) - since, 1)

    for records in database.finished(since, until):
        runs: dict[str, list[Run]] = defaultdict(list)
        for run in store.of_jobs(Run, [each.grid_id for each in records]):
            runs[run.grid_id].append(run)
        for record in records:
            # A job that was resumed can have several results for one run.
            own = None
            for run in runs[record.grid_id]:
                if _is_of(run, record):
                    matched.add(run.rowid)
                    own = run
            power_in[record.queue] = power = power_of(record.benchmark)
            if not selection.vo or record.vo in selection.vo:
                yield _judged(record, own, power)
        if records:
            progress(_RECORDS_SHARE * share_at(records[-1].finished_at))

    for page in chunks(store.select(Run, selection), PAGE):
        progress(_RECORDS_SHARE + (1 - _RECORDS_SHARE) * share_at(page[-1].dated_at))
        left = [run for run in page if run.batch_id and run.rowid not in matched]
        elsewhere = database.of_jobs([run.grid_id for run in left]) if left else {}
        for run in left:
            if kind := _why_unmatched(run, elsewhere.get(run.grid_id), since, until):
                yield Audited(None, run, [kind], power_in.get(run.queue, PLACEHOLDER_POWER))


def _why_unmatched(run: Run, record: Record | None, since: float, until: float) -> str:
    """Nothing if the run belongs to another period."""
    if record is None:
        return MISSING
    if record.is_finished and _is_of(run, record):
        # Within the period, A-REX or the scanner wrote it while we were reading.
        return UNFINISHED if since <= record.finished_at < until else ""
    # A rerun's record stays as it was until A-REX finishes the job again.
    is_awaited = not record.is_finished or record.finished_at < run.written_at
    is_recent = run.written_at > time.time() - _LONGEST_STAGING_S
    return UNFINISHED if is_awaited and is_recent else MISSING


def _is_of(run: Run, record: Record) -> bool:
    """HTCondor's and PBS's ids may come with a host's name."""
    return bool(run.batch_id) and (
        run.batch_id.partition(".")[0] == record.local_id.partition(".")[0]
    )


def _judged(record: Record, run: Run | None, power: float) -> Audited:
    kinds, differing = [], []
    if run is None:
        kinds.append(NOT_IN_STORE if record.local_id else NEVER_SUBMITTED)
    else:
        is_as_given = True
        for name, published, recorded, given in (
            ("wall_s", record.wall_s, run.batch_wall_s, run.wall_s),
            ("cpu_s", record.cpu_s, run.batch_cpu_s, run.cpu_s),
            ("cores", record.cores, run.batch_cores, run.cores),
            ("nodes", record.nodes, run.batch_nodes, run.batch_nodes),
        ):
            expected = given if recorded is None else recorded
            if published != expected and differs(name, published, expected):
                differing.append(name)
                is_as_given &= given is not None and not differs(name, published, given)
        if differing:
            kinds.append(ADJUSTED if is_as_given else DIFFERING)
    if not record.cpu_s and record.wall_s >= _SURELY_USES_CPU_S:
        kinds.append(NO_CPU)
    if not record.vo:
        kinds.append(NO_VO)
    if record.wall_s and power == PLACEHOLDER_POWER:
        kinds.append(PLACEHOLDER)
    return Audited(record, run, kinds, power, differing)


def _value(key: str, job: Audited) -> str:
    if key in ("day", "month"):
        return time.strftime("%Y-%m-%d" if key == "day" else "%Y-%m", time.localtime(job.ended_at))
    return job.known.vo if key == "vo" else job.known.queue


class _RowIds:
    """A set that takes a bit for each member, since the store's ids lie close together."""

    def __init__(self) -> None:
        self._bits: dict[int, int] = defaultdict(int)

    def add(self, rowid: int) -> None:
        self._bits[rowid // 256] |= 1 << rowid % 256

    def __contains__(self, rowid: int) -> bool:
        return bool(self._bits[rowid // 256] >> rowid % 256 & 1)
