"""Where jobs stand in the batch system now. It judges nothing and writes nothing."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Union

from backends.base import Backend, BackendUnavailable, Ending, Job, Listed, NoRecord, State
from scanner.arc.control import ControlDir
from scanner.passes.ledger import Ledger, key_of

Standing = Union[Listed, Ending, NoRecord]

WAITING_FOR_ACCOUNTING, ENDED = "waiting_for_accounting", "ended"
STATES = (*(state.value for state in State), WAITING_FOR_ACCOUNTING, ENDED)


class Survey(NamedTuple):
    jobs: dict[str, Job]  # only their two ids are sure to be filled in
    standings: Mapping[str, Standing]
    outage: str = ""

    def counts(self) -> dict[str, int] | None:
        if self.outage:
            return None
        counts = dict.fromkeys(STATES, 0)
        for standing, count in Counter(self.standings.values()).items():
            counts[state_of(standing)] += count
        return counts


def survey(backend: Backend, control: ControlDir) -> Survey:
    """Of the tracked jobs. One whose result awaits A-REX counts as ended."""
    jobs = control.to_ask_about()
    try:
        standings: dict[str, Standing] = dict(backend.queue(list(jobs.values())))
        gone = []
        for grid_id in [each for each in jobs if not isinstance(standings.get(each), Listed)]:
            control.forget(grid_id)
            current = control.refresh(grid_id, jobs[grid_id].batch_id)
            if current is None:
                del jobs[grid_id]
                standings.pop(grid_id, None)
            elif current.has_result:
                standings[grid_id] = NoRecord.NEVER
            elif grid_id not in standings:
                gone.append(current.job)
        standings.update(_records(backend, gone))
    except BackendUnavailable as error:
        return Survey(control.tracked(), {}, str(error))
    return Survey(jobs, standings)


def look(backend: Backend, jobs: Sequence[Job]) -> dict[str, Standing]:
    """By grid id, for jobs in any of A-REX's states. Raises BackendUnavailable."""
    listing = backend.queue(jobs)
    return {**listing, **_records(backend, [job for job in jobs if job.grid_id not in listing])}


def state_of(standing: Standing) -> str:
    if isinstance(standing, Listed):
        return standing.state.value
    return WAITING_FOR_ACCOUNTING if standing is NoRecord.NOT_YET else ENDED


def waited_s(ledger: Ledger, job: Job) -> float | None:
    """For its record. None until a scanner has noticed that the job is gone."""
    wait = ledger.waits.get(key_of(job))
    if wait is None:
        return None
    return wait.waited_s + (max(time.time() - wait.asked_at, 0) if wait.asked_at else 0)


def no_answer(outage: object) -> str:
    return f"no answer from the batch system: {outage}"


def _records(backend: Backend, gone: Sequence[Job]) -> dict[str, Standing]:
    records = backend.accounting(gone) if gone else {}
    return {job.grid_id: records.get(job.grid_id, NoRecord.NOT_YET) for job in gone}
