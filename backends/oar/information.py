"""The cluster's figures in the shape that ARC's information system takes (its LRMSInfo.pm)."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from backends.oar.chains import follow
from backends.oar.records import FINAL_STATES, Record, by_host
from backends.oar.sources import Source

_STATUS = {
    **dict.fromkeys(("Waiting", "toAckReservation"), "Q"),
    **dict.fromkeys(("toLaunch", "Launching", "Running"), "R"),
    **dict.fromkeys(("Suspended", "Resuming"), "S"),
    **dict.fromkeys(("Finishing", "toError"), "E"),
    **dict.fromkeys(FINAL_STATES, "EXECUTED"),
    "Hold": "H",
}


def lrms_info(
    source: Source, users_by_queue: Mapping[str, Sequence[str]], local_ids: Sequence[str]
) -> dict[str, Any]:
    now = time.time()
    records = sorted(source.unfinished(), key=lambda record: record.id)
    running, queued = (_with_status(records, letters) for letters in ("R", "QH"))
    taken = {slot for record in running for slot in record.slots}
    # A draining core still counts while a job is on it.
    cores = {
        host: [core.id for core in listed if core.usable(now) or core.id in taken]
        for host, listed in by_host(source.resources()).items()
    }
    total = sum(map(len, cores.values()))
    in_use = {slot for slots in cores.values() for slot in slots if slot in taken}
    sizes = Counter(len(slots) for slots in cores.values() if slots)
    return {
        "cluster": {
            "lrms_type": "OAR",
            "lrms_glue_type": "oar",
            "lrms_version": source.version(),
            "totalcpus": total,
            "usedcpus": len(in_use),
            "queuedcpus": sum(map(_cores, queued)),
            "runningjobs": len(running),
            "queuedjobs": len(queued),
            "cpudistribution": " ".join(f"{size}cpu:{n}" for size, n in sorted(sizes.items())),
        },
        "queues": {
            name: _queue([r for r in records if r.queue == name], users, total, total - len(in_use))
            for name, users in users_by_queue.items()
        },
        "jobs": _jobs(source, records, local_ids, now),
        "nodes": {
            host: {
                "isavailable": int(bool(slots)),
                "isfree": int(not in_use.issuperset(slots)),
                **({"slots": len(slots), "lcpus": len(slots)} if slots else {}),
            }
            for host, slots in cores.items()
        },
    }


def _queue(records: list[Record], users: Sequence[str], total: int, free: int) -> dict[str, Any]:
    """OAR's queues share all resources, and its limits are code in admission rules."""
    queued = len(_with_status(records, "QH"))
    return {
        "status": free,
        "maxrunning": total,
        "totalcpus": total,
        # ARC's schema asks for cores here, but GLUE 2 publishes it as the number of running jobs.
        "running": len(_with_status(records, "R")),
        "queued": queued,
        "suspended": len(_with_status(records, "S")),
        "total": len(records),
        # Free cores, for an unlimited time. With no user, ARC would take each job for one core.
        "users": {user: {"freecpus": {free: 0}, "queuelength": queued} for user in users or ["*"]},
    }


def _jobs(
    source: Source, records: list[Record], local_ids: Sequence[str], now: float
) -> dict[str, Any]:
    by_id = {record.id: record for record in records}
    ranks = {record.id: rank for rank, record in enumerate(_with_status(records, "Q"), 1)}
    ids = {text: int(text) for text in local_ids if re.fullmatch("[1-9][0-9]{0,17}", text)}
    chains = follow(source, set(ids.values()) - by_id.keys())
    jobs = {}
    for local_id in local_ids:
        first = ids.get(local_id, 0)
        chain = chains.get(first)
        record = by_id.get(chain.last_id if chain else first)
        state = chain.state if chain else record.state if record else "Error"
        job: dict[str, Any] = {"status": _STATUS.get(state, "O"), "nodes": [], "comment": []}
        if record:
            job.update(cpus=_cores(record), nodes=record.hosts)
            if record.id in ranks:
                job["rank"] = ranks[record.id]
            if record.started_at:
                job["walltime"] = max(0, int(now - record.started_at))
        if chain and chain.last_id != first:
            job["comment"] = [f"OAR has resubmitted it as job {chain.last_id}"]
        jobs[local_id] = job
    return jobs


def _with_status(records: list[Record], letters: str) -> list[Record]:
    return [record for record in records if _STATUS.get(record.state, "O") in letters]


def _cores(record: Record) -> int:
    """For a waiting job, the count that OAR has put in its message."""
    asked = re.match(r"R=([0-9]{1,9}),", record.message)
    return len(record.slots) or (int(asked[1]) if asked else 1)
