"""Local accounts, whose directory service may be slow or away."""

from __future__ import annotations

import pwd
import time

_KEEP_S = 300
_uids: dict[str, tuple[int, float]] = {}


def uid_of(name: str) -> int | None:
    """An account that was found is not looked up again for a while."""
    uid, found_at = _uids.get(name, (None, 0.0))
    if uid is None or time.monotonic() > found_at + _KEEP_S:
        try:
            uid = pwd.getpwnam(name).pw_uid
        except (KeyError, ValueError):
            return uid
        _uids[name] = uid, time.monotonic()
    return uid
