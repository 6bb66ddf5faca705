"""What a job was given and what it used, over all its steps and all the sizes that it had."""

from __future__ import annotations

import math
from collections.abc import Sequence

from backends.base import Limits, Usage
from backends.slurm import fields
from backends.slurm.records import Record, Row


def limits_of(record: Record) -> Limits:
    return Limits(
        wall_s=fields.seconds(record.job.time_limit) or None,
        resident_kb=max(filter(None, map(allocated_kb, record.parts)), default=None),
    )


def usage_of(record: Record) -> Usage:
    parts, steps = record.parts, record.steps
    ended_at = record.job.ended_at or None
    hosts = tuple(dict.fromkeys(host for part in parts for host in fields.hosts(part.node_list)))
    # A job that never ran can have a start time, but it has no nodes.
    if not hosts:
        return Usage(ended_at=ended_at)
    user_s = sum(_seconds(part.user_cpu) for part in parts) + sum(map(_polled_only_s, steps))
    system_s = sum(_seconds(part.system_cpu) for part in parts)
    return Usage(
        wall_s=_wall_s(parts),
        user_cpu_s=user_s if user_s or system_s else None,
        system_cpu_s=system_s if user_s or system_s else None,
        resident_kb=max(map(resident_kb, steps), default=0) or None,
        virtual_kb=max(map(_virtual_kb, steps), default=0) or None,
        started_at=fields.number(parts[0].started) or None,
        ended_at=ended_at,
        cores=max(fields.number(part.cores) or 0 for part in parts) or None,
        hosts=hosts,
    )


def allocated_kb(row: Row) -> float | None:
    memory = fields.resource(row.allocation, "mem")
    return fields.kilobytes(memory + "M" if memory.isdigit() else memory)


def resident_kb(step: Row) -> float:
    return _peak_kb(step.task_resident, fields.resource(step.all_tasks, "mem"))


def _virtual_kb(step: Row) -> float:
    return _peak_kb(step.task_virtual, fields.resource(step.all_tasks, "vmem"))


def _peak_kb(largest_task: str, all_tasks: str) -> float:
    """MaxRSS alone would be one task of a parallel job."""
    return max(fields.kilobytes(largest_task) or 0, fields.kilobytes(all_tasks) or 0)


def _polled_only_s(step: Row) -> float:
    """The CPU time that the job's row lacks: Slurm 25.05 has srun's only in TRESUsageInTot."""
    polled_s = _seconds(fields.resource(step.all_tasks, "cpu"))
    return max(polled_s - _seconds(step.user_cpu) - _seconds(step.system_cpu), 0)


def _wall_s(parts: Sequence[Row]) -> float | None:
    """A later part can carry the job's first start, and then its time covers the earlier ones."""
    times = []
    covered_from = math.inf
    for part in reversed(parts):
        started_at, elapsed_s = fields.number(part.started) or 0, fields.seconds(part.elapsed)
        if elapsed_s is not None and started_at < covered_from:
            times.append(elapsed_s)
            covered_from = started_at
    return sum(times) if times else None


def _seconds(text: str) -> float:
    return fields.seconds(text) or 0
