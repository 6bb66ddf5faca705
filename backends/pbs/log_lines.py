"""From a job's lines in the accounting file, or in the server's log, to its record."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from backends.base import Usage
from backends.pbs.dialects import NODE_LOST
from backends.pbs.records import Record, epoch, integer, limits_of, seconds, usage_of

# Torque also logs a qdel that failed. A job that exits this long after one was not ended by it.
_DELETION_TAKES_S = 300
_DATE = rb"\n\d\d/\d\d/\d{4} \d\d:\d\d:\d\d[.\d]*;"
_NODE_DOWN = "Job deleted, execution node "
_DELETED_BY = re.compile(r"Job (?:to be )?deleted at request of (\S+)")
_QUEUED = re.compile(r"Job Queued at request of \S+, owner = ([^@\s,]+)")


class LoggedJob(NamedTuple):
    """A job's record, as far as its lines have been read."""

    record: Record = Record()
    is_running: bool = False
    deleted_at: float | None = None

    @property
    def has_ended(self) -> bool:
        return self.record.deleted_by is not None or self.has_final_status

    @property
    def has_final_status(self) -> bool:
        return self.record.status is not None and not self.record.is_requeued

    def completing(self, better: LoggedJob | None) -> LoggedJob:
        """What a better log says, with this log's end if that one has none, as after a purge."""
        if better is None or not (better.record.owner or better.has_ended):
            return self
        if not self.has_ended or self.is_running:
            return better
        known, usage = better.record, self.record.usage
        usage = usage._replace(
            cores=known.usage.cores or usage.cores, hosts=known.usage.hosts or usage.hosts
        )
        return self.changed(
            False,
            owner=known.owner or self.record.owner,
            submitted_at=known.submitted_at or self.record.submitted_at,
            limits=known.limits,
            usage=usage,
        )

    def changed(self, is_running: bool, **fields: object) -> LoggedJob:
        return LoggedJob(self.record._replace(**fields), is_running, self.deleted_at)  # type: ignore[arg-type]

    def started(self, **fields: object) -> LoggedJob:
        """Nothing of an earlier attempt counts."""
        fresh = LoggedJob(Record(self.record.owner, self.record.submitted_at))
        return fresh.changed(True, **fields)

    def deleted(self, who: str, at: float | None) -> LoggedJob:
        if self.has_final_status:
            return self  # it was over already
        usage = self.record.usage
        usage = usage._replace(ended_at=usage.ended_at or at)
        return LoggedJob(self.record._replace(deleted_by=who, usage=usage), self.is_running, at)

    def ended(self, status: int | None, usage: Usage) -> LoggedJob:
        took_s = (usage.ended_at or 0) - (self.deleted_at or 0)
        outlived_it = status is not None and 0 <= status < 128 and took_s > _DELETION_TAKES_S
        deleted_by = None if outlived_it else self.record.deleted_by
        return self.changed(
            False, status=status, usage=usage, is_requeued=False, deleted_by=deleted_by
        )


class Form(NamedTuple):
    """One kind of log. The patterns start at a newline, so that no job's name can match them."""

    title: str
    job_line: re.Pattern[bytes]  # gives the job's number
    ending_line: re.Pattern[bytes]  # the same, for a line after which the job may be over
    status_line: re.Pattern[bytes]
    first_line: re.Pattern[bytes]
    read: Callable[[LoggedJob, str], LoggedJob]


def replay_lines(form: Form, lines: Sequence[str]) -> LoggedJob:
    """The lines are in the order in which they were written."""
    in_log = LoggedJob()
    for line in lines:
        in_log = form.read(in_log, line)
    return in_log.changed(in_log.is_running, text="\n".join(lines[-20:]))


def accounting_fields(message: str) -> dict[str, str]:
    """PBS escapes nothing, so a field is taken only from where a user's text cannot be.

    The user comes first. The account, the project and the job's name follow, before the queue;
    some releases of Torque put the account at the very end instead. The usage is after the status.
    """
    user = message.partition(" ")[0]
    # Only Torque has the name third, and allows no space in it.
    if re.match(r"\S+ \S+ jobname=\S* queue=", message):
        message = message.partition(" account=")[0]
    before, marker, after = message.rpartition(" Exit_status=")
    before, after = (before, marker + after) if marker else (message, "")
    request = before[max(before.rfind(" ctime="), 0) :]
    fields = {key: value for key, value in _pairs(request).items() if "_used." not in key}
    # A string among the requested resources comes before the end time.
    fields.update(_pairs(request[request.rfind(" end=") :]) if " end=" in request else {})
    return {**fields, **_pairs(after), "user": _pairs(user).get("user", "")}


