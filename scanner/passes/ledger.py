"""What a scanner remembers across restarts: which jobs wait for a record, and which are held."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple

from backends.base import Job
from scanner.arc.control import ControlDir
from scanner.arc.files import put_whole

FORMAT_VERSION = 1


class Wait(NamedTuple):
    waited_s: float = 0
    asked_at: float | None = None  # None after an outage, whose time does not count


class Hold(NamedTuple):
    since: float
    reason: str
    removed: bool = False  # by us, for being held too long


class Ledger(NamedTuple):
    """Each pass writes a new one with the jobs that it saw, so nothing stale stays in it."""

    waits: dict[str, Wait]
    holds: dict[str, Hold]


def key_of(job: Job) -> str:
    return f"{job.grid_id} {job.batch_id}"


def ledger_path(control: ControlDir) -> str:
    return f"{control.path}/arcscan-{control.lrms}.json"


def load_ledger(control: ControlDir) -> Ledger:
    """Without a readable one, waits start again and holds are looked for in the errors files."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        with open(ledger_path(control), "rb") as file:
            import json

            stored = json.load(file)
        if stored["version"] == FORMAT_VERSION:
            return Ledger(
                {key: Wait(*fields) for key, fields in stored["waits"].items()},
                {key: Hold(*fields) for key, fields in stored["holds"].items()},
            )
    return Ledger({}, {})


def save_ledger(control: ControlDir, ledger: Ledger) -> None:
    if not any(ledger):
        with suppress(FileNotFoundError):
            os.unlink(ledger_path(control))
        return
    import json

    put_whole(ledger_path(control), json.dumps({"version": FORMAT_VERSION, **ledger._asdict()}))
