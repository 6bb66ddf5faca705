"""What PBS says of one job. qstat and both logs give the same attributes, in the same units."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from backends.base import Job, Limits, Usage

_DURATION = re.compile(r"(?:(?:(\d{1,12}):)?(\d{1,12}):)?(\d{1,15})(?:\.\d*)?", re.ASCII)
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,9})?)([kmgtp]?)([bw]?)", re.ASCII)
_SLOTS = re.compile(r"(\d{1,6})(?:-(\d{1,6})|\*(\d{1,6}))?", re.ASCII)
_WORD_BYTES = 8
_YEAR_3000 = 32_503_680_000


class Record(NamedTuple):
    owner: str | None = None  # None if the source does not say
    submitted_at: float | None = None
    state: str = ""  # qstat's letter
    status: int | None = None  # of the latest attempt
    deleted_by: str | None = None  # "" if it was deleted by somebody unknown
    is_requeued: bool = False  # the attempt that the status and the usage belong to was given up
    holds: str = ""
    comment: str = ""
    comment_files: tuple[str, ...] = ()  # where its output goes
    limits: Limits | None = None  # None if the source does not say
    usage: Usage = Usage()
    text: str = ""
    submit_host: str = ""

    def names(self, job: Job) -> bool:
        """ARC sends a job's output to a file beside its session directory."""
        name = job.session_dir.rpartition("/")[2]
        return any(path.endswith(f"/{name}.comment") for path in self.comment_files)

    def names_a_neighbour_of(self, job: Job) -> bool:
        """Many grid users may share one account, so the owner alone proves little."""
        beside = f"{job.session_root}/"
        return not self.names(job) and any(path.startswith(beside) for path in self.comment_files)


def usage_of(
    attributes: Mapping[str, str], started_at: float | None, ended_at: float | None
) -> Usage:
    if started_at is None:
        return Usage(ended_at=ended_at)
    slots = _slots_by_host(attributes.get("exec_host", ""))
    # Torque's ncpus is only a queue's default when the job asks for nodes.
    ncpus = attributes.get("Resource_List.ncpus") or attributes.get("resources_used.ncpus", "")
    return Usage(
        wall_s=seconds(attributes.get("resources_used.walltime", "")),
        user_cpu_s=seconds(attributes.get("resources_used.cput", "")),
        # Memory is sampled, and 0 means that the job ended first.
        resident_kb=kilobytes(attributes.get("resources_used.mem", "")) or None,
        virtual_kb=kilobytes(attributes.get("resources_used.vmem", "")) or None,
        started_at=started_at,
        ended_at=ended_at,
        cores=max(sum(slots.values()), integer(ncpus) or 0) or None,
        hosts=tuple(slots),
    )


def limits_of(attributes: Mapping[str, str]) -> Limits:
    return Limits(
        wall_s=seconds(attributes.get("Resource_List.walltime", "")),
        cpu_s=seconds(attributes.get("Resource_List.cput", "")),
        resident_kb=kilobytes(attributes.get("Resource_List.mem", "")),
        virtual_kb=kilobytes(attributes.get("Resource_List.vmem", "")),
    )


def integer(text: str) -> int | None:
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else None


def epoch(text: str) -> float | None:
    """PBS writes 0 for what has not happened."""
    number = integer(text)
    return number if number and 0 < number < _YEAR_3000 else None


def seconds(text: str) -> float | None:
    """From `HH:MM:SS`, or from the plain seconds in Torque's logs."""
    found = _DURATION.fullmatch(text)
    if found is None:
        return None
    hours, minutes, rest = (int(part or 0) for part in found.groups())
    return hours * 3600 + minutes * 60 + rest


def kilobytes(text: str) -> float | None:
    found = _SIZE.fullmatch(text.lower())
    if found is None:
        return None
    count, prefix, unit = found.groups()
    scale = 1 << 10 * " kmgtp".index(prefix or " ")
    return float(count) * scale * (_WORD_BYTES if unit == "w" else 1) / 1024


def _slots_by_host(exec_host: str) -> dict[str, int]:
    """From OpenPBS's `a/0*4+b/0`, or Torque's `a/4,7-9+b/0`."""
    slots: dict[str, int] = {}
    for part in filter(None, exec_host.split("+")):
        host, _, indexes = part.partition("/")
        slots[host] = slots.get(host, 0) + sum(
            int(times) if times else max(int(last or first) - int(first) + 1, 0)
            for first, last, times in _SLOTS.findall(indexes)
        )
    return slots
