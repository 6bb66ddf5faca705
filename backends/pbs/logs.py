"""Searches a directory of daily logs, from the newest line back.

It is often on NFS, so this is for a child under a deadline.
"""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from backends.backwards import blocks_from_end
from backends.base import QUERY_DEADLINE_S
from backends.pbs.log_lines import Form, LoggedJob, replay_lines

# How much more is read after a job's exit status, for who deleted it and whose it is. The rest
# of its lines can be days older, and the cost must not follow the age of the jobs.
_CONTEXT_BYTES = 8 << 20
# The server names its files by its own zone.
DAY_S = 86400


class Log(NamedTuple):
    directory: str
    form: Form

    def days(self) -> list[str]:
        """The files' names, the newest first. There are none if we may not read them."""
        try:
            names = os.listdir(self.directory)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []
        daily = (name for name in names if re.fullmatch(r"[0-9]{8}(\.gz)?", name))
        readable = (name for name in daily if os.access(f"{self.directory}/{name}", os.R_OK))
        # While a file is being compressed, the plain one is whole.
        return sorted({name[:8]: name for name in sorted(readable, reverse=True)}.values())[::-1]

    def search(self, accepted_at: Mapping[str, float]) -> dict[str, LoggedJob]:
        """By number, for each job that was accepted before the log was last written."""
        days = self.days()
        first_days = {number: day_of(at - DAY_S) for number, at in accepted_at.items()}
        lines: dict[str, list[str]] = {
            number: [] for number, first in first_days.items() if days and days[0] >= first
        }
        # For each job that is still sought, how much may have been read when it is given up.
        sought = {number.encode(): math.inf for number in lines}
        read_bytes = 0
        # One job that claims to be years old must not cost the others their answers.
        stop_at = time.monotonic() + QUERY_DEADLINE_S / 3
        for day in days:
            sought = {key: end for key, end in sought.items() if day >= first_days[key.decode()]}
            if not sought or time.monotonic() > stop_at:
                break
            for block in _blocks(f"{self.directory}/{day}"):
                read_bytes += len(block)
                for number, line in self._lines(b"\n" + block, sought):
                    if number in sought:
                        lines[number.decode()].append(line[1:].decode(errors="replace"))
                        if self.form.first_line.match(line):
                            del sought[number]  # what is older is another job's
                        elif self.form.status_line.match(line):
                            sought[number] = min(sought[number], read_bytes + _CONTEXT_BYTES)
                sought = {number: end for number, end in sought.items() if read_bytes < end}
                if not sought or time.monotonic() > stop_at:
                    break
        return {number: replay_lines(self.form, found[::-1]) for number, found in lines.items()}

    def _lines(self, block: bytes, sought: Mapping[bytes, float]) -> Iterator[tuple[bytes, bytes]]:
        """(number, line) for the jobs sought, the newest first. A line starts with its newline."""
        hits = [hit for hit in self.form.job_line.finditer(block) if hit[1] in sought]
        for hit in reversed(hits):
            yield hit[1], block[hit.start() : block.index(b"\n", hit.end())]


def _blocks(path: str) -> Iterator[bytes]:
    with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
        if not path.endswith(".gz"):
            yield from blocks_from_end(file.fileno())
            return
        import gzip
        import shutil
        import tempfile
        import zlib

        with tempfile.TemporaryFile() as plain:
            # One that is damaged gives what it has.
            with suppress(EOFError, gzip.BadGzipFile, zlib.error):
                shutil.copyfileobj(gzip.GzipFile(fileobj=file), plain)
            plain.flush()
            yield from blocks_from_end(plain.fileno())


def day_of(instant: float) -> str:
    return time.strftime("%Y%m%d", time.localtime(max(instant, 0)))
