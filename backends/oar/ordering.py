from __future__ import annotations

import re


def natural(name: str) -> str:
    """A sort key that puts node2 before node10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(12), name)
