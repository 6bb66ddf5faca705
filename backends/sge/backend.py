"""The Grid Engine backend: qstat says whether a job is over, and its record says how."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial

from backends.base import (
    Backend,
    BackendUnavailable,
    Cause,
    ConfigError,
    Description,
    Ending,
    Job,
    Listed,
    News,
    Node,
    NoRecord,
    Provisional,
    State,
)
from backends.chunks import chunks
from backends.sge import endings, limits, qstat
from backends.sge.accounting import Accounting
from backends.sge.cell import Cell
from backends.sge.records import Record
from backends.text import one_line, parse_duration

_HIDDEN = Listed(State.UNKNOWN, "left out of qstat's listing by an sge_qstat file")
_CANCELLED = Ending(Cause.CANCELLED, "Job was cancelled")


class SgeBackend(Backend):
    name = "sge"
    settings = ("accounting", "flush_time")
    records_unstarted_jobs = False

    def __init__(self, options: Mapping[str, str]) -> None:
        self._cell = Cell(options)
        self._others: Mapping[str, str] = {}  # by number, the state's code
        self._accounting = Accounting(self._cell, options.get("sge_accounting", ""))
        try:
            # qmaster holds a record back for up to flush_time; the rest is margin.
            self._record_due_s = 2 * parse_duration(options.get("sge_flush_time") or "15s")
        except ConfigError as error:
            raise ConfigError(f"flush_time in [sge]: {error}") from None

    def describe(self) -> str:
        return f"Grid Engine cell {self._cell.name} in {self._cell.root}"

    def check_accounting(self) -> str:
        return self._accounting.source()

    def queue(self, jobs: Sequence[Job]) -> dict[str, Listed]:
        codes = qstat.listing(self._cell)
        if self.notes_others:
            self._others = {each: codes[each] for each in codes.keys() - (j.batch_id for j in jobs)}
        listed = {
            job.grid_id: _listed(code)
            for job in jobs
            if (code := codes.get(job.batch_id)) and code not in qstat.FINISHED
        }
        absent = [job for job in jobs if job.batch_id not in codes]
        if absent and self._cell.has_qstat_defaults():
            known = qstat.details(self._cell, (job.batch_id for job in absent))
            live = {number for number, details in known.items() if not details.is_finished}
            listed.update({job.grid_id: _HIDDEN for job in absent if job.batch_id in live})
        in_error = [job for job in jobs if "E" in codes.get(job.batch_id, "")]
        with suppress(BackendUnavailable):  # the listing stands without the reasons
            known = qstat.details(self._cell, (job.batch_id for job in in_error))
            for job in in_error:
                details, bare = known.get(job.batch_id), listed[job.grid_id]
                if details and details.uid == job.uid and details.error_reason:
                    reason = f"{bare.reason}. LRMS error message was: {details.error_reason}"
                    listed[job.grid_id] = bare._replace(reason=reason)
        return listed

    def accounting(self, jobs: Sequence[Job]) -> dict[str, Ending | Provisional | NoRecord]:
        found = self._accounting.newest_records(jobs) if jobs else {}
        if found is None:
            return dict.fromkeys((job.grid_id for job in jobs), NoRecord.NEVER)
        queue_limits = partial(limits.of_queue, cache(self._queue_configuration))
        answers: dict[str, Ending | Provisional | NoRecord] = {}
        for job in jobs:
            record = found.get(job.grid_id)
            if isinstance(record, Record):
                needs_queue = not job.cancelling and endings.may_be_over_a_limit(record)
                ending = endings.ending_of(record, queue_limits(record) if needs_queue else {})
                answers[job.grid_id] = self._unless_run_again(job, record, ending)
            elif job.cancelling and not record:
                # If it was deleted before it started, no record will ever come.
                answers[job.grid_id] = Provisional(_CANCELLED, self._record_due_s)
            else:
                answers[job.grid_id] = record or NoRecord.NOT_YET
        return answers

    def watched_paths(self) -> Sequence[str]:
        paths = self._accounting.paths
        return [*paths, os.path.dirname(paths[0])] if paths else []

    def news(self, changed: Sequence[str]) -> News:
        return News(look_now=self._accounting.has_grown(bool(changed)))

    def remove_held(self, jobs: Sequence[Job], held_for_s: float) -> list[Job]:
        known = qstat.details(self._cell, (job.batch_id for job in jobs))
        codes = qstat.listing(self._cell)
        confirmed = dict.fromkeys(
            job
            for job in jobs
            if _is_described(job, known.get(job.batch_id))
            and qstat.state_of(codes.get(job.batch_id, "")) is State.HELD
        )
        gone_before = self._delete(job.batch_id for job in confirmed)
        return [job for job in jobs if job not in confirmed or job.batch_id in gone_before]

    def describe_jobs(self, batch_ids: Collection[str]) -> dict[str, Description]:
        found = {
            number: qstat.description_of(number, details)
            for number, details in qstat.details(self._cell, batch_ids).items()
            if not details.is_finished
        }
        # A host costs a listing, and is wanted only of a lone job.
        for number in batch_ids if len(batch_ids) == 1 else ():
            if number in found and found[number].started_at:
                found[number] = found[number]._replace(hosts=qstat.host_of(self._cell, number))
        return found

    def other_ids(self) -> list[str]:
        return [
            number
            for number, code in self._others.items()
            if code not in qstat.FINISHED and _listed(code).state is not State.ENDING
        ]

    def cancel(self, batch_ids: Collection[str]) -> None:
        self._delete(batch_ids)

    def node_states(self) -> Mapping[str, Node]:
        from backends.sge.nodes import parse_hosts

        return parse_hosts(self._cell.run("qhost", "-q", "-xml").checked())

    def _delete(self, numbers: Iterable[str]) -> set[str]:
        """Returns those that had gone before."""
        gone_before: set[str] = set()
        for chunk in chunks(numbers, qstat.IDS_PER_COMMAND):
            output = self._cell.run("qdel", *chunk)
            said = (output.stdout + output.stderr).splitlines()
            if not said or any("has deleted" not in x and "does not exist" not in x for x in said):
                output.checked()
            gone_before.update(*(re.findall(r"\d+", x) for x in said if "does not exist" in x))
        return gone_before

    def _unless_run_again(self, job: Job, record: Record, ending: Ending) -> Ending | Provisional:
        """Each attempt has a record, and that of the last may still be in qmaster's buffer."""
        if not endings.may_run_again(record):
            return ending
        if job.cancelling:
            ending = ending._replace(
                cause=_CANCELLED.cause, words=_CANCELLED.words, hold_reason=ending.words
            )
        elif endings.will_run_again(record):
            return Provisional(ending)
        return Provisional(ending, self._record_due_s)

    def _queue_configuration(self, name: str) -> str:
        try:
            return self._cell.run("qconf", "-sq", one_line(name)).checked()
        except BackendUnavailable:
            return ""  # it may have been deleted, and the result stands without its limits


@lru_cache(maxsize=100)
def _listed(code: str) -> Listed:
    state = qstat.state_of(code)
    if state is State.HELD:
        return Listed(state, f"SGE job state was {code}")
    return Listed(state, one_line(code) if state is State.UNKNOWN else "")


def _is_described(job: Job, details: qstat.Details | None) -> bool:
    if details is None or details.uid is None:
        return False
    return qstat.description_of(job.batch_id, details).is_of(job)
