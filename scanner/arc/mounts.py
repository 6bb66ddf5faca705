"""Which mount serves a path. It asks no filesystem, so it answers while one hangs."""

from __future__ import annotations

import os
import re
from contextlib import suppress


class Mounts:
    """The mounts as they are now. The kernel reuses no id while anything waits on its mount."""

    def __init__(self) -> None:
        self._ids: dict[str, str] = {}
        with suppress(OSError), open("/proc/self/mountinfo", errors="surrogateescape") as table:
            for line in table:
                mount_id, _parent, _device, _root, point, *_ = line.split(" ")
                self._ids[re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), point)] = mount_id

    def id_at(self, path: str) -> str:
        """Links in the path are not followed."""
        while path not in self._ids and path != os.path.dirname(path):
            path = os.path.dirname(path)
        return self._ids.get(path, "")
