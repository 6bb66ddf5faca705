"""The diag's text: what the job's wrapper measured, and the block that we append to it."""

from __future__ import annotations

import math
import re
import time

from backends.base import Usage
from backends.text import one_line, whole_number
from scanner.arc.times import format_time, parse_time
from scanner.verdict import Verdict, Wrapper

BEGIN = "# arcscan: begin"
END = "# arcscan: end"
# In place of a line's `=`, it hides the line from A-REX. We read such a line as before.
SET_ASIDE = "~"

# The keys that only we may give to A-REX, in the block's order, with the form of our values.
OUR_KEYS = {
    "LRMSStartTime": r"\d{14}Z",
    "LRMSEndTime": r"\d{14}Z",
    "nodename": ".*",
    "Processors": r"\d+",
    "WallTime": r"\d+s",
    "UserTime": r"\d+s",
    "KernelTime": r"\d+s",
    "MaxResidentMemory": r"\d+kB",
    "AverageResidentMemory": r"\d+kB",
    "MaxTotalMemory": r"\d+kB",
    "AverageTotalMemory": r"\d+kB",
    "LRMSMessage": ".*",
    "LRMSExitcode": r"-?\d+",
    "exitcode": r"-?\d+",
}
# The start of a line with one of them, as anybody may spell it.
OUR_KEY = rf"[ \t]*(?i:({'|'.join(OUR_KEYS)}))[ \t]*[={SET_ASIDE}]"

_READ_LINE = re.compile(rf"^[ \t]*(\w+)[ \t]*[={SET_ASIDE}](.*)", re.ASCII | re.MULTILINE)
_NOT_TO_COPY = re.compile(f"{OUR_KEY}|{BEGIN}|{END}", re.ASCII)
_FIGURE = re.compile(r"(\d{1,15}(?:\.\d{1,9})?)(s|kB)?", re.ASCII | re.IGNORECASE)
_ZONE_STEP_S, _WIDEST_ZONE_S, _CLOCK_SLACK_S = 900, 14 * 3600, 120


def parse_diag(text: str, written_at: float) -> Wrapper:
    """Keys in any case, the last value of each, as A-REX reads them; but 0 replaces nothing."""
    values: dict[str, str] = {}
    figures: dict[str, float] = {}
    hosts: dict[str, None] = {}
    for spelling, rest in _READ_LINE.findall(text):
        key, value = spelling.lower(), rest.strip()
        values[key] = value
        if key == "nodename" and value:
            hosts[value] = None
        elif figure := _FIGURE.fullmatch(value):
            # The wrapper's cgroup accounting writes these two in milliseconds, with no unit.
            in_ms = spelling in ("usertime", "kerneltime") and not figure[2]
            figures[key] = float(figure[1]) / (1000 if in_ms else 1) or figures.get(key, 0)
    usage = _true_times(values, figures.get("walltime"), written_at)._replace(
        wall_s=figures.get("walltime"),
        user_cpu_s=figures.get("usertime"),
        system_cpu_s=figures.get("kerneltime"),
        resident_kb=figures.get("maxresidentmemory")
        or figures.get("averageresidentmemory")
        or None,
        virtual_kb=figures.get("maxtotalmemory") or figures.get("averagetotalmemory") or None,
        cores=int(figures.get("processors", 0)) or None,
        hosts=tuple(one_line(host, 255) for host in hosts),
    )
    exit_code = whole_number(values.get("exitcode", ""), 3)
    benchmark = values.get("benchmark", "")
    return Wrapper(exit_code, usage, benchmark, has_peak_virtual="maxtotalmemory" in figures)


def block_lines(
    verdict: Verdict, wrapper: Wrapper, returned_diag: str, benchmark: str
) -> list[str]:
    """`returned_diag` came back inside the session directory, where A-REX does not look."""
    usage = verdict.usage
    # `arcstat -l` shows only this figure as the memory used.
    virtual_kb = max(usage.virtual_kb or 0, usage.resident_kb or 0) or None
    cpu_s = _whole(usage.cpu_s)
    system_s = None if cpu_s is None else min(round(usage.system_cpu_s or 0), cpu_s)
    times = {"LRMSStartTime": usage.started_at, "LRMSEndTime": usage.ended_at}
    figures = {
        "Processors": usage.cores,
        "WallTime": _with_unit(usage.wall_s, "s"),
        "UserTime": _with_unit(cpu_s and cpu_s - (system_s or 0), "s"),
        "KernelTime": _with_unit(system_s, "s"),
        "MaxResidentMemory": _with_unit(usage.resident_kb, "kB"),
        "AverageResidentMemory": _with_unit(usage.resident_kb, "kB"),
        "MaxTotalMemory": _with_unit(virtual_kb, "kB") if wrapper.has_peak_virtual else None,
        "AverageTotalMemory": _with_unit(virtual_kb, "kB"),
        "LRMSMessage": verdict.message or None,
        "LRMSExitcode": verdict.code,
        "exitcode": verdict.payload_code,
    }
    returned = filter(None, returned_diag.split("\n"))
    lost_benchmark = "" if wrapper.benchmark else one_line(benchmark)
    return [
        BEGIN,
        *(f"# {line}" if _NOT_TO_COPY.match(line) else line for line in returned),
        *([f"Benchmark={lost_benchmark}"] if lost_benchmark else []),
        *(f"{key}={format_time(instant)}" for key, instant in times.items() if instant),
        *(f"nodename={one_line(host, 255)}" for host in usage.hosts),
        *(f"{key}={value}" for key, value in figures.items() if value is not None),
        END,
    ]


def _whole(figure: float | None) -> int | None:
    """Rounded up, but not for the error in a sum of floats."""
    return None if figure is None else math.ceil(round(figure, 6))


def _with_unit(figure: float | None, unit: str) -> str | None:
    return None if figure is None else f"{_whole(figure)}{unit}"


def _true_times(values: dict[str, str], wall_s: float | None, written_at: float) -> Usage:
    """The wrapper writes its node's local time and calls it UTC.

    It writes the end last, so the moment at which the file was written gives the node's zone.
    """
    start, end = (parse_time(values.get(key, "")) for key in ("lrmsstarttime", "lrmsendtime"))
    if end is None or not 0 < end < 1 << 33:
        return Usage()
    zone_s = round((end - written_at) / _ZONE_STEP_S) * _ZONE_STEP_S
    if abs(zone_s) > _WIDEST_ZONE_S or abs(end - zone_s - written_at) > _CLOCK_SLACK_S:
        zone_s = end - int(time.mktime((*time.gmtime(end)[:8], -1)))
    if start is None:
        return Usage(ended_at=end - zone_s)
    # The clocks may have changed while the job ran; its wall time did not notice.
    change_s = round((end - start - wall_s) / 1800) * 1800 if wall_s else 0
    started_at = start - zone_s + (change_s if abs(change_s) <= 3600 else 0)
    is_possible = 0 < started_at <= end - zone_s
    return Usage(started_at=started_at if is_possible else None, ended_at=end - zone_s)
