"""The usage to account, from the batch system's figures and the wrapper's.

Sites are paid by it. The job can write the wrapper's figures and a batch system's counters can
wrap round, so each must be possible to be believed.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from backends.base import CLOCK_SKEW_S, Usage

# Beyond these, a figure is a fault and not a greedy job.
MOST_EXTRA_CORES_PER_NODE = 256
MOST_RESIDENT_KB_PER_NODE = 32 << 30
MOST_WALL_S = 366 * 86400
_BATCH, _OWN = "The batch system's", "The job's own"


class Accounted(NamedTuple):
    usage: Usage
    notes: tuple[str, ...]  # one for each figure that was rejected


def account(
    batch: Usage, wrapper: Usage, requested_cores: int | None, age_s: float | None = None
) -> Accounted:
    """The better of each figure. A zero or a gap never replaces a measurement.

    `age_s` is the time since A-REX accepted the job. It grows, so no figure or note may show it.
    """
    notes: list[str] = []
    # The wrapper only copies its Processors from the job description.
    cores = batch.cores or requested_cores or wrapper.cores
    hosts = _hosts(batch.hosts, wrapper.hosts, cores or 1)
    nodes = len(hosts) or 1

    longest_s = _longest_run_s(batch, age_s)
    wall_s = batch.wall_s
    if not wall_s and wrapper.wall_s is not None:
        if wrapper.wall_s <= longest_s:
            wall_s = wrapper.wall_s
        else:
            notes.append(_rejected(f"{_OWN} wall time", wrapper.wall_s, "s"))

    # Wall time is recorded in whole seconds.
    per_core_s = (longest_s if wall_s is None else wall_s) + 1
    room = _CpuRoom(
        allocated_s=per_core_s * (cores or 1),
        physical_s=per_core_s * ((cores or 1) + MOST_EXTRA_CORES_PER_NODE * nodes),
        is_wall_time_known=wall_s is not None,
    )
    cpu = _cpu(batch, wrapper, room, notes)

    peaks_kb = []
    for whose, peak_kb in (_BATCH, batch.resident_kb), (_OWN, wrapper.resident_kb):
        if (peak_kb or 0) <= MOST_RESIDENT_KB_PER_NODE * nodes:
            peaks_kb.append(peak_kb or 0)
        else:
            notes.append(_rejected(f"{whose} peak memory", peak_kb or 0, "kB"))

    started_at = batch.started_at or wrapper.started_at
    ended_at = batch.ended_at or wrapper.ended_at
    if started_at and ended_at and ended_at < started_at:
        started_at, ended_at = batch.started_at, batch.ended_at
    usage = Usage(
        wall_s=wall_s,
        user_cpu_s=cpu.user_cpu_s,
        system_cpu_s=cpu.system_cpu_s,
        resident_kb=max(peaks_kb, default=0) or None,
        virtual_kb=max(batch.virtual_kb or 0, wrapper.virtual_kb or 0) or None,
        started_at=started_at,
        ended_at=ended_at,
        cores=cores,
        hosts=hosts,
    )
    return Accounted(usage, tuple(notes))


class _CpuRoom(NamedTuple):
    """How much CPU time the job can have used."""

    allocated_s: float  # on the cores that it was given
    physical_s: float  # on all of its nodes' cores: few batch systems confine a job to its own
    is_wall_time_known: bool


def _cpu(batch: Usage, wrapper: Usage, room: _CpuRoom, notes: list[str]) -> Usage:
    """A usage whose CPU time is the one to account."""

    def possible(part_s: float | None, kind: str) -> float | None:
        if part_s is None or 0 <= part_s <= room.physical_s:
            return part_s
        notes.append(_rejected(f"{_BATCH} {kind} CPU time", part_s, "s"))
        return None

    def cut_down(usage: Usage, whose: str) -> Usage:
        used_s, most_s = usage.cpu_s or 0, math.floor(room.allocated_s)
        if not room.is_wall_time_known:
            notes.append(_rejected(f"{whose} CPU time", used_s, "s"))
            return Usage()
        notes.append(
            f"{whose} CPU time, {used_s:.0f} s, is more than its wall time and cores allow: "
            f"{most_s} s are accounted."
        )
        system_s = math.floor((usage.system_cpu_s or 0) * most_s / used_s)
        return Usage(user_cpu_s=most_s - system_s, system_cpu_s=system_s)

    batch = Usage(
        user_cpu_s=possible(batch.user_cpu_s, "user"),
        system_cpu_s=possible(batch.system_cpu_s, "system"),
    )
    batch_s, own_s = batch.cpu_s or 0, wrapper.cpu_s or 0
    if batch_s > room.allocated_s:
        # It took more cores than it was given, unless the wrapper saw otherwise. A killed job's
        # wrapper saw nothing.
        if batch_s > room.physical_s or 0 < own_s <= min(room.allocated_s, batch_s / 2):
            return cut_down(batch, _BATCH)
        if own_s > 2 * batch_s:
            notes.append(_rejected(f"{_OWN} CPU time", own_s, "s"))
        return batch
    if own_s <= room.allocated_s:
        return wrapper if own_s > batch_s or batch.cpu_s is None else batch
    if not batch_s:
        return cut_down(wrapper, _OWN)
    notes.append(_rejected(f"{_OWN} CPU time", own_s, "s"))
    return batch


def _longest_run_s(batch: Usage, age_s: float | None) -> float:
    if batch.started_at and batch.ended_at:
        return max(batch.ended_at - batch.started_at, 0) + CLOCK_SKEW_S
    # The slack is for a step of the CE's clock.
    return MOST_WALL_S if age_s is None or age_s < 0 else min(age_s + 3600, MOST_WALL_S)


def _hosts(allocated: tuple[str, ...], named: tuple[str, ...], cores: int) -> tuple[str, ...]:
    """A-REX counts each name as a node, and a node can have several."""
    by_short_name: dict[str, str] = {}
    for host in named:
        by_short_name.setdefault(short_name(host), host)
    if not allocated:
        return tuple(by_short_name.values())[:cores]
    # The wrapper may know the domain that the batch system leaves out.
    return tuple(dict.fromkeys(by_short_name.get(host, host) for host in allocated))


def short_name(host: str) -> str:
    return host if host.replace(".", "").isdigit() else host.partition(".")[0].lower()


def _rejected(what: str, figure: float, unit: str) -> str:
    return f"{what}, {figure:.0f} {unit}, is not possible, and is not accounted."
