"""One pass: list the tracked jobs, ask the batch system, and finish those that have ended."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping, Sequence

from backends.base import BackendUnavailable, Ended, Ending, Job, Listed, NoRecord, State
from scanner.arc.control import ControlDir
from scanner.log import Log
from scanner.passes.finish import Finisher
from scanner.passes.lingering import Lingering
from scanner.passes.observer import PassSummary
from scanner.site import Site

Tracked = Mapping[ControlDir, Mapping[str, Job]]


class Scanner:
    def __init__(self, site: Site, finisher: Finisher, log: Log) -> None:
        self._site, self._finisher, self._log = site, finisher, log

    def full_pass(self, controls: Sequence[ControlDir]) -> PassSummary:
        started_at, counts, outage = time.time(), Counter[str](), ""
        # Before the question, so that a job submitted in between cannot seem to be gone.
        tracked = {control: control.to_ask_about() for control in controls}
        try:
            for group in _without_shared_ids(tracked):
                self._scan(group, counts)
            self._log.over("outage", "the batch system answers again")
        except BackendUnavailable as error:
            outage = str(error)
            self._log.trouble("outage", f"no answer from the batch system: {outage}")
        return PassSummary(started_at, time.time() - started_at, dict(counts), outage)

    def take(self, ended: Ended, controls: Sequence[ControlDir]) -> bool:
        """Finish the job that an event names. Returns whether there is such a job."""
        for control in controls:
            if current := control.refresh(ended.grid_id, ended.batch_id):
                control.forget(ended.grid_id)
                self._finisher.finish(control, current.job, ended.ending, urgent=True)
                return True
        return False

    def _scan(self, tracked: Tracked, counts: Counter[str]) -> None:
        backend = self._site.backend
        lingering = {each: Lingering(self._site, each, self._finisher) for each in tracked}
        try:
            listing = backend.queue([job for jobs in tracked.values() for job in jobs.values()])
            self._count(listing, counts)
            gone = [
                (control, job)
                for control, jobs in tracked.items()
                for job in self._sort_out(lingering[control], jobs, listing, counts)
            ]
            records = backend.accounting([job for _, job in gone]) if gone else {}
        except BackendUnavailable:
            for each in lingering.values():
                each.save_after_outage()
            raise
        for control, job in gone:
            record = records.get(job.grid_id, NoRecord.NOT_YET)
            if record is NoRecord.NOT_YET and lingering[control].keeps_waiting(job):
                counts["waiting_for_accounting"] += 1
                if job.cancelling and not backend.records_unstarted_jobs:
                    self._finisher.finish_if_unstarted(control, job)
            else:
                self._finish(lingering[control], job, record, counts)
        for each in lingering.values():
            each.remove_overdue(self._log)
            each.save()

    def _sort_out(
        self,
        lingering: Lingering,
        jobs: Mapping[str, Job],
        listing: Mapping[str, Listed | Ending],
        counts: Counter[str],
    ) -> list[Job]:
        """Deal with the jobs that are listed, and return those that are gone."""
        control, gone = lingering.control, []
        for grid_id, job in jobs.items():
            entry = listing.get(grid_id)
            if isinstance(entry, Listed):
                if entry.state is State.HELD:
                    lingering.note_hold(job, entry.reason)
                continue
            control.forget(grid_id)
            current = control.refresh(grid_id, job.batch_id)
            if current and current.has_result:
                self._finisher.hand_over_again(control, current.job)
            elif current and entry:
                self._finish(lingering, current.job, entry, counts)
            elif current:
                gone.append(current.job)
        lingering.keep_removed(jobs)
        return gone

    def _count(self, listing: Mapping[str, Listed | Ending], counts: Counter[str]) -> None:
        for entry, count in Counter(listing.values()).items():
            if isinstance(entry, Listed):
                counts[entry.state.value] += count
                if entry.state is State.UNKNOWN:
                    message = f"keeping jobs in the unknown state {entry.reason}"
                    self._log.trouble(message, message)

    def _finish(
        self, lingering: Lingering, job: Job, record: Ending | NoRecord, counts: Counter[str]
    ) -> None:
        counts["ended"] += 1
        ending = record if isinstance(record, Ending) else None
        self._finisher.finish(lingering.control, job, lingering.with_hold(job, ending))


def _without_shared_ids(tracked: Tracked) -> list[Tracked]:
    """A backend answers by grid id, so directories that share one cannot share a question."""
    if len(tracked) > 1 and len(set().union(*tracked.values())) < sum(map(len, tracked.values())):
        return [{control: jobs} for control, jobs in tracked.items()]
    return [tracked]
