"""Questions to HTCondor's daemons. Each function here runs in a child of its own."""

from __future__ import annotations

import gc
import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from backends.accounts import uid_of
from backends.base import BackendUnavailable, Description, Job, Node
from backends.chunks import chunks
from backends.condor.bindings import (
    load_bindings,
    local_schedd,
    locate_schedd,
    prepare_for_own_collector,
)
from backends.condor.ending import COMPLETED, HELD, REMOVED

_JOBS_IN_A_CONSTRAINT = 500
# Up to this many are asked for by number. The schedd tries each number on every job.
_FEW_JOBS = 20
# Up to this many, it costs next to nothing to check whose job every listed cluster is.
_JOBS_ALL_CHECKED = 4000
# In one answer. The bindings take over 1 kB for even the smallest ad.
_MOST_LISTED = 50_000
# Whole ads are large. Jobs beyond these stay listed until a later pass.
_MOST_FINAL_ADS = 5000
_MOST_PLACES = 10_000  # in one answer
# ARC's job has its session directory in one of these, whatever the site has rewritten.
_PLACES = ["Iwd", "SUBMIT_Iwd", "UserLog"]
_IS_LIVE = f"JobStatus != {REMOVED} && JobStatus != {COMPLETED}"
_last_answer: list[object] = []


class Paths(NamedTuple):
    history: str = ""
    per_job_dir: str = ""
    remote: bool = False  # the schedd is elsewhere, and so are its files unless they are shared


class Queue(NamedTuple):
    paths: Paths
    failure: str = ""
    schedd_name: str = ""
    # For each job that was asked about, in order, its JobStatus, or 0 if it is not listed.
    statuses: bytes = b""
    hold_reasons: Mapping[int, str] = {}
    final_ads: Mapping[int, str] = {}
    others: Collection[int] = ()  # clusters that are not over, if they were asked for


def read_paths(options: Mapping[str, str]) -> Paths:
    """From HTCondor's configuration. No daemon is asked."""
    param = load_bindings(options).param

    def setting(name: str) -> str:
        return str(param.get(f"SCHEDD.{name}") or param.get(name) or "")

    history, per_job_dir = setting("HISTORY"), setting("PER_JOB_HISTORY_DIR")
    history = "" if history == os.devnull else history
    ours = {setting(name).lower() for name in ("FULL_HOSTNAME", "HOSTNAME")}
    host = setting("SCHEDD_HOST").lower()
    if not host or (host in ours and os.path.exists(setting("SCHEDD_ADDRESS_FILE"))):
        return Paths(history, per_job_dir)
    history, per_job_dir = (path if os.path.exists(path) else "" for path in (history, per_job_dir))
    return Paths(history, per_job_dir, remote=True)


def read_queue(
    options: Mapping[str, str], jobs: Sequence[Job], clusters: Sequence[int], others: bool = False
) -> Queue:
    """`clusters` spares this child from touching, and so copying, every job."""
    gc.disable()
    htcondor = load_bindings(options)
    paths = read_paths(options)
    try:
        location = locate_schedd(htcondor)
        answer = Queue(paths, schedd_name=str(location.get("Name")))
        return _ask(htcondor.Schedd(location), jobs, clusters, answer, others)
    except htcondor.HTCondorException as error:
        return Queue(paths, " ".join(str(error).split()) or "the query failed")


def read_history(
    options: Mapping[str, str], clusters: Collection[int], not_before: float
) -> list[str] | None:
    """The final ads of these clusters, newest first, or None if the schedd keeps no history."""
    htcondor = load_bindings(options)
    schedd = local_schedd(htcondor)
    # An ad that was left in the queue is written long after its time.
    older = f"JobFinishedHookDone < {int(not_before)} && LeaveJobInQueue =?= false"
    try:
        ads = schedd.history(_any_of(clusters), since=older)
    except htcondor.HTCondorException as error:
        if "HISTORY undefined" in str(error):  # the bindings pass on no code
            return None
        raise
    return [_text(ad.printOld) for ad in ads]


