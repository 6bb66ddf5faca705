"""A line on the terminal that shows how far long work has come."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_S, _SPACING_S = 0.5, 0.1


@contextmanager
def progress(title: str) -> Iterator[Callable[[float], None]]:
    """Call what it yields with the share that is done. Short work and a pipe are shown nothing."""
    show_at, shown = time.monotonic() + _QUIET_S, ""

    def update(share: float) -> None:
        nonlocal show_at, shown
        if time.monotonic() >= show_at:
            show_at = time.monotonic() + _SPACING_S
            if sys.stderr.isatty():
                shown = f"{title}: {min(max(share, 0), 1):4.0%}"
                print(f"\r{shown}", end="", file=sys.stderr, flush=True)

    try:
        yield update
    finally:
        if shown:
            print(f"\r{' ' * len(shown)}\r", end="", file=sys.stderr, flush=True)
