"""Lays out columns. A terminal gets them fitted to its width; a pipe a line for each row."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, repeat, zip_longest
from operator import itemgetter

from backends.commands import Table
from backends.text import one_line

_GAP, _BAR = "  ", "  | "
_NARROWEST = 12
_USUAL_WIDTH = 80
# One long cell must not pad a million rows.
_WIDEST_PADDING = 200


def table_lines(table: Table) -> Iterator[str]:
    title = [one_line(table.title)] if table.title else []
    rows = [table.columns, *table.rows]
    return chain(title, _lay_out(rows, _cut if table.brief else _fold, only_last=table.brief))


def labelled(pairs: Iterable[tuple[str, object]]) -> str:
    """Labels and texts in two columns, without the pairs that have no text."""
    rows = [(label, one_line(str(text), 1000)) for label, text in pairs if text]
    # A path stays in one piece, so that it can be copied.
    return "\n".join(_lay_out(rows, partial(_fold, break_long_words=False), only_last=True))


def quoted(lines: Iterable[str]) -> Iterator[str]:
    """Somebody's lines with their spacing, behind a bar. A terminal gets long ones in pieces."""
    for line in lines:
        room = max(_width() - len(_BAR), _NARROWEST) if sys.stdout.isatty() else len(line) + 1
        yield from (_BAR + line[at : at + room] for at in range(0, len(line) or 1, room))


def _width() -> int:
    terminal = os.get_terminal_size(sys.stdout.fileno()).columns if sys.stdout.isatty() else 0
    return terminal or _USUAL_WIDTH


def _lay_out(
    rows: Sequence[Sequence[object]], fit: Callable[[str, int], list[str]], only_last: bool
) -> Iterator[str]:
    columns = [_texts(map(itemgetter(n), rows)) for n in range(len(rows[0]) if rows else 0)]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in columns]
    if sys.stdout.isatty() or fit is _cut:
        _narrow(widths, first=len(widths) - 1 if only_last else 0)
        lines = (line for row in zip(*columns) for line in _fitted(row, widths, fit))
        columns = list(map(list, zip(*lines)))
    padded = [map(str.ljust, texts, repeat(width)) for texts, width in zip(columns[:-1], widths)]
    return map(str.rstrip, map(_GAP.join, zip(*padded, *columns[-1:])))


def _texts(values: Iterable[object]) -> list[str]:
    texts = ["-" if value is None else f"{value!s}" for value in values]
    if "".join(texts).isprintable():
        return texts
    return [text if text.isprintable() else one_line(text, 2000) for text in texts]


def _narrow(widths: list[int], first: int) -> None:
    """Take from the widest of the columns from `first` on, until all fit the terminal."""
    room = _width() - len(_GAP) * (len(widths) - 1)
    while sum(widths) > room and (widest := max(widths[first:], default=0)) > _NARROWEST:
        widths[widths.index(widest, first)] -= 1


def _fitted(
    row: Sequence[str], widths: Sequence[int], fit: Callable[[str, int], list[str]]
) -> Iterator[tuple[str, ...]]:
    cells = [fit(text, width) if len(text) > width else [text] for text, width in zip(row, widths)]
    return zip_longest(*cells, fillvalue="")


def _cut(text: str, width: int) -> list[str]:
    return [one_line(text, width)]


def _fold(text: str, width: int, break_long_words: bool = True) -> list[str]:
    from textwrap import wrap

    return wrap(text, width, break_on_hyphens=False, break_long_words=break_long_words)
