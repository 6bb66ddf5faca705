"""Asks qacct, for a CE that cannot read the accounting file. There it is often a remote command."""

from __future__ import annotations

import re
import time
from collections.abc import Container, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from backends.base import BackendUnavailable
from backends.process import Output
from backends.sge.cell import Cell
from backends.sge.endings import may_run_again
from backends.sge.records import Record, parse_size, record_from
from backends.sge.search import Search

# Every run reads the whole file, so more jobs than this are first looked for in one run.
_FEW = 3
_ONE_RUN_COVERS_S = 3 * 86400
_HAS_NO_FILE = r"accounting\S*: (No such file|Permission denied)|unable to open \S*accounting"
_DATE_FORMATS = (
    "%a %b %d %H:%M:%S %Y",
    "%m/%d/%Y %H:%M:%S.%f",
    "%Y-%m-%d %H:%M:%S.%f",
    "%m/%d/%Y %H:%M:%S",
    "%Y-%m-%d %H:%M:%S",
)


def read(cell: Cell, search: Search) -> bool:
    """Offer the search what qacct has. False if there is no qacct, or it has no file either."""
    if len(search.wanted) > _FEW:
        with suppress(BackendUnavailable):  # asking one by one shows whether it is an outage
            _read_recent(cell, search)
    for number in list(search.wanted):
        if search.is_over:
            break
        output = _ask(cell, number)
        if output is None:
            return False
        records = list(parse(output.stdout, {number}))
        if any(map(_may_be_task, records)):
            # Son of Grid Engine does not mark a task's record, but can leave it out.
            output = cell.run("qacct", "-j", number, "-m")
            if _answered(output):
                records = list(parse(output.stdout, {number}))
        for record in reversed(records):
            search.offer(record)
    return True


def is_usable(cell: Cell) -> bool:
    return _ask(cell, "1") is not None


def parse(text: str, numbers: Container[str]) -> Iterator[Record]:
    """The records of `qacct -j` that have one of the numbers, the oldest first."""
    for stanza in re.split(r"(?m)^={20,}\n", text):
        number = re.search(r"\njobnumber +(\d+)", stanza)
        if number and number[1] in numbers:
            with suppress(ValueError, LookupError, OverflowError):
                yield record_from(_fields(stanza), stanza.rstrip())


def _read_recent(cell: Cell, search: Search) -> None:
    accepted_at = min(job.accepted_at for jobs in search.wanted.values() for job in jobs)
    # The hour is for clocks that differ or change.
    begin = time.localtime(max(accepted_at - 3600, time.time() - _ONE_RUN_COVERS_S))
    text = cell.run("qacct", "-j", "-b", time.strftime("%Y%m%d%H%M", begin)).checked()
    for record in {record.number: record for record in parse(text, search.wanted)}.values():
        # -b leaves out the attempts that never started, and one of those may be the last.
        if not may_run_again(record) and not _may_be_task(record):
            search.offer(record)


def _ask(cell: Cell, number: str) -> Output | None:
    if not cell.has("qacct"):
        return None
    output = cell.run("qacct", "-j", number)
    if not _answered(output):
        if re.search(_HAS_NO_FILE, output.stderr):
            return None
        output.checked()
    return output


def _answered(output: Output) -> bool:
    return not output.status or bool(re.search(r"job id \d+ not found", output.stderr))


def _may_be_task(record: Record) -> bool:
    return "\npe_taskid" not in record.text and not re.search(r"\ngranted_pe +NONE", record.text)


def _fields(stanza: str) -> dict[str, Any]:
    # The first value counts, as a command line further down can hold anything.
    shown = dict(reversed(re.findall(r"(?m)^(\w+) +(.*\S)", stanza)))
    fields: dict[str, Any] = {**shown, "job_number": shown["jobnumber"]}
    for name in "failed", "exit_status":
        fields[name] = shown[name].split()[0]
    for name in "ru_wallclock", "ru_utime", "ru_stime", "cpu":
        fields[name] = float(shown.get(name, "0").rstrip("s"))
    # Son of Grid Engine writes ru_maxrss, which is in kB, as if it were in bytes.
    for name in "ru_maxrss", "maxrss", "maxvmem":
        fields[name] = parse_size(shown.get(name, "0"))
    fields["submission_time"] = max(_instants(shown["qsub_time"]))
    _, fields["start_time"], fields["end_time"] = min(
        (abs(end - start - fields["ru_wallclock"]), start, end)
        for start in _instants(shown["start_time"])
        for end in _instants(shown["end_time"])
    )
    return fields


def _instants(local_time: str) -> list[float]:
    """What a local time can mean: two instants, in the hour that repeats. 0 if it is unset."""
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            naive = datetime.strptime(local_time, date_format)  # noqa: DTZ007
            return [
                naive.replace(fold=fold).timestamp() for fold in (0, 1) if naive.year > 1970
            ] or [0]
    if local_time != "-/-":
        raise ValueError(f"not a date: {local_time}")
    return [0]
