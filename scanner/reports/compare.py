"""Our results beside the stock scanner's, for the same jobs.

The stock scanner overwrites the wrapper's figures in the diag, and A-REX removes lrms_done at
once. So a job that we saw end before it did is judged exactly as a pass would; any other is
judged from the batch system's record and what the stock scanner has left of the diag.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from backends.base import CLOCK_SKEW_S, BackendUnavailable, Ending, Job, Listed, State
from backends.text import one_line
from scanner.arc import diag, past_jobs, session
from scanner.arc.control import JobFiles
from scanner.arc.grami import read_grami, requested_cores, requested_limits
from scanner.arc.past_jobs import ResultLine, accounted
from scanner.passes.attempt import Attempt
from scanner.passes.foresee import foresee, in_workers
from scanner.passes.ledger import Key, key_of
from scanner.passes.standings import Due
from scanner.passes.survey import answers_for, survey
from scanner.reports.tolerances import differs
from scanner.site import Site
from scanner.verdict import Request, Verdict, decide

RESULT = "result"
FIGURES = ("wall_s", "cpu_s", "resident_kb", "virtual_kb", "cores", "started_at", "ended_at")


class Side(NamedTuple):
    line: ResultLine
    usage: Mapping[str, float | None]


class Comparison(NamedTuple):
    job: Job
    stock: Side
    ours: Side | None  # None if the batch system has no record to judge it by
    exact: bool = False

    @property
    def differences(self) -> list[str]:
        """RESULT, and the names of figures."""
        if self.ours is None:
            return []
        found = [] if _says_the_same(self.stock.line, self.ours.line) else [RESULT]
        stock, ours = self.stock.usage, self.ours.usage
        return found + [name for name in FIGURES if differs(name, stock.get(name), ours.get(name))]


class _Finished(NamedTuple):
    job: Job
    files: JobFiles
    line: ResultLine
    diag: session.SessionFile


class Comparer:
    def __init__(self, site: Site, since: float) -> None:
        self.finished_by_us = 0  # jobs that are passed over, because we finished them ourselves
        self._site, self._control, self._since = site, site.controls[0], since
        self._foreseen: dict[Key, Side] = {}
        self._compared: set[Key] = set()
        self._has_asked = False

    def judge_ahead(self) -> None:
        """Judge the ended jobs that have no result yet."""
        (found,) = survey(self._site, [self._control])
        if outage := found.outage or found.records_outage:
            raise BackendUnavailable(outage)
        for result in foresee(self._site, found).values():
            side = _side(result.judgement.verdict, result.judgement.diag_block)
            self._foreseen.setdefault(key_of(result.job), side)

    def new_comparisons(self) -> list[Comparison]:
        """For the jobs that the stock scanner has finished since the last call."""
        started_at = time.time()
        finished: list[_Finished] = []
        own: list[_Finished] = []
        for each in self._finished():
            is_ours = past_jobs.our_remarks(each.files, self._control.lrms, each.job.batch_id)
            (own if is_ours else finished).append(each)
        unjudged = [each.job for each in finished if key_of(each.job) not in self._foreseen]
        # At first it is asked even about nothing, so that a dead one does not pass for agreement.
        standings = answers_for(self._site, unjudged) if unjudged or not self._has_asked else {}
        self._has_asked = True
        self._compared.update(key_of(each.job) for each in [*finished, *own])
        self._since = max(self._since, started_at - CLOCK_SKEW_S)
        self.finished_by_us += len(own)
        comparisons = []
        for each in finished:
            stock = Side(each.line, accounted(each.diag.text))
            if foreseen := self._foreseen.pop(key_of(each.job), None):
                comparisons.append(Comparison(each.job, stock, foreseen, exact=True))
            else:
                ours = self._in_hindsight(each, standings[each.job.grid_id])
                comparisons.append(Comparison(each.job, stock, ours))
        return comparisons

    def _finished(self) -> Iterator[_Finished]:
        untaken: dict[str, _Finished] = {}
        for state_dir in ("processing", "finished"):
            since = self._since if state_dir == "finished" else 0
            for files in past_jobs.files_in(self._control, state_dir, since):
                state = past_jobs.state_in(files)
                is_taken = state in past_jobs.PAST_BATCH_SYSTEM
                at = past_jobs.written_at(files, "diag" if is_taken else "lrms_done") or 0
                job = self._control.read_local(files) if at >= self._since else None
                if job is None or key_of(job) in self._compared:
                    continue
                if is_taken:
                    line = past_jobs.line_taken(files)
                    job = job._replace(cancelling=past_jobs.was_cancelled(line))
                    moved = session.SessionFile(past_jobs.read(files, "diag"), at)
                    untaken.pop(job.grid_id, None)
                    yield _Finished(job, files, line, moved)
                elif state in past_jobs.IN_BATCH_SYSTEM:
                    line = past_jobs.parse_line(past_jobs.read(files, "lrms_done"))
                    job = job._replace(cancelling=state == "CANCELING")
                    untaken[job.grid_id] = _Finished(job, files, line, session.SessionFile("", at))
        # A-REX is down or behind, so these diags are still beside the session directories.
        dues = [Due(each.job, None) for each in untaken.values()]
        diags = in_workers(self._site, self._control, _read_diag, dues)
        for grid_id, each in untaken.items():
            still_there = past_jobs.state_in(each.files) in past_jobs.IN_BATCH_SYSTEM
            if isinstance(diags[grid_id], session.SessionFile) and still_there:
                yield each._replace(diag=diags[grid_id])

    def _in_hindsight(self, finished: _Finished, standing: Listed | Ending | None) -> Side | None:
        if isinstance(standing, Listed) and standing.state is not State.ENDING:
            return Side(ResultLine(None, f"none yet: the job is still {standing.state.value}"), {})
        if not isinstance(standing, Ending):
            return None
        grami = read_grami(finished.files)
        limits = requested_limits(grami, self._site.default_memory_mb)
        request = Request(limits, requested_cores(grami), finished.job.cancelling)
        wrapper = diag.parse_diag(finished.diag.text, finished.diag.written_at)
        verdict = decide(request, standing, wrapper, self._site.backend.missing_words)
        return _side(verdict, diag.block_lines(verdict, wrapper, "", ""))


def _read_diag(_site: Site, attempt: Attempt) -> session.SessionFile:
    return session.read_diag(attempt.due.job)


def _side(verdict: Verdict, diag_block: list[str]) -> Side:
    return Side(ResultLine(verdict.code, verdict.message), accounted("\n".join(diag_block)))


def _says_the_same(stock: ResultLine, ours: ResultLine) -> bool:
    """Ours may add detail after the stock scanner's phrase."""
    if ours.code is None or stock.code is None:
        return ours.code is not None
    return stock.code == ours.code and (
        not ours.code or ours.message.startswith(one_line(stock.message, 300).removesuffix("..."))
    )
