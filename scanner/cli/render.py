"""Shows a command's reports: to a person, as JSON, or as Prometheus text."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from backends.commands import Report, Table
from backends.text import one_line, printable

# Beyond this, laying a table out for the terminal takes longer than the question did.
_MOST_ROWS_TO_FIT = 500


def show(answers: Iterable[Report | bytes], form: str) -> int:
    """Print each answer as it comes, and return the exit status."""
    status = 0
    for answer in answers:
        if isinstance(answer, bytes):
            _show_bytes(answer)
            continue
        if form == "json":
            import json

            print(json.dumps(answer.data))
        elif form == "prometheus":
            from scanner.metrics.exposition import exposition

            sys.stdout.write(exposition(answer.gauges))
        else:
            show_parts(answer.shown)
        sys.stdout.flush()
        for warning in answer.warnings:
            print(f"arcscan: {one_line(warning)}", file=sys.stderr)
        status = max(status, answer.status)
    return status


def show_parts(parts: Iterable[Table | str]) -> None:
    for number, part in enumerate(parts):
        if number:
            print()
        if isinstance(part, str):
            print(printable(part).rstrip("\n"))
        else:
            _show_table(part)


def _show_bytes(data: bytes) -> None:
    if sys.stdout.isatty():
        data = printable(data.decode(errors="replace")).encode()
    sys.stdout.buffer.write(data)


def _show_table(table: Table) -> None:
    rows = [[_cell(value) for value in row] for row in table.rows]
    if table.title:
        print(one_line(table.title))
    if sys.stdout.isatty() and len(rows) <= _MOST_ROWS_TO_FIT:
        _fit_to_terminal(table, rows)
        return
    rows.insert(0, [_cell(name) for name in table.columns])
    widths = [max(map(len, column)) for column in zip(*rows)]
    layout = "  ".join(f"{{:{width}}}" for width in widths)
    sys.stdout.writelines(layout.format(*row).rstrip() + "\n" for row in rows)


def _fit_to_terminal(table: Table, rows: list[list[str]]) -> None:
    import rich.console
    import rich.table
    from rich.text import Text

    fitted = rich.table.Table(box=None, pad_edge=False)
    for name in table.columns:
        fitted.add_column(Text(_cell(name)), overflow="fold")
    for row in rows:
        fitted.add_row(*map(Text, row))
    rich.console.Console().print(fitted)


def _cell(value: object) -> str:
    if value is None:
        return "-"
    text = str(value)
    return text if text.isprintable() else one_line(text, 2000)