def remove_held(options: Mapping[str, str], jobs: Sequence[Job], held_for_s: float) -> set[str]:
    """The grid ids of those that were removed."""
    htcondor = load_bindings(options)
    schedd = local_schedd(htcondor)
    overdue = f"JobStatus == {HELD} && time() - EnteredCurrentStatus >= {int(held_for_s)}"
    places = _places(schedd, overdue)
    ours = {
        int(job.batch_id): job.grid_id
        for job in jobs
        if _is_in(job, places.get(int(job.batch_id), ""))
    }
    reason = f"it was held for too long, over {held_for_s:.0f} s"
    for chunk in chunks(sorted(ours), _JOBS_IN_A_CONSTRAINT):
        done = schedd.act(htcondor.JobAction.Remove, f"{overdue} && {_any_of(chunk)}", reason)
        if not done or done["TotalSuccess"] < len(chunk):
            # The counts do not say which of them were released meanwhile, or were refused.
            for ad in schedd.query(f"JobStatus != {REMOVED} && {_any_of(chunk)}", ["ClusterId"]):
                ours.pop(ad["ClusterId"], None)
    return set(ours.values())


def describe_jobs(options: Mapping[str, str], clusters: Collection[int]) -> dict[str, Description]:
    schedd = local_schedd(load_bindings(options))
    wanted = ["ClusterId", "Owner", "RemoteHost", "JobCurrentStartDate", *_PLACES]
    found, uids = {}, cache(uid_of)
    for chunk in chunks(sorted(clusters), _MOST_PLACES):
        for ad in schedd.query(f"{_IS_LIVE} && {_any_of(chunk)}", wanted):
            batch_id, started_at = str(ad["ClusterId"]), ad.get("JobCurrentStartDate")
            places = {name: _text(ad.get, name) for name in _PLACES}
            places["UserLog"] = os.path.dirname(places["UserLog"])
            host = _text(ad.get, "RemoteHost").rpartition("@")[2]
            found[batch_id] = Description(
                batch_id,
                uids(_text(ad.get, "Owner")),
                tuple(filter(None, places.values())),
                hosts=(host,) if host else (),
                # Not isinstance(): to the bindings, "undefined" is a kind of int.
                started_at=started_at if type(started_at) is int else None,
            )
    return found


def cancel(options: Mapping[str, str], clusters: Collection[int]) -> None:
    htcondor = load_bindings(options)
    schedd = local_schedd(htcondor)
    for chunk in chunks(sorted(clusters), _JOBS_IN_A_CONSTRAINT):
        which = f"{_IS_LIVE} && {_any_of(chunk)}"
        schedd.act(htcondor.JobAction.Remove, which, "the scanner repeated A-REX's cancellation")
        if kept := schedd.query(which, ["ClusterId"]):
            raise BackendUnavailable(f"it did not remove job {kept[0]['ClusterId']}")


def read_nodes(options: Mapping[str, str]) -> dict[str, Node]:
    """A host is usable if any of its slots has a job or would take one."""
    htcondor = load_bindings(options)
    prepare_for_own_collector(htcondor)
    nodes: dict[str, Node] = {}
    wanted = ["Machine", "State", "DrainReason"]
    for ad in htcondor.Collector().query(htcondor.AdType.Startd, 'SlotType =!= "Dynamic"', wanted):
        host, state = str(ad.get("Machine")), str(ad.get("State"))
        if host not in nodes or not nodes[host].usable:
            usable = state not in ("Drained", "Owner", "Delete")
            nodes[host] = Node(usable, state, _text(ad.get, "DrainReason"))
    return nodes


