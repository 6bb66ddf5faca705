"""HTCondor: the local schedd's queue, and its history."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from backends import process
from backends.base import (
    CLOCK_SKEW_S,
    Backend,
    BackendUnavailable,
    ConfigError,
    Ended,
    Ending,
    EvidenceFile,
    Job,
    Listed,
    News,
    Node,
    NoRecord,
    State,
)
from backends.condor import history, schedd
from backends.condor.ad import Ad
from backends.condor.ending import (
    BLOCKED,
    COMPLETED,
    HELD,
    IDLE,
    PREPARING,
    REMOVED,
    RUNNING,
    SUSPENDED,
    TRANSFERRING,
    ending_of,
)
from backends.condor.userlog import read_user_log

_LISTED = {
    IDLE: Listed(State.WAITING),
    RUNNING: Listed(State.RUNNING),
    REMOVED: Listed(State.ENDING),
    COMPLETED: Listed(State.ENDING),
    TRANSFERRING: Listed(State.RUNNING),
    SUSPENDED: Listed(State.SUSPENDED),
    BLOCKED: Listed(State.WAITING),
    PREPARING: Listed(State.WAITING),
}


class CondorBackend(Backend):
    name = "condor"
    record_title = "condor history message"
    queue_needs_only_ids = True
    evidence = (EvidenceFile("condor_log", read_user_log, "condor log"),)

    def __init__(self, options: Mapping[str, str]) -> None:
        # As ARC's submit script finds it: a CONDOR_CONFIG in our environment may be another pool's.
        self._options = {"condor_config": "/etc/condor/condor_config", **options}
        if not os.path.exists(self._options["condor_config"]):
            raise ConfigError(f"condor_config {self._options['condor_config']} does not exist")
        self._paths = schedd.Paths()
        self._schedd_name = ""
        self._follower: history.Follower | None = None

    def batch_id(self, local_id: str) -> str | None:
        """ARC writes CLUSTER.host."""
        return Backend.batch_id(self, local_id.partition(".")[0])

    def queue(self, jobs: Sequence[Job]) -> Mapping[str, Listed | Ending]:
        clusters = [int(job.batch_id) for job in jobs]
        answer = process.call("the schedd", partial(schedd.read_queue, self._options, clusters))
        self._paths = answer.paths
        if answer.failure:
            raise BackendUnavailable(f"the schedd: {answer.failure}")
        self._schedd_name = answer.schedd_name
        listing: dict[str, Listed | Ending] = {}
        for job, cluster, status in zip(jobs, clusters, answer.statuses):
            if cluster in answer.final_ads:
                ad = Ad(answer.final_ads[cluster])
                ending = ending_of(ad) if ad.grid_id == job.grid_id else None
                listing[job.grid_id] = ending or Listed(State.ENDING)
            elif status == HELD:
                listing[job.grid_id] = Listed(State.HELD, answer.hold_reasons[cluster])
            elif status:
                listing[job.grid_id] = _LISTED.get(status) or Listed(State.UNKNOWN, str(status))
        return listing

    def accounting(self, jobs: Sequence[Job]) -> Mapping[str, Ending | NoRecord]:
        keeps_records = self._paths.history or self._paths.per_job_dir
        missing = NoRecord.NOT_YET if keeps_records else NoRecord.NEVER
        answers: dict[str, Ending | NoRecord] = {job.grid_id: missing for job in jobs}
        sought: dict[str, dict[str, Job]] = {}
        for job in jobs:
            sought.setdefault(job.batch_id, {})[job.grid_id] = job
        try:
            for grid_id, cluster, ending in _endings(self._candidate_ads(sought)):
                # Cluster numbers start again when a spool is wiped, so the grid id must fit too.
                if sought.get(cluster, {}).pop(grid_id, None):
                    answers[grid_id] = ending
                    if not sought[cluster]:
                        del sought[cluster]
                if not sought:
                    break
        except OSError as error:
            raise BackendUnavailable(f"cannot read HTCondor's history: {error}") from None
        return answers

    def watched_paths(self) -> Sequence[str]:
        path = self._paths.history
        if path != (self._follower.path if self._follower else ""):
            self._follower = history.Follower(path, self._paths.history_size) if path else None
        return list(filter(None, [path or self._paths.per_job_dir]))

    def news(self, changed: Sequence[str]) -> News:
        if self._follower:
            return News(list(_endings(self._follower.new_ads())))
        paths = (path for path in changed if os.path.basename(path).startswith("history."))
        return News(list(_endings(map(history.read_per_job_file, paths))))

    def remove_held(self, jobs: Sequence[Job], held_for_s: float) -> None:
        process.call("the schedd", partial(schedd.remove_held, self._options, jobs, held_for_s))

    def node_states(self) -> Mapping[str, Node]:
        return process.call("the collector", partial(schedd.read_nodes, self._options))

    def describe(self) -> str:
        return f"schedd {self._schedd_name or 'of this host'} ({self._options['condor_config']})"

    def check_accounting(self) -> str:
        places = list(filter(None, [self._paths.per_job_dir, self._paths.history]))
        for place in places:
            # The history file appears with its first record.
            needed = place if os.path.exists(place) else os.path.dirname(place)
            if not os.access(needed, os.R_OK):
                raise BackendUnavailable(f"cannot read HTCondor's history in {needed}")
        return " and ".join(places)

    def _candidate_ads(self, sought: Mapping[str, Mapping[str, Job]]) -> Iterator[Ad | None]:
        """The caller takes jobs out of `sought` as it finds them."""
        if self._paths.per_job_dir:
            for cluster in list(sought):
                yield history.read_per_job_file(f"{self._paths.per_job_dir}/history.{cluster}.0")
        if self._paths.history and sought:
            oldest = min(job.accepted_at for jobs in sought.values() for job in jobs.values())
            yield from history.search(
                self._paths.history, sought.__contains__, oldest - CLOCK_SKEW_S
            )


def _endings(ads: Iterable[Ad | None]) -> Iterator[Ended]:
    for ad in ads:
        if ad and (ending := ending_of(ad)):
            yield Ended(ad.grid_id, ad.cluster, ending)
