"""Jobs that A-REX failed outside the batch system, for which no scanner writes a result."""

from __future__ import annotations

import os
import re
from enum import Enum
from typing import NamedTuple

from backends.text import one_line
from scanner.arc import past_jobs
from scanner.arc.control import JobFiles, grid_id_of
from scanner.arc.files import excerpt, open_regular

_LOCAL_LINE = re.compile(r"^(failedstate|failedcause|localid|lrms)=(.+)", re.MULTILINE)
_NOT_SUBMITTED = "\njob *NOT* submitted successfully!\n"
# What ARC's submit scripts and the clients say around a refusal.
_FRAMING = re.compile(
    r"got error code from|Output is:|Error output is:|Submitting job\(s\)|\d{4}-\d\d-\d\dT"
)


class Stage(Enum):
    """Where it failed. The values are causes in the store."""

    INPUT = "input_staging"
    SUBMISSION = "submission_refused"
    OUTPUT = "output_staging"


_STAGE_OF_STATE = {
    "ACCEPTED": Stage.SUBMISSION,
    "PREPARING": Stage.INPUT,
    "SUBMIT": Stage.SUBMISSION,
    "FINISHING": Stage.OUTPUT,
}


class OutsideFailure(NamedTuple):
    grid_id: str
    stage: Stage
    failed_at: float
    words: str  # of the batch system or the storage, or else A-REX's
    uid: int
    local: bytes
    local_id: str  # empty if it never reached the batch system


def read_outside_failure(files: JobFiles, lrms: str) -> OutsideFailure | None:
    """None for a success, a failure in the batch system, and a job that its owner cancelled."""
    failed_at = past_jobs.written_at(files, "failed")
    if failed_at is None:
        return None
    try:
        with open_regular(files.path("local")) as (descriptor, status):
            local = excerpt(descriptor, status.st_size)
    except OSError:
        return None
    values = dict(_LOCAL_LINE.findall(local))
    local_id = values.get("localid", "")
    # A-REX notes no state for some of its own refusals, such as a plug-in's.
    stage = _STAGE_OF_STATE.get(values.get("failedstate", "" if local_id else "ACCEPTED"))
    is_ours = values.get("lrms", lrms).lower() == lrms.lower()
    if stage is None or not is_ours or values.get("failedcause") == "client":
        return None
    words = refusal_in(past_jobs.read(files, "errors")) if stage is Stage.SUBMISSION else ""
    return OutsideFailure(
        grid_id=grid_id_of(os.path.basename(files.status)),
        stage=stage,
        failed_at=failed_at,
        words=one_line(words or "; ".join(past_jobs.read(files, "failed").strip().splitlines())),
        uid=status.st_uid,
        local=local.encode(),
        local_id=local_id if stage is Stage.OUTPUT else "",
    )


def refusal_in(errors: str) -> str:
    """What the batch system's client said at the last submission, from the job's errors file."""
    before, found, after = errors.rpartition("\n----- starting submit_")[2].rpartition(
        _NOT_SUBMITTED
    )
    said = after.partition("----- exiting submit_")[0]
    if found and not said:
        # Grid Engine's script puts the words first.
        _, found, said = before.rpartition("\nWARNING: ")
    lines = filter(None, map(str.strip, said.split("\n") if found else []))
    return " ".join(line for line in lines if not _FRAMING.match(line))
