"""Streams the logs and the XML summary that a pilot leaves in its output as it exits."""

from __future__ import annotations

import binascii
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter

SUMMARY = "XML summary"  # a block's name; no log has a space in its own
PLAIN_SUMMARY = b"=== XML description of glidein activity ==="
ENCODED_SUMMARY = b"=== Encoded XML description of glidein activity ==="
_PLAIN_SUMMARY_END = b"=== End XML description of glidein activity ==="
_ENCODED_LOG = b"======== gzip | uuencode"
_PLAIN_LOG, _PLAIN_LOG_END = b"=" * 50, b"-" * 50
_ENCODED_END = b"===="

_MARKER = re.compile(rb"\n((?:===|begin-base64 |-{50})[^\n]{0,200})(?=\n)")
_NAME = re.compile(rb"[\w.+-]*")
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_NOT_TEXT = bytes([*range(32), *range(127, 256)])
_PIECE_BYTES = 1 << 18
_LONGEST_LINE = 1 << 12
_GZIP = 16 + zlib.MAX_WBITS


class Damaged(Exception):
    """Raised after all that could be recovered. The text follows the block's name."""


class Block:
    def __init__(self, name: str, end_marker: bytes) -> None:
        self.name = name
        self.end_marker = end_marker
        self.encoded = end_marker == _ENCODED_END
        self.closed = False  # known once `stored` has been read
        self.stored: Iterable[bytes] = ()

    def content(self) -> Iterator[bytes]:
        yield from _inflate(_decode(self.stored)) if self.encoded else self.stored
        if not self.closed:
            raise Damaged("is truncated")


def blocks(chunks: Iterable[bytes]) -> Iterator[Block]:
    """Each block in turn. It can be read only until the next one is taken."""
    for block, pieces in groupby(_stored_pieces(chunks), itemgetter(0)):
        block.stored = map(itemgetter(1), pieces)
        yield block


def _stored_pieces(chunks: Iterable[bytes]) -> Iterator[tuple[Block, bytes]]:
    block = None
    for text, marker_line in _cut_at_markers(chunks):
        marker = marker_line.translate(None, _NOT_TEXT).rstrip()
        opened, before = None, text
        if marker.startswith(_ENCODED_LOG):
            before, name = _take_name(text)
            opened = Block(name, _ENCODED_END)
        elif marker == ENCODED_SUMMARY:
            opened = Block(SUMMARY, _ENCODED_END)
        elif marker == PLAIN_SUMMARY:
            opened = Block(SUMMARY, _PLAIN_SUMMARY_END)
        elif marker == _PLAIN_LOG and not block:
            _, name = _take_name(text)
            opened = Block(name, _PLAIN_LOG_END) if "Log" in name else None

        if block:
            yield block, before
        if opened:
            block = opened
            yield block, b""
        elif block and marker.startswith(block.end_marker):
            block.closed, block = True, None
        elif block and marker and not block.encoded:
            yield block, marker_line + b"\n"


def _take_name(text: bytes) -> tuple[bytes, str]:
    """The text without its last line, and the word which ends that line."""
    line_start = text.rfind(b"\n", 0, -1) + 1
    backwards = text[line_start:].translate(None, _NOT_TEXT).rstrip()[:-100:-1]
    return text[:line_start], _NAME.findall(backwards)[0][::-1].decode()


def _cut_at_markers(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """(text, the marker line after it or b""), with the line before a marker in the same piece."""
    # The first byte is always one that has been dealt with, so that a marker can follow it.
    data = b"\n"
    for chunk in _with_plain_newlines(chunks):
        data += chunk
        position = 1
        for marker in _MARKER.finditer(data):
            yield data[position : marker.start(1)], marker[1]
            position = marker.end() + 1
        # The last whole line may be a name, and what follows it half a marker.
        held = data.rfind(b"\n", 0, data.rfind(b"\n")) + 1
        held = max(held, position, len(data) - _LONGEST_LINE)
        yield data[position:held], b""
        data = data[held - 1 :]
    last = _MARKER.search(data + b"\n")
    yield (data[1 : last.start(1)], last[1]) if last else (data[1:], b"")


def _with_plain_newlines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    carried = b""
    for chunk in chunks:
        data = carried + chunk
        carried = b"\r" if data.endswith(b"\r") else b""
        yield data.replace(b"\r\n", b"\n").removesuffix(b"\r") if b"\r" in data else data


def _decode(pieces: Iterable[bytes]) -> Iterator[bytes]:
    carried = b""
    for piece in pieces:
        digits = piece.translate(None, b"\n=")
        if digits.translate(None, _BASE64):
            if b"ERROR_FAILED_ENCODING" in piece:
                raise Damaged("is missing: the pilot found no base64 encoder on its node")
            # Stray bytes, or lines that another process wrote in between.
            lines = (line.translate(None, _NOT_TEXT).strip(b" =") for line in piece.split(b"\n"))
            digits = b"".join(line for line in lines if not line.translate(None, _BASE64))
        digits = carried + digits
        whole = len(digits) - len(digits) % 4
        carried = digits[whole:]
        yield binascii.a2b_base64(digits[:whole])
    if len(carried) > 1:
        yield binascii.a2b_base64(carried + b"==")


def _inflate(pieces: Iterable[bytes]) -> Iterator[bytes]:
    member = zlib.decompressobj(_GZIP)
    for piece in pieces:
        data, more_inside = piece, False
        while data or more_inside:
            if member.eof:
                member = zlib.decompressobj(_GZIP)
            before = member.copy()
            try:
                text = member.decompress(data, _PIECE_BYTES)
            except zlib.error:
                yield _inflate_until_error(before, data)
                raise Damaged("is corrupt") from None
            yield text
            data = member.unused_data if member.eof else member.unconsumed_tail
            more_inside = len(text) == _PIECE_BYTES and not member.eof
    if not member.eof:
        raise Damaged("is truncated")


def _inflate_until_error(member: zlib._Decompress, data: bytes) -> bytes:
    """zlib drops all the output of a call that fails, so this one goes byte by byte."""
    text = bytearray()
    with suppress(zlib.error):
        for position in range(len(data)):
            text += member.decompress(data[position : position + 1])
    return bytes(text)
