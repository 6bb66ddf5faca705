"""Times and lists, for a person."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Sequence

from backends.commands import Table
from backends.text import one_line

TABLE_WIDTH = 80


def span(seconds: float) -> str:
    for unit_s, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * unit_s or (seconds and not seconds % unit_s):
            return f"{seconds // unit_s:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def ago(instant: float) -> str:
    return f"{span(time.time() - instant)} ago"


def moment(instant: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(instant))


def some(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def labelled(pairs: Iterable[tuple[str, object]]) -> str:
    """Labels and texts in two columns, without the pairs that have no text.

    A terminal gets long texts wrapped. A pipe gets each on one line, for grep.
    """
    lines = [(label, one_line(str(text), 1000)) for label, text in pairs if text]
    width = max((len(label) for label, _ in lines), default=0) + 2
    if not sys.stdout.isatty():
        return "\n".join(f"{label:{width}}{text}" for label, text in lines)
    from textwrap import TextWrapper

    columns = os.get_terminal_size().columns or TABLE_WIDTH
    wrapper = TextWrapper(max(columns - width, 20), break_long_words=False, break_on_hyphens=False)
    return "\n".join(
        f"{label:{width}}" + f"\n{'':{width}}".join(wrapper.wrap(text)) for label, text in lines
    )


def table(title: str, columns: list[str], rows: Iterable[Sequence[object]]) -> Table:
    """Its last column is cut so that it is no wider than TABLE_WIDTH."""
    cells = [["-" if cell is None else one_line(str(cell)) for cell in row] for row in rows]
    taken = sum(max(map(len, column)) + 2 for column in list(zip(columns, *cells))[:-1])
    room = max(TABLE_WIDTH - taken, 12)
    return Table(columns, [[*row[:-1], one_line(row[-1], room)] for row in cells], title)
