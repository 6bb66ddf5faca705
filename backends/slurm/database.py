"""Asks slurmdbd, and tells a job's own record from others under its id."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable

from backends.base import CLOCK_SKEW_S, Job, Provisional, foreign_record
from backends.chunks import chunks
from backends.slurm import fields, records, states
from backends.slurm.client import IDS_PER_COMMAND, Client
from backends.slurm.records import Record, Row

# sacct looks each one up in the site's directory service.
_MOST_NAMED_ACCOUNTS = 50


def records_of(client: Client, batch_ids: Iterable[str]) -> dict[str, Record]:
    """By batch id, what it has. Raises NoAccounting where there is no database."""
    stored = {}
    for chunk in chunks(dict.fromkeys(batch_ids), IDS_PER_COMMAND):
        argv = records.sacct(records.with_ids(chunk))
        stored.update(client.ask(argv, records.parse_accounting))
    return stored


def ended_since(client: Client, since: float, uids: Collection[int]) -> dict[str, int]:
    """By id, when it ended.

    Not the records: asked by time, slurmdbd leaves out every step that ended earlier, with its
    usage. It also leaves out a later attempt, and a resized job's earlier parts.
    """
    named = "--user=" + ",".join(map(str, sorted(uids)))
    argv = (
        *records.SACCT_ENDS,
        named if len(uids) <= _MOST_NAMED_ACCOUNTS else "--allusers",
        "--state=" + ",".join(states.FINAL_STATES),
        f"--starttime={_instant(since)}",
        f"--endtime={_instant(time.time() + CLOCK_SKEW_S)}",
    )
    return client.ask(argv, records.parse_ends)


def foreign(job: Job, row: Row) -> Provisional | None:
    return foreign_record(job, fields.number(row.uid), row.submitted_at)


def is_last_attempt(record: Record, in_queue: Row | None) -> bool:
    """A requeue gives a new submission time, so an older one is an earlier attempt's."""
    is_earlier = in_queue is not None and record.job.submitted_at < in_queue.submitted_at
    return states.is_final(record.job) and not is_earlier


def _instant(seconds: float) -> str:
    """In UTC, the zone in which Slurm's programs are run."""
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
