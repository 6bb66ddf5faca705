"""Slurm: the controller says whether a job is over, and the database what it used."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from backends.base import (
    CLOCK_SKEW_S,
    Backend,
    BackendUnavailable,
    ConfigError,
    Ending,
    Job,
    Listed,
    Node,
    NoRecord,
    State,
)
from backends.slurm import fields, records, states
from backends.slurm.client import Client, NoAccounting
from backends.slurm.records import Record, Row
from backends.text import parse_duration

IDS_PER_COMMAND = 500
# How long the database may trail the controller before the controller's word is taken without
# it. By default the controller forgets a job after 300 s.
DATABASE_LAG_S = 180
# One id beyond this would make sacct refuse the whole list.
_HIGHEST_ID = 0xFFFFFFFC


class SlurmBackend(Backend):
    name = "SLURM"
    record_title = "Slurm record"
    missing_words = "Job missing from SLURM"

    def __init__(self, options: Mapping[str, str]) -> None:
        self._client = Client(options)
        use_sacct = options.get("slurm_use_sacct") or "yes"
        if use_sacct not in ("yes", "no"):
            raise ConfigError(f"slurm_use_sacct: {use_sacct!r} is neither yes nor no")
        self._uses_sacct = use_sacct == "yes"
        try:
            self.interval_s = max(parse_duration(options.get("slurm_wakeupperiod") or "30"), 1)
        except ConfigError as error:
            raise ConfigError(f"slurm_wakeupperiod: {error}") from None
        self._database_failed_at = 0.0

    def batch_id(self, local_id: str) -> str | None:
        batch_id = super().batch_id(local_id)
        return batch_id if batch_id and 0 < int(batch_id) <= _HIGHEST_ID else None

    def queue(self, jobs: Sequence[Job]) -> Mapping[str, Listed | Ending]:
        answers: dict[str, Listed | Ending] = {}
        ended = []
        for job, row in self._listing(jobs):
            if not states.is_final(row):
                answers[job.grid_id] = states.listed(row)
            elif _belongs(row, job):
                ended.append((job, row))
        # These are not left to accounting(): if the wait for a record ran out there, the
        # wrapper's exit code would decide, though the controller knows better.
        stored = self._stored([job for job, _ in ended])
        for job, row in ended:
            answers[job.grid_id] = self._ending(job, row, stored)
        return answers

    def accounting(self, jobs: Sequence[Job]) -> Mapping[str, Ending | NoRecord]:
        stored = self._stored(jobs)
        if stored is None:
            return {job.grid_id: NoRecord.NEVER for job in jobs}
        answers: dict[str, Ending | NoRecord] = {}
        for job in jobs:
            record = _final_record(stored, job)
            is_due = record and (states.is_complete(record) or self._has_waited(record.job))
            answers[job.grid_id] = states.ending(record) if record and is_due else NoRecord.NOT_YET
        return answers

    def remove_held(self, jobs: Sequence[Job], held_for_s: float) -> list[Job]:
        held = [job for job, row in self._listing(jobs) if _is_held(row) and _belongs(row, job)]
        for batch_ids in _chunks(held):
            # The state spares a job that has been released and started since the listing.
            self._client.run(["scancel", "--state=PENDING", *batch_ids])
        removed = set(held)
        for job, row in self._listing(held) if held else ():
            if row.state_name != "CANCELLED" and not _is_held(row):
                removed.discard(job)
        return [job for job in jobs if job not in removed]

    def node_states(self) -> Mapping[str, Node]:
        return self._client.ask(records.SINFO, records.parse_nodes)

    def describe(self) -> str:
        try:
            config = self._client.run(["scontrol", "show", "config"])
        except BackendUnavailable:
            return "Slurm"
        values = dict(re.findall(r"^(ClusterName|SLURM_VERSION) *= (\S+)", config, re.MULTILINE))
        return f"Slurm {values.get('SLURM_VERSION', '?')}, cluster {values.get('ClusterName', '?')}"

    def check_accounting(self) -> str:
        return "" if self._ask_database([["1"]]) is None else "slurmdbd, through sacct"

    def _listing(self, jobs: Sequence[Job]) -> list[tuple[Job, Row]]:
        wanted = {job.batch_id for job in jobs}
        rows = self._client.ask(records.SQUEUE, lambda text: records.parse_queue(text, wanted))
        return [(job, rows[job.batch_id]) for job in jobs if job.batch_id in rows]

    def _stored(self, jobs: Sequence[Job]) -> Mapping[str, Record] | None:
        return self._ask_database(_chunks(jobs))

    def _ask_database(self, chunks: Iterable[Sequence[str]]) -> Mapping[str, Record] | None:
        """By batch id, what it has. None where there is no database to ask."""
        if not self._uses_sacct:
            return None
        stored: dict[str, Record] = {}
        try:
            for batch_ids in chunks:
                argv = records.sacct(records.with_ids(batch_ids))
                stored.update(self._client.ask(argv, records.parse_accounting))
        except NoAccounting:
            return None
        except BackendUnavailable:
            self._database_failed_at = time.time()
            raise
        return stored

    def _ending(self, job: Job, row: Row, stored: Mapping[str, Record] | None) -> Listed | Ending:
        """For a job that the controller lists as over."""
        if stored is None:
            return states.ending(Record(row), row)
        record = _final_record(stored, job)
        # A requeue gives a new submission time, so an older one is an earlier attempt's.
        if record and _submitted_at(record.job) < _submitted_at(row):
            record = None
        if (record and states.is_complete(record)) or self._has_waited(row):
            return states.ending(record or Record(row), row)
        return Listed(State.ENDING, "waiting for slurmdbd's record")

    def _has_waited(self, row: Row) -> bool:
        since = max(fields.number(row.ended) or 0, self._database_failed_at)
        return time.time() - since > DATABASE_LAG_S


def _is_held(row: Row) -> bool:
    return states.listed(row).state is State.HELD


def _final_record(stored: Mapping[str, Record], job: Job) -> Record | None:
    record = stored.get(job.batch_id)
    return record if record and states.is_final(record.job) and _belongs(record.job, job) else None


def _belongs(row: Row, job: Job) -> bool:
    return row.uid == str(job.uid) and _submitted_at(row) >= job.accepted_at - CLOCK_SKEW_S


def _submitted_at(row: Row) -> int:
    return fields.number(row.submitted) or 0


def _chunks(jobs: Sequence[Job]) -> Iterator[list[str]]:
    batch_ids = list(dict.fromkeys(job.batch_id for job in jobs))
    for start in range(0, len(batch_ids), IDS_PER_COMMAND):
        yield batch_ids[start : start + IDS_PER_COMMAND]
