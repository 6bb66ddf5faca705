"""Shows a command's reports: to a person, as JSON, or as Prometheus text."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from backends.commands import Report, Table
from backends.text import one_line, printable
from scanner.cli.tables import table_lines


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
            print("\n".join(table_lines(part)))


def _show_bytes(data: bytes) -> None:
    if sys.stdout.isatty():
        data = printable(data.decode(errors="replace")).encode()
    sys.stdout.buffer.write(data)
