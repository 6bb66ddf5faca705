"""The Grid Engine backend: qstat says whether a job is over, and its record says how."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from backends.base import (
    Backend,
    BackendUnavailable,
    Cause,
    ConfigError,
    Ending,
    Job,
    Listed,
    News,
    Node,
    NoRecord,
    State,
)
from backends.sge import endings, limits, qstat
from backends.sge.accounting import Accounting
from backends.sge.cell import Cell
from backends.sge.records import Record
from backends.text import one_line, parse_duration

# A cancelled job that had not started this recently is taken never to have run.
_RECENTLY_S = 120
_FORGET_AFTER_S = 3600
_HIDDEN = Listed(State.UNKNOWN, "left out of qstat's listing by an sge_qstat file")


class _Absence(NamedTuple):
    """What this process saw of a job that is no longer listed."""

    noticed_at: float
    last_listed: Listed | None
    last_listed_at: float
    searched_in_full: bool = False


class SgeBackend(Backend):
    name = "sge"
    settings = ("accounting", "flush_time")
    records_unstarted_jobs = False

    def __init__(self, options: Mapping[str, str]) -> None:
        self._cell = Cell(options)
        self._accounting = Accounting(self._cell, options.get("sge_accounting", ""))
        try:
            # qmaster holds a record back for up to flush_time; the rest is margin.
            self._flushed_after_s = 2 * parse_duration(options.get("sge_flush_time") or "15s")
        except ConfigError as error:
            raise ConfigError(f"flush_time in [sge]: {error}") from None
        self._listings = 0
        self._listed: dict[str, Listed] = {}  # by grid id, as of _listed_at
        self._listed_at = 0.0
        self._absent: dict[tuple[str, str], _Absence] = {}
        self._removed: dict[tuple[str, str], str] = {}  # by us, and why
        self._look_again_at = math.inf

    def describe(self) -> str:
        return f"Grid Engine cell {self._cell.name} in {self._cell.root}"

    def check_accounting(self) -> str:
        return self._accounting.source()

    def queue(self, jobs: Sequence[Job]) -> Mapping[str, Listed | Ending]:
        asked_at = time.time()
        codes = qstat.listing(self._cell)
        listed = {job.grid_id: _listed(code) for job in jobs if (code := codes.get(job.batch_id))}
        absent = [job for job in jobs if job.grid_id not in listed]
        if absent and self._cell.has_qstat_defaults():
            known = qstat.details(self._cell, (job.batch_id for job in absent))
            listed.update({job.grid_id: _HIDDEN for job in absent if job.batch_id in known})
        self._explain_errors([job for job in jobs if "E" in codes.get(job.batch_id, "")], listed)
        self._note_absences([job for job in absent if job.grid_id not in listed], listed)
        self._listed, self._listed_at = listed, asked_at
        self._listings += 1
        return listed

    def accounting(self, jobs: Sequence[Job]) -> Mapping[str, Ending | NoRecord]:
        if not jobs:
            return {}
        now = time.time()
        absences = [self._absent.get(_key(job)) or _Absence(now, None, 0) for job in jobs]
        records = self._accounting.newest_records(
            [(job, self._search_back_to(job, seen, now)) for job, seen in zip(jobs, absences)]
        )
        queue_limits: dict[str, dict[str, str]] = {}
        answers: dict[str, Ending | NoRecord] = {}
        for job, seen in zip(jobs, absences):
            record = records.get(job.grid_id) if records else None
            answer = self._answer(job, seen, record, now)
            if answer is NoRecord.NOT_YET and records is None:
                answer = NoRecord.NEVER
            elif record and isinstance(answer, Ending):
                answer = self._with_queue_limits(answer, record, queue_limits)
            if not record and self._is_flushed(seen, now):
                self._absent[_key(job)] = seen._replace(searched_in_full=True)
            answers[job.grid_id] = answer
        return answers

    def watched_paths(self) -> Sequence[str]:
        paths = self._accounting.paths
        return [*paths, os.path.dirname(paths[0])] if paths else []

    def news(self, changed: Sequence[str]) -> News:
        is_due = time.time() >= self._look_again_at
        if is_due:
            self._look_again_at = math.inf
        return News(look_now=self._accounting.has_grown(bool(changed)) or is_due)

    def remove_held(self, jobs: Sequence[Job], held_for_s: float) -> None:
        known = qstat.details(self._cell, (job.batch_id for job in jobs))
        codes = qstat.listing(self._cell)
        confirmed = [
            job
            for job in jobs
            if _is_described(job, known.get(job.batch_id))
            and qstat.state_of(codes.get(job.batch_id, "")) is State.HELD
        ]
        for start in range(0, len(confirmed), qstat.IDS_PER_COMMAND):
            chunk = confirmed[start : start + qstat.IDS_PER_COMMAND]
            output = self._cell.run("qdel", *(job.batch_id for job in chunk))
            said = (output.stdout + output.stderr).splitlines()
            if not said or any("has deleted" not in x and "does not exist" not in x for x in said):
                output.checked()
            why = f"Job was cancelled by the CE after being held for {held_for_s:.0f} s"
            self._removed.update({_key(job): why for job in chunk})

    def node_states(self) -> Mapping[str, Node]:
        from backends.sge.nodes import parse_hosts

        return parse_hosts(self._cell.run("qhost", "-q", "-xml").checked())

    def _explain_errors(self, in_error: Sequence[Job], listed: dict[str, Listed]) -> None:
        """The reason is asked for once, and goes with the job when that is deleted."""
        new = []
        for job in in_error:
            before, bare = self._listed.get(job.grid_id), listed[job.grid_id]
            if before and before != bare and before.reason.startswith(bare.reason):
                listed[job.grid_id] = before
            else:
                new.append(job)
        with suppress(BackendUnavailable):  # the listing stands without the reasons
            known = qstat.details(self._cell, (job.batch_id for job in new))
            for job in new:
                details, bare = known.get(job.batch_id), listed[job.grid_id]
                if details and details.uid == job.uid and details.error_reason:
                    reason = f"{bare.reason}. LRMS error message was: {details.error_reason}"
                    listed[job.grid_id] = bare._replace(reason=reason)

    def _note_absences(self, absent: Sequence[Job], listed: Mapping[str, Listed]) -> None:
        now = time.time()
        kept = {
            key: seen
            for key, seen in self._absent.items()
            if key[0] not in listed and now - seen.noticed_at < _FORGET_AFTER_S
        }
        for job in absent:
            last = self._listed.get(job.grid_id)
            kept.setdefault(_key(job), _Absence(now, last, self._listed_at if last else 0))
        self._absent = kept
        self._removed = {key: why for key, why in self._removed.items() if key in kept}

    def _is_flushed(self, seen: _Absence, now: float) -> bool:
        """Whether the job has been gone for so long that its last record has been written."""
        return now - seen.noticed_at >= self._flushed_after_s

    def _search_back_to(self, job: Job, seen: _Absence, now: float) -> float:
        """A job is nearly always gone before its record comes: don't read days of others for it."""
        if seen.searched_in_full:
            return max(job.accepted_at, seen.noticed_at)
        is_running = seen.last_listed and seen.last_listed.state is not State.HELD
        if is_running and not self._is_flushed(seen, now):
            return max(job.accepted_at, seen.last_listed_at)
        return job.accepted_at

    def _answer(
        self, job: Job, seen: _Absence, record: Record | None, now: float
    ) -> Ending | NoRecord:
        ending = endings.ending_of(record) if record else None
        if record and ending and not endings.may_run_again(record):
            return ending
        last, is_flushed = seen.last_listed, self._is_flushed(seen, now)
        hold_reason = last.reason if last and last.state is State.HELD else ""
        was_running = last and last.state not in (State.WAITING, State.HELD)
        removal = self._removed.get(_key(job))
        if (job.cancelling or removal) and not was_running:
            is_recent = now - max(seen.last_listed_at, job.accepted_at) < _RECENTLY_S
            if removal or is_recent or is_flushed:
                return (ending or Ending(Cause.CANCELLED))._replace(
                    cause=Cause.CANCELLED,
                    words=removal or "Job was cancelled",
                    hold_reason=hold_reason or (ending.words if ending else ""),
                )
        if record and ending and not endings.will_run_again(record):
            if is_flushed:
                return ending._replace(hold_reason=hold_reason)
            if self._listings <= 1:
                # There may be no other pass. As KILLED, it yields to the wrapper's exit code,
                # which is there if the job did run again.
                return ending._replace(cause=Cause.KILLED, exit_code=None)
        if (record or job.cancelling) and not is_flushed:
            self._look_again_at = min(self._look_again_at, seen.noticed_at + self._flushed_after_s)
        return NoRecord.NOT_YET

    def _with_queue_limits(
        self, ending: Ending, record: Record, by_queue: dict[str, dict[str, str]]
    ) -> Ending:
        """A job that was over a limit, but none that it asked for, was over one of its queue's."""
        is_unnamed = ending.cause is Cause.OVER_LIMIT and not ending.limit
        if not is_unnamed or limits.is_reached(ending.limits, ending.usage):
            return ending
        if record.queue not in by_queue:
            by_queue[record.queue] = {}
            instance = "@".join((record.queue, *record.usage.hosts))
            with suppress(BackendUnavailable):
                shown = self._cell.run("qconf", "-sq", one_line(instance)).checked()
                by_queue[record.queue] = limits.of_queue(shown)
        return endings.with_limits(ending, record, by_queue[record.queue])


def _key(job: Job) -> tuple[str, str]:
    return job.grid_id, job.batch_id


@lru_cache(maxsize=100)
def _listed(code: str) -> Listed:
    state = qstat.state_of(code)
    if state is State.HELD:
        return Listed(state, f"SGE job state was {code}")
    return Listed(state, one_line(code) if state is State.UNKNOWN else "")


def _is_described(job: Job, details: qstat.Details | None) -> bool:
    """ARC submits a job from its session directory, and sends its output there."""
    if details is None or details.uid != job.uid:
        return False
    return f"/{job.grid_id}<" in details.xml or f"/{job.grid_id}/" in details.xml
