"""Follows jobs through OAR's resubmissions, each of which has a new id."""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import NamedTuple

from backends.oar.endings import awaits_resubmission, successor
from backends.oar.records import FINAL_STATES, Record
from backends.oar.sources import UNTOLD, Source

# OAR 3 makes the old job final before it makes the new one.
_RESUBMISSION_WAIT_S = 120
ASKS_TO_RUN_AGAIN = 99 << 8


class Chain(NamedTuple):
    """A job's attempts."""

    last_id: int
    state: str  # of the last
    ended: tuple[Record, ...] = ()  # with the last, if that is final

    @property
    def is_over(self) -> bool:
        return self.state in FINAL_STATES


def follow(source: Source, ids: Collection[int]) -> dict[int, Chain]:
    """By first id. One is left out only if OAR has positively said that it has no such job."""
    chains = {first: Chain(first, state) for first, state in source.states(ids).items()}
    unread = [first for first, chain in chains.items() if chain.is_over]
    while unread:
        records = source.records({chains[first].last_id for first in unread})
        following = {
            old: new for old, record in records.items() if (new := successor(record)) is not None
        }
        if unexplained := [
            record
            for old, record in records.items()
            if record.wait_status == ASKS_TO_RUN_AGAIN and old not in following
        ]:
            following.update(source.successors(unexplained))
        moved = []
        for first in unread:
            last_id, ended = chains[first].last_id, chains[first].ended
            record = records.get(last_id)
            if record is None:
                chains[first] = Chain(last_id, UNTOLD, ended)
            elif record.state not in FINAL_STATES:
                chains[first] = Chain(last_id, record.state, ended)
            elif following.get(last_id, 0) > last_id:
                chains[first] = Chain(following[last_id], UNTOLD, (*ended, record))
                moved.append(first)
            elif awaits_resubmission(record) and _is_recent(record):
                chains[first] = Chain(last_id, "Finishing", ended)
            else:
                chains[first] = Chain(last_id, record.state, (*ended, record))
        states = source.states({chains[first].last_id for first in moved})
        for first in moved:
            if state := states.get(chains[first].last_id):
                chains[first] = chains[first]._replace(state=state)
            else:
                del chains[first]
        unread = [first for first in moved if first in chains and chains[first].is_over]
    return chains


def _is_recent(record: Record) -> bool:
    return abs(time.time() - (record.stopped_at or record.started_at or 0)) < _RESUBMISSION_WAIT_S
