"""Whether a resident scanner runs, and whether A-REX does."""

from __future__ import annotations

import fcntl
import os
import struct

from scanner.arc.control import ControlDir
from scanner.arc.files import open_regular
from scanner.arc.kick import kick
from scanner.passes.locks import Locks

_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid


def is_resident(control: ControlDir) -> bool | None:
    """None if we may not look. Never call it in a scanner: closing the file drops its locks."""
    try:
        with open_regular(Locks(control).path) as (descriptor, _):
            question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 1, 0)
            answer = _FLOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_GETLK, question))
    except FileNotFoundError:
        return False
    except OSError:
        return None
    return bool(answer[0] != fcntl.F_UNLCK)


def why_arex_is_deaf(control: ControlDir) -> str | None:
    """Nothing if it listens, and None if we may not try."""
    fifo = f"{control.path}/gm.fifo"
    if os.path.exists(fifo) and not os.access(fifo, os.W_OK):
        return None
    return kick(control.path, "")
