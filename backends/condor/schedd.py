"""Questions to HTCondor's daemons. Each function here runs in a child of its own."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from backends.base import Job, Node
from backends.condor.bindings import load_bindings, local_schedd, prepare_for_own_collector
from backends.condor.ending import COMPLETED, HELD, REMOVED

_JOBS_IN_A_CONSTRAINT = 500
# Up to this many are asked for by number. The schedd tries each number on every job.
_FEW_JOBS = 20
_kept_until_exit: list[object] = []


class Paths(NamedTuple):
    history: str = ""
    per_job_dir: str = ""
    history_size: int = 0  # before the question


class Queue(NamedTuple):
    paths: Paths
    failure: str = ""
    schedd_name: str = ""
    # For each job that was asked about, in order, its JobStatus, or 0 if it is not listed.
    statuses: bytes = b""
    hold_reasons: Mapping[int, str] = {}
    final_ads: Mapping[int, str] = {}


def read_queue(options: Mapping[str, str], clusters: Sequence[int]) -> Queue:
    gc.disable()
    htcondor = load_bindings(options)
    paths = _paths(htcondor.param)
    try:
        schedd, name = local_schedd(htcondor)
        return Queue(paths, "", name, *_ask(schedd, clusters))
    except htcondor.HTCondorException as error:
        return Queue(paths, " ".join(str(error).split()) or "the query failed")


def remove_held(options: Mapping[str, str], jobs: Sequence[Job], held_for_s: float) -> None:
    htcondor = load_bindings(options)
    schedd, _ = local_schedd(htcondor)
    overdue = f"JobStatus == {HELD} && time() - EnteredCurrentStatus >= {int(held_for_s)}"
    ours = {(int(job.batch_id), job.grid_id) for job in jobs}
    clusters = [
        ad["ClusterId"]
        for ad in schedd.query(overdue, ["ClusterId", "Iwd"])
        if (ad["ClusterId"], os.path.basename(_text(ad.get, "Iwd").rstrip("/."))) in ours
    ]
    for constraint in _constraints(clusters):
        schedd.act(htcondor.JobAction.Remove, f"{overdue} && {constraint}")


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


def _ask(schedd: Any, clusters: Sequence[int]) -> tuple[bytes, dict[int, str], dict[int, str]]:
    which = _constraints(clusters)[0] if 0 < len(clusters) <= _FEW_JOBS else "true"
    ads = schedd.query(which, ["ClusterId", "JobStatus", "HoldReason", "JobFinishedHookDone"])
    # Freeing them one by one would take a sixth as long as fetching them, and we are about to exit.
    _kept_until_exit.append(ads)
    status_of: dict[int, int] = {}
    hold_reasons, final = {}, set()
    for ad in ads:
        cluster = ad["ClusterId"]
        status = ad["JobStatus"]
        status_of[cluster] = status if isinstance(status, int) and 0 < status < 255 else 255
        if status == HELD:
            hold_reasons[cluster] = _text(ad.get, "HoldReason")[:2000]
        # Without this attribute the job is still being stopped, and its usage is not in yet.
        elif status in (REMOVED, COMPLETED) and "JobFinishedHookDone" in ad:
            final.add(cluster)
    final_ads = {
        ad["ClusterId"]: _text(ad.printOld)
        for constraint in _constraints(sorted(final.intersection(clusters)))
        for ad in schedd.query(constraint)
    }
    statuses = bytes([status_of.get(cluster, 0) for cluster in clusters])
    return statuses, hold_reasons, final_ads


def _text(read: Callable[..., object], *names: str) -> str:
    """An ad can hold any bytes, and the bindings raise on those that are not UTF-8."""
    try:
        value = read(*names)
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")
    return value if isinstance(value, str) else ""


def _constraints(clusters: Sequence[int]) -> list[str]:
    starts = range(0, len(clusters), _JOBS_IN_A_CONSTRAINT)
    lists = (",".join(map(str, clusters[at : at + _JOBS_IN_A_CONSTRAINT])) for at in starts)
    return [f"member(ClusterId, {{{numbers}}})" for numbers in lists]


def _paths(param: Any) -> Paths:
    history, per_job_dir = (
        str(param.get(f"SCHEDD.{name}") or param.get(name) or "")
        for name in ("HISTORY", "PER_JOB_HISTORY_DIR")
    )
    if history == os.devnull:
        history = ""
    return Paths(history, per_job_dir, os.path.getsize(history) if os.path.exists(history) else 0)