def _pairs(text: str) -> dict[str, str]:
    """The first value of each key."""
    parts = (word.partition("=") for word in reversed(text.split(" ")))
    return {key: value for key, equals, value in parts if equals}


def _read_accounting(in_log: LoggedJob, line: str) -> LoggedJob:
    date, kind, _, message = line.split(";", 3)
    at = _local_time(date)
    if kind == "D" and message.startswith(_NODE_DOWN):
        return in_log.ended(NODE_LOST, in_log.record.usage._replace(ended_at=at))
    if kind == "D":
        return in_log.deleted(_pairs(message).get("requestor", ""), at)
    if kind == "A":  # the server has aborted it, and an E follows only if it was running
        return in_log if in_log.has_ended else in_log.deleted("PBS", at)
    if kind not in ("Q", "S", "R", "E"):
        return in_log
    fields = accounting_fields(message)
    usage = usage_of(fields, epoch(fields.get("start", "")), epoch(fields.get("end", "")))
    if kind == "S":
        in_log = in_log.started(usage=usage)
    elif kind == "R":
        in_log = in_log.changed(False, is_requeued=True, usage=usage)
    elif kind == "E":
        in_log = in_log.ended(integer(fields.get("Exit_status", "")), usage)
    if not fields["user"]:
        return in_log
    return in_log.changed(
        in_log.is_running,
        owner=fields["user"],
        submitted_at=epoch(fields.get("ctime", "")),
        limits=limits_of(fields),
    )


def _read_server_log(in_log: LoggedJob, line: str) -> LoggedJob:
    date, *_, message = line.split(";", 5)
    at, usage = _local_time(date), in_log.record.usage
    if queued := _QUEUED.match(message):
        return LoggedJob(Record(queued[1], at))
    if message.startswith("Job Run at request of "):
        hosts = re.findall(r"[(+]([\w.-]+)(?:\[\d+\])?:", message.partition(" on exec_vnode ")[2])
        return in_log.started(usage=Usage(started_at=at, hosts=tuple(dict.fromkeys(hosts))))
    if message.startswith("Exit_status="):
        fields = _pairs(message)
        wall_s = seconds(fields.get("resources_used.walltime", ""))
        started_at = usage.started_at or (at and at - (wall_s or 0))
        used = usage_of(fields, started_at, at)._replace(hosts=usage.hosts)
        return in_log.ended(integer(fields["Exit_status"]), used)
    if message.startswith(("Job requeued, ", "Job Rerun")):
        return in_log.changed(False, is_requeued=True)
    if deletion := _DELETED_BY.match(message):
        return in_log.deleted(deletion[1], at)
    if message.startswith("purging job "):
        return in_log.deleted("", at)._replace(is_running=False)
    if message.startswith("MOM rejected signal during delete"):  # the node never had it
        return in_log.changed(False, usage=Usage())
    return in_log


def _local_time(date: str) -> float | None:
    """From `MM/DD/YYYY HH:MM:SS`, in the server's zone, which is taken to be ours."""
    month, day, year, hour, minute, second = map(int, re.split("[/ :]", date[:19]))
    try:
        return time.mktime((year, month, day, hour, minute, second, 0, 0, -1))
    except (OverflowError, ValueError):
        return None


def _accounting_line(kinds: bytes) -> re.Pattern[bytes]:
    return re.compile(_DATE + kinds + rb";(\d+)(?:\.[^;\n]*)?;")


def _log_line(start: bytes) -> re.Pattern[bytes]:
    return re.compile(_DATE + rb"\w+;[^;\n]*;Job;(\d+)(?:\.[^;\n]*)?;(?:" + start + b")")


_ENDS = rb"Exit_status=|Job (?:to be )?deleted|purging job "
ACCOUNTING = Form(
    "accounting file",
    job_line=_accounting_line(b"[QSREDA]"),
    ending_line=_accounting_line(b"[EDA]"),
    status_line=_accounting_line(b"E"),
    first_line=_accounting_line(b"Q"),
    read=_read_accounting,
)
SERVER_LOG = Form(
    "server log",
    job_line=_log_line(_ENDS + rb"|Job (?:Queued|Run|Rerun|requeued)|MOM rejected signal"),
    ending_line=_log_line(_ENDS),
    status_line=_log_line(b"Exit_status="),
    first_line=_log_line(b"Job Queued"),
    read=_read_server_log,
)
