"""Slurm: the controller says whether a job is over, and the database what it used."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from backends.base import (
    Backend,
    BackendUnavailable,
    ConfigError,
    Description,
    Ended,
    Ending,
    Job,
    Listed,
    Node,
    NoRecord,
    Provisional,
    State,
)
from backends.chunks import chunks
from backends.slurm import database, descriptions, records, states
from backends.slurm.client import IDS_PER_COMMAND, Client, NoAccounting
from backends.slurm.controller import Controller
from backends.slurm.poller import MOST_NAMED_JOBS, Poller
from backends.slurm.records import Record, Row
from backends.text import parse_duration

# How long the database may trail the controller before the controller's word is taken without it.
RECORD_WAIT_S = 180
_USUAL_INTERVAL_S = 30
_POLL_S = 2.0
# With many jobs the passes add to the load. This pace keeps it under half of ARC's scanner's.
_BUSY_S_PER_QUERY = 2.6
_STOCK_S_PER_JOB = 0.025
_LONGEST_QUIET_INTERVAL_S = 150  # half of the time for which the controller keeps an ended job
_HIDDEN = Listed(State.UNKNOWN, "not listed, but Slurm's PrivateData may hide it from this user")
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
            period = options.get("slurm_wakeupperiod")
            self.interval_s = max(parse_duration(period), 1) if period else _USUAL_INTERVAL_S
        except ConfigError as error:
            raise ConfigError(f"slurm_wakeupperiod: {error}") from None
        self._controller = Controller(self._client)
        self._poller = Poller(self._client, self._controller)
        # By batch id, each job's latest row. It tells which attempt a record must be of.
        self._shown: Mapping[str, Row] = {}
        self._tracked = 0
        self._others: Sequence[Row] = ()
        self._is_answering = self._has_database = False

    def batch_id(self, local_id: str) -> str | None:
        batch_id = super().batch_id(local_id)
        return batch_id if batch_id and 0 < int(batch_id) <= _HIGHEST_ID else None

    def queue(self, jobs: Sequence[Job]) -> Mapping[str, Listed | Ending | Provisional]:
        # With no jobs there is nothing to ask, once Slurm is known to answer.
        if self._is_answering and not jobs and not self.notes_others:
            return {}
        self._is_answering = False
        if self.notes_others:
            rows = self._controller.every_row()
            self._others = [rows.pop(each) for each in rows.keys() - (j.batch_id for j in jobs)]
        else:
            rows = self._controller.rows(jobs)
        self._is_answering = True
        self._tracked = len(jobs)
        answers: dict[str, Listed | Ending | Provisional] = {}
        absent = []
        for job in jobs:
            row = rows.get(job.batch_id)
            if row is None:
                absent.append(job)
            elif not states.is_final(row):
                answers[job.grid_id] = states.listed(row)
            elif not database.foreign(job, row):
                ending = states.ending(Record(row), row)
                waits = self._uses_sacct
                answers[job.grid_id] = Provisional(ending, RECORD_WAIT_S) if waits else ending
        before = self._shown
        kept = {job.batch_id: before[job.batch_id] for job in absent if job.batch_id in before}
        unsure = [job for job in absent if not _is_surely_gone(kept.get(job.batch_id))]
        answers.update((job.grid_id, _HIDDEN) for job in self._perhaps_hidden(unsure))
        self._shown = {**kept, **rows}
        return answers

    def accounting(self, jobs: Sequence[Job]) -> Mapping[str, Ending | Provisional | NoRecord]:
        stored = self._stored([job.batch_id for job in jobs])
        if stored is None:
            return {job.grid_id: NoRecord.NEVER for job in jobs}
        return {job.grid_id: self._answer(job, stored.get(job.batch_id)) for job in jobs}

    @property
    def poll_s(self) -> float | None:
        # A site that has raised the period has asked for quiet.
        if self.interval_s > _USUAL_INTERVAL_S:
            return None
        if self._tracked <= MOST_NAMED_JOBS:
            return _POLL_S
        return _BUSY_S_PER_QUERY * self._poller.last_queries

    @property
    def quiet_interval_s(self) -> float:
        """At this pace we ask no more often than ARC's scanner.

        That one sleeps for the period between its passes, which are slow, and asks once for
        every 4,000 jobs. Without a database, a longer interval could miss how a job ended.
        """
        if not self._has_database:
            return self.interval_s
        per_query_s = self.interval_s + 1 + min(self._tracked, 4000) * _STOCK_S_PER_JOB
        return min(per_query_s * self._controller.last_queries, _LONGEST_QUIET_INTERVAL_S)

    def poll(self, jobs: Sequence[Job]) -> list[Ended]:
        storage = self._controller.config().get("AccountingStorageType", "")
        self._has_database = self._uses_sacct and storage.endswith("slurmdbd")
        if self._has_database:
            return list(self._poller.in_database(jobs, self._shown))
        return list(self._poller.in_controller(jobs))

    def remove_held(self, jobs: Sequence[Job], held_for_s: float) -> list[Job]:
        rows = self._controller.rows(jobs)
        held = [job for job in jobs if _is_held(job, rows.get(job.batch_id))]
        # The state spares a job that has been released and started since the listing.
        self._scancel((job.batch_id for job in held), "--state=PENDING")
        rows, removed = self._controller.rows(held) if held else {}, set(held)
        for job in held:
            row = rows.get(job.batch_id)
            if row and row.state_name != "CANCELLED" and not _is_held(job, row):
                removed.discard(job)
        return [job for job in jobs if job not in removed]

    def describe_jobs(self, batch_ids: Collection[str]) -> Mapping[str, Description]:
        return descriptions.describe_jobs(self._client, batch_ids)

    def other_ids(self) -> list[str]:
        live = (row.batch_id for row in self._others if not states.is_final(row))
        return list(filter(self.batch_id, live))

    def cancel(self, batch_ids: Collection[str]) -> None:
        self._scancel(batch_ids)

    def node_states(self) -> Mapping[str, Node]:
        return self._client.ask(records.SINFO, records.parse_nodes)

    def describe(self) -> str:
        try:
            config = self._controller.config()
        except BackendUnavailable:
            return "Slurm"
        return f"Slurm {config.get('SLURM_VERSION', '?')}, cluster {config.get('ClusterName', '?')}"

    def check_accounting(self) -> str:
        return "" if self._stored(["1"]) is None else "slurmdbd, through sacct"

    def _scancel(self, batch_ids: Iterable[str], *options: str) -> None:
        for chunk in chunks(batch_ids, IDS_PER_COMMAND):
            self._client.run(["scancel", *options, *chunk])

    def _stored(self, batch_ids: Sequence[str]) -> Mapping[str, Record] | None:
        """None where there is no database to ask."""
        try:
            return database.records_of(self._client, batch_ids) if self._uses_sacct else None
        except NoAccounting:
            return None

    def _answer(self, job: Job, record: Record | None) -> Ending | Provisional | NoRecord:
        row = self._shown.get(job.batch_id)
        if row and database.foreign(job, row):
            row = None
        if record is None or not database.is_last_attempt(record, row):
            return NoRecord.NOT_YET
        if set_aside := database.foreign(job, record.job):
            return set_aside if set_aside.reason else NoRecord.NOT_YET
        ending = states.ending(record, row if row and states.is_final(row) else None)
        return ending if states.is_complete(record) else Provisional(ending, RECORD_WAIT_S)

    def _perhaps_hidden(self, jobs: Sequence[Job]) -> list[Job]:
        """Of jobs that are not listed, those that may be there all the same."""
        if not (jobs and self._controller.may_hide_jobs()):
            return []
        # A job under our own uid is never hidden from us, and its record shows that it was ours.
        ours = [job for job in jobs if job.uid == os.geteuid()]
        recorded = set()
        with suppress(BackendUnavailable):
            stored = self._stored([job.batch_id for job in ours]) or {}
            for job in ours:
                record = stored.get(job.batch_id)
                if record and not database.foreign(job, record.job):
                    recorded.add(job)
        return [job for job in jobs if job not in recorded]


def _is_surely_gone(last_row: Row | None) -> bool:
    """For a job that is no longer listed: it was seen to end, or it cannot be hidden from us."""
    return last_row is not None and (states.is_final(last_row) or last_row.uid == str(os.geteuid()))


def _is_held(job: Job, row: Row | None) -> bool:
    if row is None or database.foreign(job, row):
        return False
    return states.listed(row).state is State.HELD
