"""Finds endings between passes, with one question about states while nothing has ended."""

from __future__ import annotations

import time
from collections.abc import Collection

from backends.oar.chains import ASKS_TO_RUN_AGAIN, Chain, follow
from backends.oar.records import FINAL_STATES
from backends.oar.sources import Source

# OAR makes a job final before it has logged all of why, and before it resubmits it.
SETTLING_S = 5


class Poller:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._last_ids: dict[int, int] = {}  # by first id, for jobs that OAR has resubmitted
        self._over_since: dict[int, float] = {}  # by last id

    def ended(self, ids: Collection[int]) -> dict[int, Chain]:
        """By first id, the jobs that are over for good."""
        last_ids = {first: self._last_ids.get(first, first) for first in ids}
        states = self._source.states(set(last_ids.values()))
        final = {first for first, last in last_ids.items() if states.get(last) in FINAL_STATES}
        chains, now = follow(self._source, final), time.monotonic()
        last_ids.update((first, chain.last_id) for first, chain in chains.items())
        self._last_ids = {first: last for first, last in last_ids.items() if last != first}
        over = {first: chain for first, chain in chains.items() if chain.is_over}
        since = {each.last_id: self._over_since.get(each.last_id, now) for each in over.values()}
        self._over_since = since
        return {
            first: chain
            for first, chain in over.items()
            if _simply_exited(chain) or now - since[chain.last_id] >= SETTLING_S
        }


def _simply_exited(chain: Chain) -> bool:
    status = chain.ended[-1].wait_status
    is_exit_code = status is not None and not status & 0xFF
    return chain.state == "Terminated" and is_exit_code and status != ASKS_TO_RUN_AGAIN
