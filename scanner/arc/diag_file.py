"""Reads and completes an open diag, so that a crash at any byte loses nothing.

The owner cannot rename beside the diag, so it is changed in place, in two ways that can both be
repeated: our block is appended, and the `=` of each line that would compete with it is
overwritten. Nothing that anybody else wrote is moved or removed.
"""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from scanner.arc.diag import BEGIN, END, OUR_KEY, OUR_KEYS, SET_ASIDE
from scanner.arc.files import write_all
from scanner.arc.times import parse_time

# Of a longer diag, the head and the tail are read. Our longest block is shorter.
MOST_BYTES = 8 << 20
# A-REX counts every line with one of these keys. Of any other key it takes the last.
_COUNTED = {b"nodename", b"lrmsstarttime", b"lrmsendtime"}


def _lines_with(key: str) -> str:
    return rf"(?:{key}[={SET_ASIDE}]{OUR_KEYS[key]}\n){'*' if key == 'nodename' else '?'}"


# A job can write our markers, so a block is known by its whole form, which the wrapper's lines
# do not have: their spelling differs, and their exitcode follows no LRMSExitcode.
_UP_TO_CODES = rf"^{BEGIN}\n(?:(?!{OUR_KEY}|{BEGIN}|{END}).*\n)*" + "".join(
    _lines_with(key) for key in OUR_KEYS if key not in ("LRMSExitcode", "exitcode")
)
_CODES = rf"(?=LRMSExitcode){_lines_with('LRMSExitcode')}{_lines_with('exitcode')}"
_WHOLE_BLOCK = re.compile(rf"{_UP_TO_CODES}{_CODES}{END}\n".encode(), re.MULTILINE)
_WHOLE_OR_TORN_BLOCK = re.compile(
    rf"{_UP_TO_CODES}(?:{_CODES}(?:{END}\n|.*)|(?!exitcode).*)".encode(), re.MULTILINE
)
_KEYED_LINE = re.compile(f"^{OUR_KEY}".encode(), re.MULTILINE)


class Diag(NamedTuple):
    text: str  # without any block of ours
    written_at: float  # when the wrapper last wrote to it


class _Piece(NamedTuple):
    offset: int
    data: bytes  # starts a line


class _Layout(NamedTuple):
    pieces: list[_Piece]  # of all that precedes last_try
    last_try: _Piece  # our block or the start of it, if the file ends with that
    line_is_open: bool  # no newline precedes last_try


def read(descriptor: int, status: os.stat_result) -> Diag:
    layout = _read_layout(descriptor, status.st_size)
    text = b"\n".join(_WHOLE_BLOCK.sub(b"", piece.data) for piece in layout.pieces)
    # An earlier try has changed the file's time, but has noted the job's end.
    noted = re.search(rb"\nLRMSEndTime=(\d{14})Z", layout.last_try.data)
    written_at = parse_time(noted[1]) if noted else None
    return Diag(text.decode(errors="replace"), written_at or status.st_mtime)


def complete(descriptor: int, status: os.stat_result, lines: list[str]) -> None:
    """Make the block the file's last word, and sync. The file is open for reading and writing."""
    block = "\n".join([*lines, ""]).encode(errors="replace")
    layout = _read_layout(descriptor, status.st_size)
    outranked = {key.lower() for key in _KEYED_LINE.findall(block)} - _COUNTED
    try:
        _append(descriptor, layout, block)
        for piece in layout.pieces:
            _set_aside(descriptor, piece, outranked)
        os.fdatasync(descriptor)
    except OSError:
        # The next try takes the node's time zone from it.
        with suppress(OSError):
            os.utime(descriptor, ns=(status.st_atime_ns, status.st_mtime_ns))
        raise


def _read_layout(descriptor: int, size: int) -> _Layout:
    offset = max(size - MOST_BYTES, 0)
    data = _read_range(descriptor, offset, size)
    start = _start_of_last_try(data)
    end, last_try = offset + start, _Piece(offset + start, data[start:])
    line_is_open = start > 0 and not data.endswith(b"\n", 0, start)
    if end <= MOST_BYTES:
        whole = _read_range(descriptor, 0, offset) + data[:start]
        return _Layout([_Piece(0, whole)], last_try, line_is_open)
    head = _read_range(descriptor, 0, MOST_BYTES // 2).rpartition(b"\n")[0]
    tail = _read_range(descriptor, end - MOST_BYTES // 2, end).partition(b"\n")[2]
    return _Layout([_Piece(0, head), _Piece(end - len(tail), tail)], last_try, line_is_open)


def _read_range(descriptor: int, start: int, end: int) -> bytes:
    return os.pread(descriptor, end - start, start) if end > start else b""


def _start_of_last_try(data: bytes) -> int:
    marker = f"{BEGIN}\n".encode()
    start = (b"\n" + data).rfind(b"\n" + marker)
    if start >= 0 and _WHOLE_OR_TORN_BLOCK.fullmatch(data, start):
        return start
    last_line = data.rfind(b"\n") + 1
    return last_line if marker.startswith(data[last_line:]) else len(data)


def _append(descriptor: int, layout: _Layout, block: bytes) -> None:
    earlier = layout.last_try
    if block.startswith(earlier.data):
        block = block[len(earlier.data) :]
    else:
        os.ftruncate(descriptor, earlier.offset)
    # The wrapper may be appending too.
    _set_appending(descriptor, True)
    write_all(descriptor, b"\n" * layout.line_is_open + block)


def _set_aside(descriptor: int, piece: _Piece, outranked: Collection[bytes]) -> None:
    """One write, in which only single bytes differ, so that any part of it can stand alone."""
    signs = [
        line.end() - 1
        for line in _KEYED_LINE.finditer(piece.data)
        if line[0].endswith(b"=") and line[1].lower() not in outranked
    ]
    if signs:
        changed = bytearray(piece.data)
        for sign in signs:
            changed[sign] = ord(SET_ASIDE)
        _set_appending(descriptor, False)
        os.lseek(descriptor, piece.offset + signs[0], os.SEEK_SET)
        write_all(descriptor, bytes(changed[signs[0] : signs[-1] + 1]))


def _set_appending(descriptor: int, appending: bool) -> None:
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND if appending else 0)
