"""Whether a resident scanner runs, whether A-REX does, and whether the records answer."""

from __future__ import annotations

import fcntl
import os
import struct
import time

from backends.base import BackendUnavailable, ConfigError
from backends.text import whole_number
from scanner.arc.control import ControlDir
from scanner.arc.files import open_regular
from scanner.arc.kick import kick
from scanner.passes.locks import lock_path
from scanner.site import Site

_FLOCK = struct.Struct("hhqqi4x")
_USUAL_WAKEUP_S = 180
_AREX_TURN_S = 60


def is_resident(control: ControlDir) -> bool | None:
    """None if we may not look. Never call it in a scanner: closing the file drops its locks."""
    try:
        return resident_pid(control) is not None
    except OSError:
        return None


def resident_pid(control: ControlDir) -> int | None:
    """It is 0 or less for a scanner on another host, or in another container."""
    try:
        with open_regular(lock_path(control)) as (descriptor, _):
            question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 1, 0)
            kind, *_range, pid = _FLOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_GETLK, question))
    except FileNotFoundError:
        return None
    return None if kind == fcntl.F_UNLCK else int(pid)


def why_arex_is_not_listening(control: ControlDir) -> str | None:
    """Nothing if it listens, and None if we may not try. One that hangs still listens."""
    fifo = f"{control.path}/gm.fifo"
    if os.path.exists(fifo) and not os.access(fifo, os.W_OK):
        return None
    return kick(control.path, "")


def heartbeat_age_s(control: ControlDir) -> float | None:
    try:
        return max(time.time() - os.stat(f"{control.path}/gm-heartbeat").st_mtime, 0)
    except OSError:
        return None


def arex_patience_s(site: Site) -> float:
    """The longest that a healthy A-REX leaves its heartbeat, or a result, untouched.

    It does both at least once in every `wakeupperiod`, however idle it is.
    """
    period_s = whole_number(site.arc.arex.get("wakeupperiod", ""), 9)
    return 2 * (_USUAL_WAKEUP_S if period_s is None else period_s) + _AREX_TURN_S


def why_records_are_away(site: Site) -> str:
    """Nothing if they answer, or if the site keeps none."""
    try:
        site.backend.check_accounting()
    except (BackendUnavailable, ConfigError) as error:
        return str(error)
    return ""
