"""Long lists as CSV or JSON, written as they are read."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from backends.chunks import chunks

_PAGE = 1000
# What a spreadsheet would run as a formula, or turn into a number or a date.
_NOT_LEFT_AS_TEXT = re.compile(r"\s*(?:[=+@-]|[.($]?\d[\d.,:/%eE+ )-]*$|(?:true|false)$)", re.I)


class Plain(str):
    """Text of our own, such as a time, that a spreadsheet may read as it likes."""


def json_pieces(head: Mapping[str, Any], key: str, items: Iterable[object]) -> Iterator[bytes]:
    """One object on one line: the head's keys, and then the list."""
    yield json.dumps({**head, key: []}).removesuffix("]}").encode()
    for number, page in enumerate(chunks(items, _PAGE)):
        yield ((", " if number else "") + json.dumps(page)[1:-1]).encode()
    yield b"]}\n"


def csv_pieces(columns: Sequence[str], items: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
    yield _csv([columns])
    for page in chunks(items, _PAGE):
        yield _csv([_cell(item[column]) for column in columns] for item in page)


def _csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    # All text is quoted, since some spreadsheets also split at a semicolon.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = " ".join(value)
    return f"'{value}" if type(value) is str and _NOT_LEFT_AS_TEXT.match(value) else value
