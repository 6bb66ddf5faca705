"""A report that is drawn again and again on the whole terminal."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator

from rich.console import Console, Group, RenderableType
from rich.text import Text

from backends.commands import Report
from backends.text import one_line, printable
from scanner.cli.tables import table_lines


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
        yield Text(printable(part) if isinstance(part, str) else "\n".join(table_lines(part)))
