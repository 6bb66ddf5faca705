"""What a scanner remembers of a job until its result: a hold, a wait, an ending, an obstacle.

Instants are on time.monotonic(), so that setting the clock ends no wait.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from enum import Enum
from functools import cache
from typing import Any, NamedTuple, get_args, get_origin

from backends.base import Cause, Ending, Job, Limit, Limits, Usage, WrapperDecides
from scanner.arc.control import ControlDir
from scanner.arc.files import put_whole

FORMAT_VERSION = 2
# After a reboot only the time up to the last save is known, so an unchanged ledger is saved too.
_SAVE_AGAIN_S = 300
# Of the time from the last save before a reboot, this much counts. The clock may have been set.
_MOST_ACROSS_A_REBOOT_S = 60
# A longer record is left out of a kept ending: thousands of jobs can wait at once.
_MOST_RECORD_CHARACTERS = 2000


class Trouble(Enum):
    LATE_RECORD = "late_record"  # the batch system's log of the job shows no end yet
    LATE_DIAG = "late_diag"
    FAULT = "fault"
    SESSION_ROOT_AWAY = "session_root_away"


class Obstacle(NamedTuple):
    """Why an ended job could not be finished. It may pass."""

    trouble: Trouble
    reason: str
    place: str = ""
    hung: bool = False

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}" if self.place else self.reason

    @property
    def is_fault(self) -> bool:
        return self.trouble in (Trouble.FAULT, Trouble.SESSION_ROOT_AWAY)


class Memo(NamedTuple):
    held_since: float | None = None
    hold_reason: str = ""
    removed: bool = False  # by us, for being held too long
    gone_since: float | None = None
    waited_s: float = 0  # for its record, until waiting_since
    waiting_since: float | None = None  # None in an outage, whose time does not count
    ending: Ending | None = None  # the best that the batch system has shown
    blocked_since: float | None = None
    obstacle: Obstacle | None = None
    cancel_tried_at: float | None = None  # by us, after A-REX's was lost

    def waited_until(self, now: float) -> float:
        return self.waited_s + (0 if self.waiting_since is None else now - self.waiting_since)

    def paused(self) -> Memo:
        """Nobody knows when the outage began, so the time since the last answer is not counted."""
        return self._replace(waiting_since=None)


class Key(NamedTuple):
    grid_id: str
    batch_id: str


class Ledger(NamedTuple):
    memos: dict[Key, Memo]
    needs_saving: bool = False  # even if nothing changes
    problem: str = ""  # why it cannot be read for now; it must not be replaced then


_INSTANTS = ("held_since", "gone_since", "waiting_since", "blocked_since", "cancel_tried_at")
_NUMBER, _NAMES = float, tuple[str, ...]
# The stored fields, with their types. A field that has its default is left out.
_FIELDS: dict[type, dict[str, Any]] = {
    Memo: dict.fromkeys([*_INSTANTS, "waited_s"], _NUMBER)
    | {"hold_reason": str, "removed": bool, "ending": Ending, "obstacle": Obstacle},
    Obstacle: {"trouble": Trouble, "reason": str, "place": str, "hung": bool},
    Ending: dict.fromkeys(["words", "hold_reason", "record"], str)
    | {"cause": Cause, "exit_code": int, "signal": int, "limit": Limit}
    | {"limits": Limits, "usage": Usage, "wrapper_decides": WrapperDecides},
    Limits: dict.fromkeys(["wall_s", "cpu_s", "resident_kb", "virtual_kb"], _NUMBER),
    Usage: dict.fromkeys(["wall_s", "user_cpu_s", "system_cpu_s", "resident_kb"], _NUMBER)
    | dict.fromkeys(["virtual_kb", "started_at", "ended_at"], _NUMBER)
    | {"cores": int, "hosts": _NAMES},
}
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def key_of(job: Job) -> Key:
    return Key(job.grid_id, job.batch_id)


def to_keep(ending: Ending | None) -> Ending | None:
    is_long = ending and len(ending.record) > _MOST_RECORD_CHARACTERS
    return ending._replace(record="") if ending and is_long else ending


def ledger_path(control: ControlDir) -> str:
    return f"{control.path}/arcscan-{control.lrms}.json"


def load_ledger(control: ControlDir) -> Ledger:
    """What is damaged is left out, and its waits start again."""
    try:
        with open(ledger_path(control), "rb") as file:
            import json

            stored = json.load(file)
        return _read_format_1(stored) if stored["version"] == 1 else _read(stored)
    except (FileNotFoundError, PermissionError):
        return Ledger({})
    except OSError as error:
        return Ledger({}, problem=f"cannot read {ledger_path(control)}: {error.strerror}")
    except _DAMAGE:
        return Ledger({}, needs_saving=True)


def save_ledger(control: ControlDir, memos: dict[Key, Memo]) -> None:
    if not memos:
        with suppress(FileNotFoundError):
            os.unlink(ledger_path(control))
        return
    import json

    jobs = {f"{key.grid_id} {key.batch_id}": _encoded(memo) for key, memo in memos.items()}
    clock = {"boot": _boot_id(), "saved_at": time.monotonic(), "saved_at_utc": time.time()}
    put_whole(ledger_path(control), json.dumps({"version": FORMAT_VERSION, **clock, "jobs": jobs}))


def _read(stored: Any) -> Ledger:
    if stored["version"] != FORMAT_VERSION:
        return Ledger({})
    age_s, shift_s = time.monotonic() - stored["saved_at"], 0.0
    if stored["boot"] != _boot_id() or age_s < 0:
        passed_s = min(max(time.time() - stored["saved_at_utc"], 0), _MOST_ACROSS_A_REBOOT_S)
        shift_s = age_s - passed_s
    return Ledger(_memos(stored["jobs"], shift_s), bool(shift_s) or age_s > _SAVE_AGAIN_S)


def _read_format_1(stored: Any) -> Ledger:
    """Its entries are lists, and its instants are seconds since the epoch."""
    jobs: dict[str, dict[str, Any]] = {}
    for section, names in (
        ("waits", ["waited_s", "waiting_since"]),
        ("holds", ["held_since", "hold_reason", "removed"]),
    ):
        for key, values in stored[section].items():
            with suppress(TypeError):
                given = [each for each in zip(names, values) if None not in each]
                jobs.setdefault(key, {}).update(given)
    return Ledger(_memos(jobs, time.monotonic() - time.time()), needs_saving=True)


def _memos(jobs: dict[str, Any], shift_s: float) -> dict[Key, Memo]:
    memos = {}
    for name, fields in jobs.items():
        with suppress(*_DAMAGE):
            shifted = {key: fields[key] + shift_s for key in _INSTANTS if key in fields}
            grid_id, _, batch_id = name.rpartition(" ")
            memos[Key(grid_id, batch_id)] = _decoded({**fields, **shifted}, Memo)
    return memos


def _encoded(value: Any) -> Any:
    if type(value) not in _FIELDS:
        return value.value if isinstance(value, Enum) else value
    defaults = value._field_defaults
    return {
        name: _encoded(field)
        for name, field in value._asdict().items()
        if name not in defaults or field != defaults[name]
    }


def _decoded(value: Any, kind: Any) -> Any:
    if kind in _FIELDS:
        return kind(**{name: _decoded(each, _FIELDS[kind][name]) for name, each in value.items()})
    if get_origin(kind) is tuple and isinstance(value, list):
        return tuple(_decoded(each, *get_args(kind)[:1]) for each in value)
    if issubclass(kind, Enum):
        return kind(value)
    if kind in (int, float) and isinstance(value, (int, float)) and abs(value) < 1e18:
        return kind(value)
    if kind in (str, bool) and isinstance(value, kind):
        return value
    raise TypeError(value)


@cache
def _boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
