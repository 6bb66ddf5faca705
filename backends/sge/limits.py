"""The limits that a job asked for, or that its queue sets."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress

from backends.base import Limits
from backends.sge.records import Record, parse_size


def requested(category: str) -> dict[str, str]:
    """The hard resource list in a record's category."""
    resources = re.search(r"(?:^| )-l (\S+)", f" {category}".partition(" -soft ")[0])
    return dict(re.findall(r"(?:^|,)(\w+)=([^,]*)", resources[1])) if resources else {}


def of_queue(show: Callable[[str], str], record: Record) -> dict[str, str]:
    """The limits of a record's queue on its host. `show` gives the output of `qconf -sq NAME`."""
    shown = show(record.queue)
    if re.search(r"(?m)^[hs]_\w+ .*,", shown):  # some hosts have values of their own
        shown = show("@".join((record.queue, *record.usage.hosts)))
    return dict(re.findall(r"(?m)^([hs]_\w+) +(\S+)", shown))


def whole_job(resources: Mapping[str, str], slots: int, *, soft_too: bool) -> Limits:
    """All but wall time are given for each slot. A soft limit kills a job that doesn't catch it."""

    def lowest(parse: Callable[[str], float], scale: float, *names: str) -> float | None:
        values = []
        for name in names:
            if soft_too or not name.startswith("s_"):
                with suppress(KeyError, ValueError, OverflowError):  # unset, or INFINITY
                    values.append(parse(resources[name]) * scale)
        return min(filter(None, values), default=None)

    return Limits(
        wall_s=lowest(_seconds, 1, "h_rt", "s_rt"),
        cpu_s=lowest(_seconds, slots, "h_cpu", "s_cpu"),
        resident_kb=lowest(parse_size, slots / 1024, "h_rss", "s_rss", "m_mem_free"),
        virtual_kb=lowest(parse_size, slots / 1024, "h_vmem", "s_vmem"),
    )


def _seconds(text: str) -> float:
    """In `3600`, `1:00:00` or `1::`."""
    parts = reversed(text.split(":"))
    return float(sum(parse_size(part or "0") * 60**power for power, part in enumerate(parts)))
