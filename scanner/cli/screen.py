"""A report that is drawn again and again on the whole terminal."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator

import rich.table
from rich.console import Console, Group, RenderableType
from rich.text import Text

from backends.commands import Report
from backends.text import one_line, printable


def keep_showing(reports: Iterable[Report]) -> None:
    """What does not fit is cut off at the bottom."""
    console = Console()
    with console.screen() as screen:
        screen.update(Text("Asking the batch system..."))
        for report in reports:
            screen.update(Group(*_lines(report)))


def _lines(report: Report) -> Iterator[RenderableType]:
    yield Text(f"{time.strftime('%X')}  Ctrl-C ends this view", "dim")
    for warning in report.warnings:
        yield Text(one_line(warning), "bold red")
    for part in report.shown:
        yield Text()
        if isinstance(part, str):
            yield Text(printable(part))
            continue
        yield Text(part.title)
        grid = rich.table.Table(*part.columns, box=None, pad_edge=False)
        for row in part.rows:
            grid.add_row(*(Text(one_line(str(cell))) for cell in row))
        yield grid
