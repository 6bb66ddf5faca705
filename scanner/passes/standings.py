"""Where a job stands, and what a survey returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from typing import NamedTuple, TypeVar, Union

from backends.base import Ending, Job, Listed, Provisional, State
from scanner.arc.control import ControlDir
from scanner.passes.ledger import Key, Ledger, Memo, Obstacle, Trouble

WAITING_FOR_ACCOUNTING, ENDED = "waiting_for_accounting", "ended"
STATES = (*(state.value for state in State), WAITING_FOR_ACCOUNTING, ENDED)


class Condition(Enum):
    """What a job's session files can show, so that it need not wait for its record."""

    NEVER_STARTED = "never started"
    USAGE_RECORDED = "usage recorded"


class Due(NamedTuple):
    """It is over, and is to get its result."""

    job: Job
    ending: Ending | None  # None if the batch system has no record
    last_hold: Memo | None = None  # if it was held when we last saw it
    only_if: Condition | None = None
    obstacle: Obstacle | None = None  # what blocked the last try
    blocked_s: float = 0  # by that kind of trouble
    waited_s: float = 0  # since it was first seen to be over, without outages


class Awaiting(NamedTuple):
    """It has left the queue, and waits for its record."""

    job: Job
    waited_s: float
    left_s: float | None  # None while the records cannot be reached
    reason: str = ""
    early: Due | None = None  # with the condition on which it may be finished already


class Written(NamedTuple):
    """It has its result, which A-REX has not taken yet."""

    job: Job


class LostCancel(NamedTuple):
    """A-REX cancelled it long ago, and the batch system still has it."""

    job: Job
    cancelling_s: float
    is_due: bool  # to be cancelled again in this pass


Over = Union[Due, Awaiting, Written]
Standing = Union[Listed, Over]
T = TypeVar("T", Due, Awaiting, Written)


class Survey(NamedTuple):
    """Of one control directory."""

    control: ControlDir
    jobs: dict[str, Job]  # of a listed one, only the two ids are sure to be filled in
    # The backend's own answer, so that a live job costs no new object.
    listing: Mapping[str, Listed | Ending | Provisional]
    over: dict[str, Over]
    new_holds: list[Job]
    overdue: list[Job]  # held for longer than the site allows
    unreadable: dict[str, Obstacle]  # jobs whose control files cannot be read for now
    queued: Collection[str]  # for finishing, by an earlier pass or an event
    ledger: Ledger
    next_memos: dict[Key, Memo]
    outage: str = ""  # nothing is known of any job
    records_outage: str = ""  # the listing stands
    lost_cancels: Sequence[LostCancel] = ()
    swept_for_cancels: bool = False  # it made the look at every job that only some passes make

    @property
    def complaint(self) -> str:
        """Either outage, in words."""
        if self.outage:
            return no_answer(self.outage)
        return self.records_outage and no_records(self.records_outage)

    def standing(self, grid_id: str) -> Standing | None:
        listed = self.listing.get(grid_id)
        return listed if isinstance(listed, Listed) else self.over.get(grid_id)

    def of_kind(self, kind: type[T]) -> list[T]:
        return [each for each in self.over.values() if isinstance(each, kind)]

    def to_finish(self) -> list[Due]:
        early = (each.early for each in self.of_kind(Awaiting))
        return [*self.of_kind(Due), *filter(None, early)]

    def blocked(self) -> dict[str, Obstacle]:
        """By grid id, the faults that keep jobs from being finished."""
        tried = {due.job.grid_id: due.obstacle for due in self.of_kind(Due)}
        queued = {
            key.grid_id: memo.obstacle
            for key, memo in self.next_memos.items()
            if key.grid_id in self.queued
        }
        every = {**tried, **queued, **self.unreadable}
        return {grid_id: each for grid_id, each in every.items() if each and each.is_fault}

    def held(self) -> dict[Job, str]:
        """Each job's reason."""
        return {
            self.jobs[grid_id]: entry.reason
            for grid_id, entry in self.listing.items()
            if isinstance(entry, Listed) and entry.state is State.HELD and grid_id in self.jobs
        }

    def listed_counts(self) -> dict[Listed, int]:
        entries = map(self.listing.get, self.jobs)
        return Counter([entry for entry in entries if isinstance(entry, Listed)])

    def counts(self) -> Counter[str]:
        """By each of STATES that has any jobs."""
        counts = Counter(map(state_of, self.over.values()))
        counts.update({ENDED: len(self.queued)} if self.queued else {})
        for entry, count in self.listed_counts().items():
            counts[entry.state.value] += count
        return counts


def state_of(standing: Standing) -> str:
    if isinstance(standing, Listed):
        return standing.state.value
    obstacle = standing.obstacle if isinstance(standing, Due) else None
    awaits_log = obstacle and obstacle.trouble is Trouble.LATE_RECORD
    return WAITING_FOR_ACCOUNTING if isinstance(standing, Awaiting) or awaits_log else ENDED


def state_words(state: str) -> str:
    """To a site, "accounting" is what it publishes."""
    return "waiting for a record" if state == WAITING_FOR_ACCOUNTING else state


def no_records(outage: object) -> str:
    return f"no answer from the batch system's records: {outage}"


def no_answer(outage: object) -> str:
    return f"no answer from the batch system: {outage}"
