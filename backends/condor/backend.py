"""HTCondor: the schedd's queue, and its history."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from weakref import WeakSet

from backends import process
from backends.base import (
    CLOCK_SKEW_S,
    Backend,
    BackendUnavailable,
    ConfigError,
    Description,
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
from backends.chunks import chunks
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
from backends.condor.follower import Follower, PerJobFiles, Unread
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
# With more news than this unread, a pass leaves the jobs that have gone to the news.
_LONG_BACKLOG_BYTES = 4 << 20
# The schedd hands the question to a program of its own, in one argument.
_JOBS_IN_A_HISTORY_QUERY = 2000


class CondorBackend(Backend):
    name = "condor"
    record_title = "condor history message"
    queue_needs_only_ids = True
    evidence = (EvidenceFile("condor_log", read_user_log, "condor log", records_end=True),)

    def __init__(self, options: Mapping[str, str]) -> None:
        # As ARC's submit script finds it: a CONDOR_CONFIG in our environment may be another pool's.
        self._options = {"condor_config": "/etc/condor/condor_config", **options}
        if not os.path.exists(self._options["condor_config"]):
            raise ConfigError(f"condor_config {self._options['condor_config']} does not exist")
        self._paths = schedd.Paths()
        self._schedd_name = ""
        self._others: Collection[int] = ()
        self._has_read_paths = False
        self._news_lock = threading.Lock()
        self._follower: Follower | None = None
        self._unread: WeakSet[Unread] = WeakSet()

    def batch_id(self, local_id: str) -> str | None:
        """ARC writes CLUSTER.host."""
        return Backend.batch_id(self, local_id.partition(".")[0])

    def queue(self, jobs: Sequence[Job]) -> Mapping[str, Listed | Ending]:
        clusters = [int(job.batch_id) for job in jobs]
        ask = partial(schedd.read_queue, self._options, jobs, clusters, self.notes_others)
        answer = process.call("the schedd", ask)
        self._paths, self._has_read_paths = answer.paths, True
        if answer.failure:
            raise BackendUnavailable(f"the schedd: {answer.failure}")
        self._schedd_name, self._others = answer.schedd_name, answer.others
        # Their records may be in deleted files that only the news can read, and no wait must
        # run out before it has.
        gone_are_ending = self._backlog_bytes() > _LONG_BACKLOG_BYTES
        listing: dict[str, Listed | Ending] = {}
        for job, cluster, status in zip(jobs, clusters, answer.statuses):
            if not status:
                if gone_are_ending:
                    listing[job.grid_id] = _LISTED[REMOVED]
            elif cluster in answer.final_ads:
                ad = Ad(answer.final_ads[cluster])
                if ad.grid_id == job.grid_id:
                    listing[job.grid_id] = ending_of(ad) or _LISTED[REMOVED]
            elif status == HELD:
                listing[job.grid_id] = Listed(State.HELD, answer.hold_reasons[cluster])
            else:
                listing[job.grid_id] = _LISTED.get(status) or Listed(State.UNKNOWN, str(status))
        return listing

    def accounting(self, jobs: Sequence[Job]) -> Mapping[str, Ending | NoRecord]:
        paths, search = self._paths, _Search(jobs)
        keeps_records = bool(paths.history or paths.per_job_dir)
        try:
            if paths.per_job_dir:
                files = [f"{paths.per_job_dir}/history.{cluster}.0" for cluster in search.clusters]
                search.take(PerJobFiles(files))
            if paths.history and search.clusters:
                is_sought = search.clusters.__contains__
                search.take(history.search(paths.history, is_sought, search.not_before()))
        except OSError as error:
            raise BackendUnavailable(f"cannot read HTCondor's history: {error}") from None
        if paths.remote:
            for chunk in chunks(list(map(int, search.clusters)), _JOBS_IN_A_HISTORY_QUERY):
                ads = self._ask_history(chunk, search.not_before())
                keeps_records |= ads is not None
                search.take(map(Ad, ads or ()))
        missing = NoRecord.NOT_YET if keeps_records else NoRecord.NEVER
        return {job.grid_id: search.found.get(job.grid_id, missing) for job in jobs}

    def watched_paths(self) -> Sequence[str]:
        with self._news_lock:
            paths = self._follow()
        return list(filter(None, [paths.history or paths.per_job_dir]))

    def news(self, changed: Sequence[str]) -> News:
        with self._news_lock:
            self._follow()
            marked = self._follower.mark_new() if self._follower else [PerJobFiles(changed)]
            marked = [each for each in marked if each.bytes_left]
            self._unread.update(marked)
        return News(_endings(chain.from_iterable(marked))) if marked else News()

    def remove_held(self, jobs: Sequence[Job], held_for_s: float) -> Collection[Job]:
        remove = partial(schedd.remove_held, self._options, jobs, held_for_s)
        removed = process.call("the schedd", remove)
        return [job for job in jobs if job.grid_id not in removed]

    def describe_jobs(self, batch_ids: Collection[str]) -> Mapping[str, Description]:
        ask = partial(schedd.describe_jobs, self._options, list(map(int, batch_ids)))
        return process.call("the schedd", ask)

    def other_ids(self) -> list[str]:
        return list(map(str, self._others))

    def cancel(self, batch_ids: Collection[str]) -> None:
        process.call("the schedd", partial(schedd.cancel, self._options, list(map(int, batch_ids))))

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
        if self._paths.remote and self._ask_history([], time.time()) is not None:
            places.append(f"the history of schedd {self._schedd_name}")
        return " and ".join(places)

    def _ask_history(self, clusters: Sequence[int], not_before: float) -> list[str] | None:
        ask = partial(schedd.read_history, self._options, clusters, not_before)
        return process.call("the schedd's history", ask)

    def _follow(self) -> schedd.Paths:
        if not self._has_read_paths:
            # The first pass may outlast several rotations, so the follower does not wait for it.
            self._has_read_paths = True
            with suppress(BackendUnavailable):  # which the pass will report
                read = partial(schedd.read_paths, self._options)
                self._paths = process.call("HTCondor's configuration", read)
        paths = self._paths
        if paths.history != (self._follower.path if self._follower else ""):
            self._follower = None
            with suppress(OSError):
                self._follower = Follower(paths.history) if paths.history else None
        return paths

    def _backlog_bytes(self) -> int:
        with self._news_lock:
            return sum(each.bytes_left for each in self._unread)


class _Search:
    """Jobs whose records are sought, and what has been found."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.found: dict[str, Ending] = {}
        self.clusters: dict[str, dict[str, Job]] = {}  # those still sought
        for job in jobs:
            self.clusters.setdefault(job.batch_id, {})[job.grid_id] = job

    def not_before(self) -> float:
        accepted = (job.accepted_at for jobs in self.clusters.values() for job in jobs.values())
        return min(accepted, default=0) - CLOCK_SKEW_S

    def take(self, ads: Iterable[Ad]) -> None:
        for ended in _endings(ads):
            # Cluster numbers start again when a spool is wiped, so the grid id must fit too.
            if self.clusters.get(ended.batch_id, {}).pop(ended.grid_id, None):
                self.found[ended.grid_id] = ended.ending
                if not self.clusters[ended.batch_id]:
                    del self.clusters[ended.batch_id]
            if not self.clusters:
                return


def _endings(ads: Iterable[Ad]) -> Iterator[Ended]:
    for ad in ads:
        if ending := ending_of(ad):
            yield Ended(ad.grid_id, ad.cluster, ending)
