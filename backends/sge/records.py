"""An accounting record, and the two forms that it has in a file: colons and JSON."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from backends.base import Usage

# Where the colon form keeps the fields that come before the category.
_POSITIONS = {
    "qname": 0,
    "hostname": 1,
    "owner": 3,
    "job_number": 5,
    "submission_time": 8,
    "start_time": 9,
    "end_time": 10,
    "failed": 11,
    "exit_status": 12,
    "ru_wallclock": 13,
    "ru_utime": 14,
    "ru_stime": 15,
    "ru_maxrss": 16,
    "slots": 34,
    "cpu": 36,
}
_CATEGORY_AT = 39
# The category can hold colons, and the number of fields after it differs, so it ends where they
# are recognised. The last two are Univa's.
_FROM_CATEGORY = (
    r"(?P<category>.*?):\d+\.\d+:(?P<pe_taskid>NONE|\d+\.[^:]+):(?P<maxvmem>[\d.]+)"
    r"(?:$|:\d+:\d+(?:$|:[^:]*(?:$|:(?P<deleted_by>[^:]*):(?P<maxrss>[\d.]+))))"
)


class Record(NamedTuple):
    number: str
    owner: str
    queue: str
    submitted_at: float | None
    failed: int
    exit_status: int
    usage: Usage
    category: str  # the job's requests, written as options of qsub
    is_task: bool  # of a parallel job, which has a record of its own
    deleted_by: str
    text: str


def parse_line(line: str) -> Record | None:
    """None for a comment, or a line that is damaged."""
    try:
        return record_from(_json_fields(line) if line[:1] == "{" else _colon_fields(line), line)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None


def record_from(fields: Mapping[str, Any], text: str) -> Record:
    """From fields that have the JSON form's names. Raises where one is missing or absurd."""

    def words(name: str) -> str:
        return "" if fields.get(name) in (None, "NONE") else str(fields[name])

    def figure(name: str) -> float:
        return _amount(fields.get(name) or 0)

    started_at, ended_at = instant(figure("start_time")), instant(figure("end_time"))
    usage = Usage(hosts=(words("hostname"),) if words("hostname") not in ("", "UNKNOWN") else ())
    if started_at:
        usage = usage._replace(
            wall_s=figure("ru_wallclock") or max((ended_at or 0) - started_at, 0),
            resident_kb=max(figure("ru_maxrss"), figure("maxrss") / 1024) or None,
            virtual_kb=figure("maxvmem") / 1024 or None,
            started_at=started_at,
            ended_at=ended_at,
            cores=int(figure("slots")) or None,
        )
        # ru_utime leaves out the children that nobody waited for; cpu does not.
        system_s = figure("ru_stime")
        user_s = round(max(figure("ru_utime"), figure("cpu") - system_s), 6)
        if user_s or system_s or usage.resident_kb:
            usage = usage._replace(user_cpu_s=user_s, system_cpu_s=system_s)
    return Record(
        number=str(int(fields["job_number"])),
        owner=str(fields["owner"]),
        queue=words("qname"),
        submitted_at=instant(figure("submission_time")),
        failed=int(_amount(fields["failed"])),
        exit_status=int(_amount(fields["exit_status"])),
        usage=usage,
        category=words("category"),
        is_task=bool(words("pe_taskid") or words("pe_task_id")),
        deleted_by=words("deleted_by"),
        text=text,
    )


def instant(stamp: float) -> float | None:
    """Seconds since the epoch, from seconds, milliseconds or microseconds. 0 means unset."""
    return (stamp / 1e6 if stamp > 1e14 else stamp / 1e3 if stamp > 1e11 else stamp) or None


def parse_size(text: str) -> float:
    """Bytes in `120M`, `0.5g`, `0x10K` or `3.379MB`. Small letters count in thousands."""
    match = re.fullmatch(r"(0x[0-9a-fA-F]+|[\d.]+)([kmgtKMGT]?)B?", text)
    if not match:
        raise ValueError(f"not a size: {text}")
    digits, unit = match.groups()
    count = int(digits, 16) if digits.startswith("0x") else float(digits)
    power = " kmgt".index(unit.lower() or " ")
    return _amount(count * (1024 if unit.isupper() else 1000) ** power)


def _amount(value: Any) -> float:
    number = float(value)
    if not 0 <= number < 1e17:
        raise ValueError(f"not an amount: {value}")
    return number


def _colon_fields(line: str) -> dict[str, Any]:
    values = line.split(":", _CATEGORY_AT)
    rest = re.match(_FROM_CATEGORY, values[_CATEGORY_AT])
    if not rest:
        raise ValueError("the record is cut short")
    return {**{name: values[at] for name, at in _POSITIONS.items()}, **rest.groupdict()}


def _json_fields(line: str) -> dict[str, Any]:
    import json

    fields = json.loads(line)
    usage = dict(fields.get("usage", {}))
    # eusage is the name of usage from 9.0.6 on.
    return {
        **usage.get("rusage", {}),
        **usage.get("usage", {}),
        **usage.get("eusage", {}),
        **fields,
    }
