"""One pass's view of the jobs that linger: held ones, and gone ones that have no record yet."""

from __future__ import annotations

import time
from collections.abc import Mapping

from backends.base import BackendUnavailable, Cause, Ending, Job, Removes
from backends.text import one_line
from scanner.arc.control import ControlDir
from scanner.log import Log
from scanner.passes.finish import Finisher
from scanner.passes.ledger import Hold, Ledger, Wait, key_of, load_ledger
from scanner.site import Site


class Lingering:
    def __init__(self, site: Site, control: ControlDir, finisher: Finisher) -> None:
        self.control = control
        self._site, self._finisher = site, finisher
        self._before = load_ledger(control)
        self._now = Ledger({}, {})
        self._overdue: list[Job] = []

    def keeps_waiting(self, job: Job) -> bool:
        """Note that the job has no record yet. Returns whether to go on waiting for one."""
        now = time.time()
        waited_s, asked_at = self._before.waits.get(key_of(job), Wait())
        if asked_at is not None:
            waited_s += max(now - asked_at, 0)
        self._now.waits[key_of(job)] = Wait(waited_s, now)
        return waited_s < self._site.settings.accounting_wait

    def note_hold(self, job: Job, reason: str) -> None:
        reason = one_line(reason) or "no reason given"
        hold = self._before.holds.get(key_of(job))
        if hold is None or hold.reason != reason:
            if not self._finisher.report_hold(self.control, job, reason):
                return
            hold = Hold(time.time(), reason)
        self._now.holds[key_of(job)] = hold
        longest_s = self._site.settings.remove_held_after
        is_overdue = longest_s and time.time() - hold.since > longest_s
        if is_overdue and (current := self.control.refresh(job.grid_id, job.batch_id)):
            self._overdue.append(current.job)

    def remove_overdue(self, log: Log) -> None:
        longest_s = self._site.settings.remove_held_after
        if not (self._overdue and longest_s and isinstance(self._site.backend, Removes)):
            return
        try:
            self._finisher.remove_held(self._overdue, longest_s)
        except BackendUnavailable as error:
            log.trouble("removal", f"cannot remove the jobs that are held too long: {error}")
            return
        log.over("removal")
        for key in map(key_of, self._overdue):
            self._now.holds[key] = self._now.holds[key]._replace(removed=True)

    def keep_removed(self, tracked: Mapping[str, Job]) -> None:
        """The reason of a job that we removed is needed until the job has its result."""
        for key, hold in self._before.holds.items():
            if hold.removed and key.rpartition(" ")[0] in tracked:
                self._now.holds.setdefault(key, hold)

    def with_hold(self, job: Job, ending: Ending | None) -> Ending | None:
        """Most batch systems forget why a job was held once it is removed."""
        hold = self._before.holds.get(key_of(job))
        if hold is None or not hold.removed or (ending and ending.cause is Cause.EXITED):
            return ending
        ending = ending or Ending(Cause.CANCELLED, "Job was cancelled: it was held for too long")
        return ending._replace(hold_reason=ending.hold_reason or hold.reason)

    def save(self) -> None:
        if self._now != self._before:
            self._finisher.save(self.control, self._now)

    def save_after_outage(self) -> None:
        waits = {key: Wait(wait.waited_s) for key, wait in self._before.waits.items()}
        self._now = Ledger(waits, {**self._before.holds, **self._now.holds})
        self.save()
