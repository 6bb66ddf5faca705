"""Tells A-REX that a job has a result, which it would otherwise find minutes later."""

from __future__ import annotations

import os
import stat


def kick(control_dir: str, *grid_ids: str) -> str:
    """Returns why A-REX did not get it, or nothing. Without ids it only shows that it listens."""
    try:
        fifo = os.open(f"{control_dir}/gm.fifo", os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            if not stat.S_ISFIFO(os.fstat(fifo).st_mode):
                return "gm.fifo is not a FIFO"
            for grid_id in filter(None, grid_ids):
                os.write(fifo, os.fsencode(grid_id) + b"\0")
        finally:
            os.close(fifo)
    except OSError as error:
        return f"gm.fifo: {error.strerror}"
    return ""
