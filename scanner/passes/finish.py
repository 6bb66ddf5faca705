"""Writes what the scanner has found out: results, and what it notes about jobs that go on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from backends.base import Cause, ConfigError, Ending, Job
from scanner.arc import session
from scanner.arc.control import ControlDir
from scanner.arc.errors_file import ErrorsFile
from scanner.arc.files import put_whole
from scanner.arc.kick import kick
from scanner.log import Log
from scanner.passes.judge import Case, Judgement, judge
from scanner.passes.ledger import Ledger, ledger_path, save_ledger
from scanner.passes.locks import Locks
from scanner.passes.observer import Observers, Result
from scanner.passes.workers import Steps, Workers
from scanner.site import Site


class Finisher:
    """A pass and an event both end here. The work is queued, and done as `workers` is driven."""

    def __init__(self, site: Site, log: Log, observers: Observers) -> None:
        self.workers = Workers()
        self.locks = {control: Locks(control) for control in site.controls}
        self._site, self._log, self._observers = site, log, observers
        self._default_memory_mb = site.default_memory_mb

    def finish(
        self, control: ControlDir, job: Job, ending: Ending | None, urgent: bool = False
    ) -> None:
        self._queue(control, job, self._finish(control, job, ending), urgent)

    def finish_if_unstarted(self, control: ControlDir, job: Job) -> None:
        """For a cancelled job. On a shared filesystem, starting leaves an output file."""

        def steps() -> Steps:
            with suppress(OSError):
                if not (yield partial(session.may_have_output, job)):
                    yield from self._finish(control, job, Ending(Cause.CANCELLED))

        if self._site.arc.has_shared_filesystem:
            self._queue(control, job, steps())

    def hand_over_again(self, control: ControlDir, job: Job) -> None:
        """For a result that A-REX has not taken yet: we may have died just after writing it."""
        self._queue(control, job, self._hand_over(control, job, True))

    def report_hold(self, control: ControlDir, job: Job, reason: str) -> bool:
        """Returns whether the reason is now in the job's errors file."""
        with self._alone_with(control, job.grid_id) as ours:
            if ours and (current := control.refresh(job.grid_id, job.batch_id)):
                ErrorsFile(control.lrms, current.job, current.files).note_hold(reason)
                self._log.say(f"{job.grid_id} {job.batch_id} is held: {reason}")
                return True
        return False

    def remove_held(self, jobs: list[Job], held_for_s: float) -> None:
        self._site.backend.remove_held(jobs, held_for_s)  # type: ignore[attr-defined]

    def save(self, control: ControlDir, ledger: Ledger) -> None:
        with self._alone_with(control, ledger_path(control)) as ours:
            if ours:
                save_ledger(control, ledger)

    def close(self) -> None:
        self.workers.close()
        for locks in self.locks.values():
            locks.close()

    def _queue(self, control: ControlDir, job: Job, steps: Steps, urgent: bool = False) -> None:
        self.workers.add(f"{control.path} {job.grid_id}", job, steps, urgent)

    def _finish(self, control: ControlDir, job: Job, ending: Ending | None) -> Steps:
        with self._alone_with(control, job.grid_id) as ours:
            case = self._open_case(control, job, ending) if ours else None
            if case is None:
                return
            judgement: Judgement = yield partial(judge, case, write=True)
            # The session directory may have taken long enough for anything to happen.
            if self._open_case(control, job, ending) is None:
                return
            ErrorsFile(control.lrms, job, case.files).append(judgement.errors_block)
            put_whole(case.files.path("lrms_done"), judgement.verdict.line + "\n")
            self._log.say(f"{job.grid_id} {job.batch_id} {judgement.verdict.line}")
            result = Result(control.path, case.job, ending, judgement)
            self._observers.tell(lambda observer: observer.finished(result))
            yield from self._hand_over(control, job, judgement.diag_was_returned)

    def _open_case(self, control: ControlDir, job: Job, ending: Ending | None) -> Case | None:
        """None unless the job still awaits a result under the same batch id."""
        current = control.refresh(job.grid_id, job.batch_id)
        if current is None or current.has_result:
            return None
        backend = type(self._site.backend)
        return Case(current.job, current.files, ending, backend, self._default_memory_mb)

    def _hand_over(self, control: ControlDir, job: Job, diag_was_returned: bool) -> Steps:
        if failure := kick(control.path, job.grid_id):
            self._log.trouble(control.path, f"A-REX will find its results late ({failure})")
        else:
            self._log.over(control.path)
        if diag_was_returned:
            try:
                yield partial(session.remove_returned_diags, job)
            except OSError as error:
                self._log.trouble(job.grid_id, f"{job.grid_id} keeps a spare diag: {error}")

    @contextmanager
    def _alone_with(self, control: ControlDir, name: str) -> Iterator[bool]:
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
            self._log.over(name)


class Rehearsal(Finisher):
    """Works everything out and writes nothing. The results are collected instead."""

    def __init__(self, site: Site, log: Log) -> None:
        super().__init__(site, log, Observers([], log))
        self.results: list[Result] = []

    def hand_over_again(self, control: ControlDir, job: Job) -> None:
        pass

    def report_hold(self, control: ControlDir, job: Job, reason: str) -> bool:
        return True

    def remove_held(self, jobs: list[Job], held_for_s: float) -> None:
        for job in jobs:
            self._log.say(f"{job.grid_id} {job.batch_id} would be removed: it is held too long")

    def save(self, control: ControlDir, ledger: Ledger) -> None:
        pass

    def _finish(self, control: ControlDir, job: Job, ending: Ending | None) -> Steps:
        if case := self._open_case(control, job, ending):
            try:
                judgement = yield partial(judge, case, write=False)
                self.results.append(Result(control.path, case.job, ending, judgement))
            except OSError as error:
                self._log.say(f"{job.grid_id} would be left for a later pass: {error}")
