"""Asks for a pass when a log shows that a job has ended. Only qstat can say that it is over."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Collection, Sequence

from backends.pbs.follower import Follower
from backends.pbs.logs import DAY_S, Log, day_of

# PBS logs a job's end before it has delivered the output and drops the job, and logs nothing then.
# So one line asks for several passes.
_PASSES_FOR_EACH_LINE = 5
_RECENT_BYTES = 64 << 10


class Events:
    """note_listing() is called from one thread, and the rest from another."""

    def __init__(self, logs: Sequence[Log]) -> None:
        self._logs = logs
        self._followers: dict[Log, Follower] = {}
        self._lock = threading.Lock()
        self._of_others: Collection[str] = ()
        self._passes_left: dict[str, int] = {}  # by number
        self._wants_another = False

    def paths(self) -> list[str]:
        return [follower.path for follower in list(self._followers.values())]

    def note_listing(self, live: Collection[str], tracked: Collection[str]) -> None:
        with self._lock:
            self._of_others = {number for number in live if number not in tracked}
            self._passes_left = {
                number: left - 1
                for number, left in self._passes_left.items()
                if left > 1 and number in live and number in tracked
            }
            self._wants_another = bool(self._passes_left)

    def wants_a_pass(self) -> bool:
        ended = [
            number.decode()
            for log in self._logs
            for number in log.form.ending_line.findall(b"\n" + self._new_lines(log))
        ]
        with self._lock:
            ours = [number for number in ended if number not in self._of_others]
            self._passes_left.update(dict.fromkeys(ours, _PASSES_FOR_EACH_LINE))
            wanted, self._wants_another = bool(ours) or self._wants_another, False
        return wanted

    def _new_lines(self, log: Log) -> bytes:
        follower = self._followers.get(log)
        lines = follower.new_lines() if follower else b""
        path = self._newest_file(log)
        if path and (follower is None or follower.path != path):
            # The first file's end is read as news: it may have grown since the first pass.
            known_size = 0 if follower else max(os.path.getsize(path) - _RECENT_BYTES, 0)
            self._followers[log] = Follower(path, known_size)
            lines += self._followers[log].new_lines()
        return lines

    def _newest_file(self, log: Log) -> str:
        """Years of files are not listed twice a second: a new one is known by its date."""
        days = (day_of(time.time() + ahead * DAY_S) for ahead in (1, 0, -1))
        paths = (f"{log.directory}/{day}" for day in days)
        return next((path for path in paths if os.access(path, os.R_OK)), "")
