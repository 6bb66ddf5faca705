"""The OAR backend. OAR keeps a job's record for good, so the queue is also the accounting."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache

from backends.accounts import uid_of
from backends.base import (
    Backend,
    BackendUnavailable,
    Description,
    Ended,
    Ending,
    Job,
    Listed,
    Node,
    NoRecord,
    Provisional,
    State,
    foreign_record,
)
from backends.oar.chains import Chain, follow
from backends.oar.endings import ending, may_have_lost_a_node
from backends.oar.poller import Poller
from backends.oar.records import Record, by_host
from backends.oar.sources import open_source

_LISTED = {
    "Waiting": Listed(State.WAITING),
    "toAckReservation": Listed(State.WAITING),
    "Hold": Listed(State.HELD, "OAR holds it until oarresume is run"),
    "toLaunch": Listed(State.WAITING),
    "Launching": Listed(State.WAITING),
    "Running": Listed(State.RUNNING),
    "Suspended": Listed(State.SUSPENDED),
    "Resuming": Listed(State.SUSPENDED),
    "Finishing": Listed(State.ENDING),
    "toError": Listed(State.ENDING),
}


class OarBackend(Backend):
    name = "oar"
    settings = (
        *("source", "bin_path", "database", "url", "user", "password_file"),
        *("core_resource", "properties"),
    )
    record_title = "OAR job record"

    def __init__(self, options: Mapping[str, str]) -> None:
        self._options = options
        self._source = open_source(options)
        self._asked_about: Collection[int] = ()
        self.poll_s, self.quiet_interval_s = self._source.poll_s, self.interval_s
        self._poller = Poller(self._source)

    def batch_id(self, local_id: str) -> str | None:
        # oarstat takes 0 to mean the job that it is run from.
        return (super().batch_id(local_id) or "").lstrip("0") or None

    def queue(self, jobs: Sequence[Job]) -> dict[str, Listed | Ending | Provisional]:
        return self._answers(jobs, follow(self._source, {int(job.batch_id) for job in jobs}))

    def poll(self, jobs: Sequence[Job]) -> list[Ended]:
        answers = self._answers(jobs, self._poller.ended({int(job.batch_id) for job in jobs}))
        return [
            Ended(job.grid_id, job.batch_id, answer)
            for job in jobs
            if isinstance(answer := answers.get(job.grid_id), Ending)
        ]

    def accounting(self, jobs: Sequence[Job]) -> dict[str, Ending | NoRecord]:
        # The record may yet turn out to be the job's, if its owner could not be looked up.
        return dict.fromkeys((job.grid_id for job in jobs), NoRecord.NOT_YET)

    def describe(self) -> str:
        return f"OAR, through {self._source.describe()}"

    def check_accounting(self) -> str:
        # Unlike a question about no jobs, this one has to reach the database.
        self._source.resources()
        return f"the job records of OAR {self._source.version()}"

    def remove_held(self, jobs: Sequence[Job], held_for_s: float) -> list[Job]:
        from backends.oar.control import delete

        chains = follow(self._source, {int(job.batch_id) for job in jobs})
        held = {first: chain for first, chain in chains.items() if chain.state == "Hold"}
        records = self._source.records({chain.last_id for chain in held.values()})
        confirmed, left, uids = set(), [], cache(uid_of)
        for job in jobs:
            chain = held.get(int(job.batch_id))
            record = records.get(chain.last_id) if chain else None
            if not (chain and record and record.state == "Hold" and record.owner) or _foreign(
                job, chain.ended[0] if chain.ended else record, uids
            ):
                left.append(job)
            else:
                confirmed.add(record.id)
        delete(self._options, confirmed)
        return left

    def describe_jobs(self, batch_ids: Collection[str]) -> dict[str, Description]:
        chains = follow(self._source, set(map(int, batch_ids)))
        records = self._source.records({c.last_id for c in chains.values() if not c.is_over})
        return {
            str(first): Description(
                str(record.id),
                uid_of(record.owner),
                (record.directory,),
                hosts=record.hosts,
                started_at=record.started_at,
            )
            for first, chain in chains.items()
            if (record := records.get(chain.last_id))
            and record.state in _LISTED
            and _LISTED[record.state].state is not State.ENDING
        }

    def other_ids(self) -> list[str]:
        return list(map(str, self._source.unfinished_but(self._asked_about)))

    def cancel(self, batch_ids: Collection[str]) -> None:
        from backends.oar.control import delete

        delete(self._options, list(map(int, batch_ids)))

    def node_states(self) -> dict[str, Node]:
        now = time.time()
        nodes = {}
        for host, cores in by_host(self._source.resources()).items():
            usable = [core for core in cores if core.usable(now)]
            shown = (usable or cores)[0]
            reason = shown.withdrawn
            if 0 < len(usable) < len(cores):
                reason = f"{len(cores) - len(usable)} of {len(cores)} resources are out of service"
            nodes[host] = Node(bool(usable), shown.state, reason)
        return nodes

    def _answers(
        self, jobs: Sequence[Job], chains: Mapping[int, Chain]
    ) -> dict[str, Listed | Ending | Provisional]:
        if self.notes_others:
            self._asked_about = {chain.last_id for chain in chains.values()}
        lost = self._lost_nodes(chains.values())
        answers: dict[str, Listed | Ending | Provisional] = {}
        uids = cache(uid_of)  # so that a name service that is away is asked once
        for job in jobs:
            chain = chains.get(int(job.batch_id))
            if chain is None:
                continue
            if not chain.is_over:
                answers[job.grid_id] = _LISTED.get(chain.state) or Listed(
                    State.UNKNOWN, chain.state
                )
            elif foreign := _foreign(job, chain.ended[0], uids):
                answers[job.grid_id] = foreign
            else:
                hosts = chain.ended[-1].hosts
                answers[job.grid_id] = ending(chain.ended, [lost[h] for h in hosts if h in lost])
        return answers

    def _lost_nodes(self, chains: Iterable[Chain]) -> dict[str, str]:
        """By host, such words as "node2 is Dead". Asked only when they could explain an ending."""
        killed = [c.ended[-1] for c in chains if c.is_over and may_have_lost_a_node(c.ended[-1])]
        slots = {slot for record in killed for slot in record.slots}
        try:
            cores = [each for each in self._source.resources() if each.id in slots] if slots else []
        except BackendUnavailable:
            return {}  # the ending then names both possible causes
        # A node that went to sleep once it was idle is Absent too.
        gone = (c for c in cores if c.state in ("Dead", "Absent") and not c.asleep)
        return {core.name: f"{core.name} is {core.state}" for core in gone}


def _foreign(job: Job, first: Record, uids: Callable[[str], int | None]) -> Provisional | None:
    """None if this first attempt is the job's own. Ids start again in a new database."""
    uid = uids(first.owner) if first.owner else None
    if not first.owner and first.wait_status is None:
        uid = job.uid  # OAR 3 shows no owner for a job that never ran
    return foreign_record(job, uid, first.submitted_at, first_attempt=True)
