"""Jobs in any of A-REX's states, and what a result leaves behind once A-REX has taken it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from scanner.arc.control import STATE_DIRS, ControlDir, JobFiles, grid_id_of, read_state
from scanner.arc.files import read_excerpt
from scanner.arc.times import parse_time

IN_BATCH_SYSTEM = ("INLRMS", "CANCELING")
PAST_BATCH_SYSTEM = ("PENDING:INLRMS", "FINISHING", "PENDING:FINISHING", "FINISHED", "DELETED")

_LRMS_ERROR = re.compile(r"^LRMS error: \((-?\d{1,10})\) ?(.*)", re.MULTILINE)
_RESULT_LINE = re.compile(r"\s*(-?\d{1,10})(?!\d) ?(.*)")
_CANCELLED = "Job is canceled by external request"


class ResultLine(NamedTuple):
    """A result. A-REX keeps no message of a success, and nothing for a job that it cancelled."""

    code: int | None
    message: str = ""

    def __str__(self) -> str:
        return self.message if self.code is None else f"{self.code} {self.message}".rstrip()


def files_in(control: ControlDir, state_dir: str, changed_since: float = 0) -> Iterator[JobFiles]:
    with suppress(FileNotFoundError), os.scandir(f"{control.path}/{state_dir}") as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                is_recent = not changed_since or entry.stat().st_mtime >= changed_since
                if is_recent and (files := control.find(grid_id_of(entry.name), (state_dir,))):
                    yield files


def ids_beginning(control: ControlDir, prefix: str) -> Iterator[str]:
    for state_dir in STATE_DIRS:
        with suppress(FileNotFoundError):
            for name in os.listdir(f"{control.path}/{state_dir}"):
                if name.endswith(".status") and grid_id_of(name).startswith(prefix):
                    yield grid_id_of(name)


def state_in(files: JobFiles) -> str:
    return read_state(files).decode(errors="replace")


def read(files: JobFiles, kind: str) -> str:
    """The job's owner may have put anything in the file's place."""
    try:
        return read_excerpt(files.path(kind))
    except OSError:
        return ""


def written_at(files: JobFiles, kind: str) -> float | None:
    try:
        return os.lstat(files.path(kind)).st_mtime
    except OSError:
        return None


def parse_line(text: str) -> ResultLine:
    """As A-REX reads lrms_done."""
    if found := _RESULT_LINE.match(text):
        return ResultLine(int(found[1]), found[2].strip())
    return ResultLine(-1, text.strip()) if text.strip() else ResultLine(0)


def line_taken(files: JobFiles) -> ResultLine:
    """The result that A-REX acted on, for a job that is past the batch system."""
    failure = read(files, "failed")
    if errors := _LRMS_ERROR.findall(failure):
        code, message = errors[-1]
        return ResultLine(int(code), message.strip())
    local = read(files, "local")
    stage = re.search(r"^failedstate=(\w+)", local, re.MULTILINE)
    # What fails while the output is being uploaded has succeeded in the batch system.
    if failure and not (stage and stage[1] == "FINISHING"):
        return ResultLine(None, failure.strip().partition("\n")[0])
    success = re.search(r"^argscode=(-?\d{1,10})$", local, re.MULTILINE)
    return ResultLine(int(success[1]) if success else 0)


def is_lrms_error(failure: str) -> bool:
    """Whether a line of A-REX's only repeats a result."""
    return bool(_LRMS_ERROR.match(failure))


def was_cancelled(line: ResultLine) -> bool:
    return line == ResultLine(None, _CANCELLED)


def our_remarks(files: JobFiles, lrms: str, batch_id: str) -> list[str]:
    """What we wrote last in the errors file about this run of the job, ending with its result."""
    prefix = f"scan-{lrms}-job: "
    text, found, _ = read(files, "errors").rpartition(
        f"\n{prefix}----- end result of job {batch_id} "
    )
    remarks: list[str] = []
    for line in reversed(text.split("\n") if found else []):
        if not line.startswith(prefix) or line.startswith(f"{prefix}-----"):
            break
        remarks.insert(0, line.removeprefix(prefix))
    return remarks if remarks and remarks[-1].startswith("Result: ") else []


def accounted(diag: str) -> dict[str, float | None]:
    """The usage that A-REX's accounting takes from a diag: the last value of a key, even a 0."""
    values = {
        key.lower(): value
        for key, value in re.findall(r"^(\w+)=(\d{1,15})(?!\d)", diag, re.MULTILINE | re.ASCII)
    }

    def figure(*keys: str) -> int | None:
        known = [int(values[key]) for key in keys if key in values]
        return next(filter(None, known), 0) if known else None

    user_s, system_s = figure("usertime"), figure("kerneltime")
    resident_kb = figure("maxresidentmemory", "averageresidentmemory")
    return {
        "wall_s": figure("walltime"),
        "cpu_s": None if user_s is None and system_s is None else (user_s or 0) + (system_s or 0),
        "resident_kb": resident_kb,
        "virtual_kb": figure("maxtotalmemory", "averagetotalmemory") or resident_kb,
        "cores": figure("processors"),
        "started_at": parse_time(values.get("lrmsstarttime", "")),
        "ended_at": parse_time(values.get("lrmsendtime", "")),
    }
