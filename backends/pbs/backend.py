"""The PBS backend: qstat says whether a job is over, and its history or the logs say how."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence

from backends import process
from backends.accounts import uid_of
from backends.base import (
    Backend,
    BackendUnavailable,
    Cause,
    ConfigError,
    Description,
    Ending,
    EvidenceFile,
    Job,
    Listed,
    News,
    Node,
    NoRecord,
    Provisional,
    State,
    foreign_record,
)
from backends.pbs.dialects import TORQUE
from backends.pbs.endings import SIGNALLED, ending_of, read_comment_file
from backends.pbs.events import Events
from backends.pbs.log_lines import ACCOUNTING, SERVER_LOG, LoggedJob
from backends.pbs.logs import Log
from backends.pbs.qstat import FINAL_STATES
from backends.pbs.records import Record
from backends.pbs.server import Server
from backends.text import one_line

_ARCS_LOG_PATH, _TORQUES_LOG_PATH = "/var/spool/pbs/server_logs", "/var/spool/torque/server_logs"
# The server logs an end before it drops the job, so only a network filesystem makes a line late.
_LATE_LINE_S = 60
_LIVE = {
    **dict.fromkeys("QWT", Listed(State.WAITING)),
    **dict.fromkeys("RB", Listed(State.RUNNING)),
    **dict.fromkeys("SU", Listed(State.SUSPENDED)),
    "E": Listed(State.ENDING),
    "M": Listed(State.UNKNOWN, "M (moved to another server)"),
}
_HOLDERS = {"u": "user", "o": "operator", "s": "system", "p": "bad password"}
_HIDDEN = Listed(State.UNKNOWN, "hidden: the PBS server does not show the job to this account")


class PbsBackend(Backend):
    name = "pbs"
    settings = ("accounting",)
    record_title = "PBS record"
    missing_words = "Job was lost with unknown exit code"
    evidence = (EvidenceFile("joboption_directory", read_comment_file, suffix=".comment"),)

    def __init__(self, options: Mapping[str, str]) -> None:
        self._server = Server(options.get("pbs_bin_path") or "/usr/bin")
        self._accounting_path = options.get(f"{self.name}_accounting", "")
        if self._accounting_path and not os.path.isabs(self._accounting_path):
            raise ConfigError(
                f"accounting in [{self.name}]: {self._accounting_path!r} is not an absolute path"
            )
        log_path = options.get("pbs_log_path") or _ARCS_LOG_PATH
        log_paths = [log_path, _TORQUES_LOG_PATH] if log_path == _ARCS_LOG_PATH else [log_path]
        beside = [os.path.normpath(f"{path}/../server_priv/accounting") for path in log_paths]
        accounting_paths = [self._accounting_path] if self._accounting_path else beside
        self._logs = [
            *(Log(path, ACCOUNTING) for path in accounting_paths),
            *(Log(path, SERVER_LOG) for path in log_paths),
        ]
        self._events = Events(self._logs)
        self._others: Collection[str] = ()
        self._records: dict[str, Record] = {}  # by number, as queue() has just fetched them

    def batch_id(self, local_id: str) -> str | None:
        """Only the number: qstat cuts the server's name short, and would call a forged one."""
        return super().batch_id(local_id.partition(".")[0])

    def describe(self) -> str:
        return f"{self._server.dialect.title} {self._server.version}"

    def check_accounting(self) -> str:
        readable = process.call("PBS's logs", lambda: [log for log in self._logs if log.days()])
        if self._accounting_path and self._logs[0] not in readable:
            raise BackendUnavailable(f"{self._accounting_path} has no daily file that can be read")
        sources = [f"the {log.form.title} in {log.directory}" for log in readable]
        if self._server.keeps_history():
            sources.insert(0, "the server's history")
        return ", then ".join(sources)

    def queue(self, jobs: Sequence[Job]) -> Mapping[str, Listed | Ending | Provisional]:
        states = self._server.listing()
        answers: dict[str, Listed | Ending | Provisional] = {
            job.grid_id: live for job in jobs if (live := _LIVE.get(states.get(job.batch_id, "")))
        }
        # A listing leaves out the jobs that we may not see, so absence from it proves nothing.
        others = [job for job in jobs if job.grid_id not in answers]
        records, hidden = self._server.look_up(job.batch_id for job in others)
        if hidden and not answers and not records:
            raise BackendUnavailable(
                "the PBS server hides other users' jobs from this account: "
                "set query_other_jobs, or add the account to its operators"
            )
        for job in others:
            if job.batch_id in hidden:
                answers[job.grid_id] = _HIDDEN
            elif record := records.get(job.batch_id):
                answers[job.grid_id] = self._from_qstat(job, record)
        self._records = records
        live_numbers = {number for number, state in states.items() if state not in FINAL_STATES}
        asked = {job.batch_id for job in jobs}
        self._others = live_numbers - asked if self.notes_others else ()
        self._events.note_listing(live_numbers, asked)
        return answers

    def accounting(self, jobs: Sequence[Job]) -> Mapping[str, Ending | Provisional | NoRecord]:
        if not jobs:
            return {}
        in_logs = process.call("PBS's logs", lambda: self._search_logs(jobs))
        return {job.grid_id: self._from_logs(job, in_logs.get(job.batch_id)) for job in jobs}

    def watched_paths(self) -> Sequence[str]:
        return self._events.paths()

    def news(self, changed: Sequence[str]) -> News:
        return News(look_now=self._events.wants_a_pass())

    def remove_held(self, jobs: Sequence[Job], held_for_s: float) -> Collection[Job]:
        records = self._server.look_up(job.batch_id for job in jobs).records
        confirmed = [
            job
            for job in jobs
            if (record := records.get(job.batch_id))
            and (record.state == "H" and record.names(job) and not _foreign(job, record))
        ]
        refused = self._server.delete(job.batch_id for job in confirmed)
        removed = {job.grid_id for job in confirmed if job.batch_id not in refused}
        return [job for job in jobs if job.grid_id not in removed]

    def describe_jobs(self, batch_ids: Collection[str]) -> dict[str, Description]:
        return {
            number: Description(
                number,
                uid_of(record.owner or ""),
                tuple(path.removesuffix(".comment") for path in record.comment_files),
                record.submit_host,
                record.usage.hosts,
                record.usage.started_at,
            )
            for number, record in self._server.look_up(batch_ids).records.items()
            if record.state not in (*FINAL_STATES, "E")
        }

    def other_ids(self) -> Collection[str]:
        return self._others

    def cancel(self, batch_ids: Collection[str]) -> None:
        if refused := self._server.delete(batch_ids):
            raise BackendUnavailable(f"qdel refused job {min(refused)}")

    def node_states(self) -> Mapping[str, Node]:
        return self._server.nodes()

    def _from_qstat(self, job: Job, record: Record) -> Listed | Ending | Provisional:
        if record.state == "H":
            return Listed(State.HELD, _hold_reason(record))
        if record.state not in FINAL_STATES:
            return _LIVE.get(record.state) or Listed(State.UNKNOWN, one_line(record.state, 20))
        if foreign := _foreign(job, record):
            return foreign
        ending = ending_of(record, self._server.dialect)
        # Only Torque's logs tell a deletion from any other signal.
        is_signal = (record.status or 0) > SIGNALLED and ending.cause is not Cause.CANCELLED
        if is_signal and self._server.dialect is TORQUE:
            return Provisional(ending, _LATE_LINE_S)
        return ending

    def _search_logs(self, jobs: Sequence[Job]) -> dict[str, LoggedJob]:
        """By number, from the best log that shows the job's end, if any log covers the job."""
        in_logs: dict[str, LoggedJob] = {}
        sought: dict[str, float] = {}
        for job in jobs:
            sought[job.batch_id] = min(job.accepted_at, sought.get(job.batch_id, job.accepted_at))
        for log in self._logs:
            for number, in_log in log.search(sought).items():
                in_logs[number] = in_log.completing(in_logs.get(number))
                if in_log.has_ended and not in_log.is_running:
                    del sought[number]
            if not sought:
                break
        return in_logs

    def _from_logs(self, job: Job, in_log: LoggedJob | None) -> Ending | Provisional | NoRecord:
        dialect = self._server.dialect
        logged = in_log.record if in_log and in_log.has_ended else None
        if shown := self._records.get(job.batch_id):
            deleted_by = logged.deleted_by if logged and not _foreign(job, logged) else None
            if deleted_by is None and job.cancelling:
                deleted_by = ""
            return _foreign(job, shown) or ending_of(shown._replace(deleted_by=deleted_by), dialect)
        if in_log is None:
            return NoRecord.NEVER
        if logged is None:
            return NoRecord.NOT_YET
        ending = ending_of(logged, dialect)
        # If it was deleted while it ran, the line with its usage is still to come.
        answer = Provisional(ending, _LATE_LINE_S) if in_log.is_running else ending
        return _foreign(job, logged) or answer


class PbsProBackend(PbsBackend):
    """ARC's other name, which differs only in how jobs are submitted."""

    name = "pbspro"


def _foreign(job: Job, record: Record) -> Provisional | None:
    if record.names_a_neighbour_of(job):
        return Provisional()
    # Torque's logs name no owner for some jobs, and give no time of submission.
    uid = job.uid if record.owner is None else uid_of(record.owner)
    if record.submitted_at is None:
        return foreign_record(job, uid, record.usage.started_at or record.usage.ended_at)
    return foreign_record(job, uid, record.submitted_at, first_attempt=True)


def _hold_reason(record: Record) -> str:
    """The same at every pass: the comment is often the scheduler's, from before the hold."""
    kinds = " and ".join(words for letter, words in _HOLDERS.items() if letter in record.holds)
    reason = f"PBS {kinds} hold" if kinds else "PBS hold"
    if "held" in record.comment.lower():
        return f"{reason}: {one_line(record.comment, 200)}"
    return f"{reason}, after failed attempts to start" if record.status == -3 else reason
