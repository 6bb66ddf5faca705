"""Our results beside the stock scanner's, for the same jobs.

The stock scanner overwrites the wrapper's figures in the diag, and A-REX removes lrms_done at
once. So a job that we saw end before it did is judged exactly as a pass would; any other is
judged from the batch system's record and what the stock scanner has left of the diag.
"""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from backends.base import CLOCK_SKEW_S, BackendUnavailable, Ending, Job, Listed, State
from backends.text import one_line
from scanner.arc import diag, past_jobs, session
from scanner.arc.control import JobFiles
from scanner.arc.grami import read_grami, requested_cores, requested_limits
from scanner.arc.identity import parse_identity
from scanner.arc.past_jobs import ResultLine, accounted
from scanner.passes.attempt import Attempt
from scanner.passes.foresee import foresee, in_workers
from scanner.passes.ledger import Key, key_of
from scanner.passes.standings import Due
from scanner.passes.survey import answers_for, survey
from scanner.reports.results import without_particulars
from scanner.reports.tolerances import differs
from scanner.site import Site
from scanner.verdict import Request, Verdict, decide

RESULT = "result"
FIGURES = ("wall_s", "cpu_s", "resident_kb", "virtual_kb", "cores", "started_at", "ended_at")
PUBLISHED = ("wall_s", "core_s", "cpu_s", "nodes")
_NODE_NAME = re.compile("^nodename=(.*)", re.IGNORECASE | re.MULTILINE)


class Side(NamedTuple):
    line: ResultLine
    usage: Mapping[str, float | None]  # empty for a job that is still running

    @property
    def published(self) -> dict[str, float]:
        figures = {name: self.usage.get(name) or 0 for name in PUBLISHED}
        return {**figures, "core_s": figures["wall_s"] * (self.usage.get("cores") or 1)}


class Comparison(NamedTuple):
    job: Job
    stock: Side
    ours: Side | None  # None if the batch system has no record to judge it by
    exact: bool
    success_code: int  # the user can choose it

    @property
    def fails_a_success(self) -> bool:
        code = self.ours and self.ours.line.code
        return self.stock.line.code == self.success_code and code not in (None, self.success_code)

    @property
    def is_memory_alone(self) -> bool:
        return {"resident_kb", "virtual_kb"}.issuperset(self.differences)

    @property
    def differences(self) -> list[str]:
        """RESULT, and the names of figures."""
        if self.ours is None:
            return []
        found = [] if _says_the_same(self.stock.line, self.ours.line) else [RESULT]
        stock, ours = self.stock.usage, self.ours.usage
        return found + [name for name in FIGURES if differs(name, stock.get(name), ours.get(name))]


class Change(NamedTuple):
    """From the stock scanner's result to ours."""

    stock: str
    ours: str
    fails_a_success: bool


class Totals:
    def __init__(self) -> None:
        self.compared = self.without_record = self.differing = self.memory_alone = 0
        self.differences: Counter[str] = Counter()
        self.stock, self.ours = dict.fromkeys(PUBLISHED, 0.0), dict.fromkeys(PUBLISHED, 0.0)
        self._changes: Counter[Change] = Counter()

    def add(self, comparisons: Iterable[Comparison]) -> list[Comparison]:
        """Returns those that differ, the gravest first."""
        differing = []
        for each in comparisons:
            if each.ours is None:
                self.without_record += 1
                continue
            self.compared += 1
            if each.ours.usage:
                for sums, side in (self.stock, each.stock), (self.ours, each.ours):
                    for name, figure in side.published.items():
                        sums[name] += figure
            if differences := each.differences:
                differing.append(each)
                self.differences.update(differences)
                self.memory_alone += each.is_memory_alone
            if RESULT in differences:
                stock, ours = (without_particulars(str(x.line)) for x in (each.stock, each.ours))
                self._changes[Change(stock, ours, each.fails_a_success)] += 1
        self.differing += len(differing)
        return sorted(
            differing,
            key=lambda each: (
                not each.fails_a_success,
                RESULT not in each.differences,
                -each.job.accepted_at,
            ),
        )

    @property
    def changes(self) -> dict[Change, int]:
        """A success that becomes a failure comes first, and then the commonest."""
        jobs = self._changes
        order = sorted(jobs, key=lambda each: (not each.fails_a_success, -jobs[each]))
        return {change: jobs[change] for change in order}


class _PastJob(NamedTuple):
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
            side = _side(result.verdict, result.diag_block)
            self._foreseen.setdefault(key_of(result.job), side)

    def new_comparisons(self) -> list[Comparison]:
        """For the jobs that the stock scanner has finished since the last call."""
        started_at = time.time()
        finished: list[_PastJob] = []
        own: list[_PastJob] = []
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
            foreseen = self._foreseen.pop(key_of(each.job), None)
            ours = foreseen or self._in_hindsight(each, standings[each.job.grid_id])
            stock = Side(each.line, _usage(each.diag.text))
            code = parse_identity(past_jobs.read(each.files, "local").encode()).success_code
            comparisons.append(Comparison(each.job, stock, ours, bool(foreseen), code))
        return comparisons

    def _finished(self) -> Iterator[_PastJob]:
        untaken: dict[str, _PastJob] = {}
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
                    yield _PastJob(job, files, line, moved)
                elif state in past_jobs.IN_BATCH_SYSTEM:
                    line = past_jobs.parse_line(past_jobs.read(files, "lrms_done"))
                    job = job._replace(cancelling=state == "CANCELING")
                    untaken[job.grid_id] = _PastJob(job, files, line, session.SessionFile("", at))
        # A-REX is down or behind, so these diags are still beside the session directories.
        dues = [Due(each.job, None) for each in untaken.values()]
        diags = in_workers(self._site, self._control, _read_diag, dues)
        for grid_id, each in untaken.items():
            still_there = past_jobs.state_in(each.files) in past_jobs.IN_BATCH_SYSTEM
            if isinstance(diags[grid_id], session.SessionFile) and still_there:
                yield each._replace(diag=diags[grid_id])

    def _in_hindsight(self, finished: _PastJob, standing: Listed | Ending | None) -> Side | None:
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
    return Side(ResultLine(verdict.code, verdict.message), _usage("\n".join(diag_block)))


def _usage(diag_text: str) -> dict[str, float | None]:
    """A-REX counts each distinct name as a node."""
    return {**accounted(diag_text), "nodes": len(set(_NODE_NAME.findall(diag_text))) or 1}


def _says_the_same(stock: ResultLine, ours: ResultLine) -> bool:
    """Ours may add detail after the stock scanner's phrase."""
    if ours.code is None or stock.code is None:
        return ours.code is not None
    return stock.code == ours.code and (
        not ours.code or ours.message.startswith(one_line(stock.message, 300).removesuffix("..."))
    )
