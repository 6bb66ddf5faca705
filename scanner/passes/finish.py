"""Writes the results of the jobs that are due."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from backends.base import ConfigError, Job
from scanner.arc import session
from scanner.arc.control import ControlDir
from scanner.arc.errors_file import ErrorsFile
from scanner.arc.files import put_whole
from scanner.arc.kick import kick
from scanner.log import Log
from scanner.passes.judge import Case, Result, judge
from scanner.passes.locks import Locks
from scanner.passes.observer import Observers
from scanner.passes.standings import Due
from scanner.passes.workers import Steps, Workers
from scanner.site import Site


class Finisher:
    """A pass and an event both end here. The work is queued, and done as `workers` is driven."""

    def __init__(self, site: Site, log: Log, observers: Observers) -> None:
        self.workers = Workers()
        self.locks = {control: Locks(control) for control in site.controls}
        self._site, self._log, self._observers = site, log, observers
        self._default_memory_mb = site.default_memory_mb

    def finish(self, control: ControlDir, due: Due, urgent: bool = False) -> None:
        self._queue(control, due.job, self._finish(control, due), urgent)

    def hand_over_again(self, control: ControlDir, job: Job) -> None:
        """For a result that A-REX has not taken yet: we may have died just after writing it."""
        self._queue(control, job, self._hand_over(control, job, True))

    def close(self) -> None:
        self.workers.close()
        for locks in self.locks.values():
            locks.close()

    @contextmanager
    def locked(self, control: ControlDir, name: str) -> Iterator[bool]:
        """Yields whether we hold its lock. Trouble inside is logged, and stops nothing else."""
        entered = False
        try:
            with self.locks[control].claim(name) as ours:
                entered = True
                yield ours
        except ConfigError:
            raise
        except Exception as error:
            self._log.trouble(name, f"{name} is left for a later pass: {error}")
            if not entered:
                yield False
        else:
            self._log.resolved(name)

    def _queue(self, control: ControlDir, job: Job, steps: Steps, urgent: bool = False) -> None:
        self.workers.add(f"{control.path} {job.grid_id}", job, steps, urgent)

    def _finish(self, control: ControlDir, due: Due) -> Steps:
        job = due.job
        with self.locked(control, job.grid_id) as ours:
            current = ours and control.awaiting_result(job)
            if not current:
                return
            case = Case(due, current, type(self._site.backend), self._default_memory_mb)
            result: Result | None = yield partial(judge, case, write=True)
            # The session directory may have taken long enough for anything to happen.
            if not (result and control.awaiting_result(job)):
                return
            ErrorsFile(control.lrms, job, current.files).append(result.judgement.errors_block)
            put_whole(current.files.path("lrms_done"), result.judgement.verdict.line + "\n")
            self._log.say(f"{job.grid_id} {job.batch_id} {result.judgement.verdict.line}")
            self._observers.tell(lambda observer: observer.finished(result))
            yield from self._hand_over(control, job, result.judgement.diag_was_returned)

    def _hand_over(self, control: ControlDir, job: Job, diag_was_returned: bool) -> Steps:
        if failure := kick(control.path, job.grid_id):
            self._log.trouble(control.path, f"A-REX will find its results late ({failure})")
        else:
            self._log.resolved(control.path)
        if diag_was_returned:
            try:
                yield partial(session.remove_returned_diags, job)
            except OSError as error:
                self._log.trouble(job.grid_id, f"{job.grid_id} keeps a spare diag: {error}")