def _ask(
    schedd: Any, jobs: Sequence[Job], clusters: Sequence[int], answer: Queue, others: bool = False
) -> Queue:
    wanted = ["ClusterId", "JobStatus", "HoldReason", "JobFinishedHookDone"]
    checks_all = len(jobs) <= _JOBS_ALL_CHECKED
    checked = set(clusters) if checks_all else ()
    is_few = len(clusters) <= _FEW_JOBS and not others
    status_of: dict[int, int] = {}
    hold_reasons: dict[int, str] = {}
    final: set[int] = set()
    directories: dict[int, str] = {}
    for which in [_any_of(clusters)] if is_few else _ranges(clusters):
        held_before = len(hold_reasons)
        for ad in _ads(schedd, which, [*wanted, "Iwd"] if checks_all else wanted):
            cluster = ad["ClusterId"]
            status = ad["JobStatus"]
            status_of[cluster] = status if type(status) is int and 0 < status < 255 else 255
            if cluster in checked:
                directories[cluster] = _text(ad.get, "Iwd")
            if status == HELD:
                hold_reasons[cluster] = _text(ad.get, "HoldReason")[:2000]
            # Without this attribute the job is still being stopped, and its usage is not in yet.
            elif status in (REMOVED, COMPLETED) and "JobFinishedHookDone" in ad:
                final.add(cluster)
        if not checks_all and len(hold_reasons) > held_before:
            directories.update(
                (ad["ClusterId"], _text(ad.get, "Iwd"))
                for ad in _ads(schedd, f"{which} && JobStatus == {HELD}", ["ClusterId", "Iwd"])
            )
    statuses = bytearray([status_of.get(cluster, 0) for cluster in clusters])
    if others:
        unasked = status_of.keys() - clusters
        live = [cluster for cluster in unasked if status_of[cluster] not in (REMOVED, COMPLETED)]
        answer = answer._replace(others=live)

    # Cluster numbers start again when a spool is wiped, so a listed one may be another job's.
    doubtful = _claimed_twice(clusters) & status_of.keys()
    doubtful.update(
        cluster
        for index, cluster in enumerate(clusters if directories else ())
        if cluster in directories and not _is_in(jobs[index], directories[cluster])
    )
    for chunk in chunks(sorted(doubtful), _MOST_PLACES):
        places = _places(schedd, _any_of(chunk))
        for index, cluster in enumerate(clusters):
            if cluster in places and not _is_in(jobs[index], places[cluster]):
                statuses[index] = 0
    final_ads = {
        ad["ClusterId"]: _text(ad.printOld)
        for chunk in chunks(
            sorted(final.intersection(clusters))[:_MOST_FINAL_ADS], _JOBS_IN_A_CONSTRAINT
        )
        for ad in schedd.query(_any_of(chunk))
    }
    return answer._replace(statuses=bytes(statuses), hold_reasons=hold_reasons, final_ads=final_ads)


def _ranges(clusters: Sequence[int]) -> list[str]:
    """Constraints that share out all jobs by number, so that none can slip between two answers."""
    parts = math.ceil(len(clusters) / _MOST_LISTED)
    if parts <= 1:
        return ["true"]
    size = math.ceil(len(clusters) / parts)
    starts = [0, *sorted(clusters)[size::size]]
    ends = [f" && ClusterId < {start}" for start in starts[1:]]
    return [f"ClusterId >= {start}{end}" for start, end in zip(starts, [*ends, ""])]


def _ads(schedd: Any, constraint: str, attributes: Sequence[str]) -> Iterator[Any]:
    """The last answer is never freed: that takes a sixth as long as fetching it, and we exit."""
    _last_answer.clear()
    _last_answer.extend(schedd.query(constraint, attributes))
    return iter(_last_answer)


def _claimed_twice(clusters: Sequence[int]) -> set[int]:
    if len(set(clusters)) == len(clusters):
        return set()
    return {cluster for cluster, claims in Counter(clusters).items() if claims > 1}


def _places(schedd: Any, constraint: str) -> dict[int, str]:
    return {
        ad["ClusterId"]: "/".join(_text(ad.get, name) for name in _PLACES)
        for ad in schedd.query(constraint, ["ClusterId", *_PLACES])
    }


def _is_in(job: Job, paths: str) -> bool:
    return job.grid_id in paths.split("/")


def _text(read: Callable[..., object], *names: str) -> str:
    """An ad can hold any bytes, and the bindings raise on those that are not UTF-8."""
    try:
        value = read(*names)
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")
    return value if isinstance(value, str) else ""


def _any_of(clusters: Collection[int]) -> str:
    """The ranges spare the schedd from going through every list for every job."""
    tests = [
        f"ClusterId >= {min(chunk)} && ClusterId <= {max(chunk)} && "
        f"member(ClusterId, {{{','.join(map(str, chunk))}}})"
        for chunk in chunks(sorted(clusters), _JOBS_IN_A_CONSTRAINT)
    ]
    return f"({' || '.join(tests) or 'false'})"
