"""Reads the accounting file and its rotations, from the newest record back.

They are often on NFS, so all of this is for a child under a deadline.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from backends.backwards import blocks_from_end
from backends.sge.records import Record, instant, parse_line
from backends.sge.search import Search

_BLOCK_SIZE = 1 << 18


class _Form(NamedTuple):
    """Patterns that take one field from every line of a block, without parsing the lines."""

    number: bytes
    end_time: bytes


class _Hit(NamedTuple):
    record: Record
    next_ended_at: float | None  # dates a record that has no times of its own


_COLONS = _Form(rb"\n" + rb"[^:\n]*:" * 5 + rb"(\d+):", rb"\n(?:[^:\n]*:){10}([1-9]\d{8,16}):")
_JSON = _Form(rb'"job_number": ?(\d+)', rb'"end_time": ?([1-9]\d{8,16})')


def read(paths: Sequence[str], search: Search) -> str | None:
    """Search the files that qmaster may be writing, which share a directory, then their rotations.

    Returns the first file that there is, "" if there is none, or None if we may not read them.
    """
    first = ""
    for path in paths:
        try:
            _read_file(path, search)
            first = first or path
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (PermissionError, IsADirectoryError):
            return None
    if first and search.is_over:
        return first
    try:
        rotations = _rotations(paths)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return first or None
    for path in rotations:
        first = first or path
        with suppress(FileNotFoundError, PermissionError):
            _read_file(path, search)
    return first


def sizes(paths: Sequence[str]) -> dict[int, int]:
    """By inode, of those that can be read. An open makes NFS ask the server; stat does not."""
    found = {}
    for path in paths:
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            found[status.st_ino] = status.st_size
    return found


def _rotations(paths: Sequence[str]) -> list[str]:
    """The newest first. Sites name them in many ways, and compression keeps a file's time."""
    prefixes = tuple(os.path.basename(path) + mark for path in paths for mark in ".-_")
    dated = []
    with os.scandir(os.path.dirname(paths[0])) as entries:
        for entry in entries:
            if entry.name.startswith(prefixes) and entry.path not in paths and entry.is_file():
                with suppress(FileNotFoundError):
                    dated.append((-entry.stat().st_mtime, len(entry.name), entry.path))
    return [path for *_, path in sorted(dated)]


def _read_file(path: str, search: Search) -> None:
    with open(path, "rb", buffering=0) as file:
        written_by = os.fstat(file.fileno()).st_mtime
        if search.is_over or written_by < search.since:
            return
        if path.endswith(".gz"):
            # It can only be read from its start.
            hits = [hit for block in _unzipped(path, search) for hit in _hits(block, search)]
            _offer(hits, search, written_by)
            return
        since = search.since
        for whole_lines in blocks_from_end(file.fileno(), size=_BLOCK_SIZE):
            block = b"\n" + whole_lines
            if hits := list(_hits(block, search)):
                _offer(hits, search, written_by)
                since = search.since
            if search.is_over or _is_older(block, since):
                return


def _unzipped(path: str, search: Search) -> Iterator[bytes]:
    import gzip
    import zlib

    # One that is damaged, or still being written, gives what it has.
    with suppress(EOFError, gzip.BadGzipFile, zlib.error), gzip.open(path) as file:
        while not search.is_over and (block := file.read(_BLOCK_SIZE)):
            yield b"\n" + block + file.readline()


def _hits(block: bytes, search: Search) -> Iterator[_Hit]:
    """The records with a wanted number, in order."""
    form = _form_of(block)
    numbers = b" ".join(re.findall(form.number, block)).decode().split()
    if search.wanted.keys().isdisjoint(numbers):
        return
    end_time = re.compile(form.end_time)
    for match in re.finditer(form.number, block):
        if match[1].decode() in search.wanted:
            start, end = block.rfind(b"\n", 0, match.end()) + 1, block.find(b"\n", match.end())
            if end > 0 and (record := parse_line(block[start:end].decode(errors="replace"))):
                following = None if record.submitted_at else end_time.search(block, end)
                yield _Hit(record, instant(float(following[1])) if following else None)


def _offer(hits: Sequence[_Hit], search: Search, file_time: float) -> None:
    for hit in reversed(hits):
        search.offer(hit.record, hit.next_ended_at or file_time)


def _is_older(block: bytes, since: float) -> bool:
    """One old record proves nothing: a node that comes back reports jobs that ended long ago."""
    has_times = False
    for match in re.finditer(_form_of(block).end_time, block):
        if (instant(float(match[1])) or 0) >= since:
            return False
        has_times = True
    return has_times


def _form_of(block: bytes) -> _Form:
    return _JSON if b'\n{"' in block[:4096] else _COLONS
