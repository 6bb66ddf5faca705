"""Shows a command's reports: to a person, as JSON, or as Prometheus text."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from itertools import chain

from backends.commands import Document, Lines, Report, Table
from backends.text import one_line, printable
from scanner.cli.tables import table_lines


def show(answers: Iterable[Report | Document | bytes], form: str) -> int:
    """Print each answer as it comes, and return the exit status."""
    status = 0
    for answer in answers:
        if isinstance(answer, bytes):
            _show_bytes(answer)
            continue
        if isinstance(answer, Document):
            _show_document(answer, form)
            warnings, failed = answer.problems, int(bool(answer.problems))
        else:
            _show_report(answer, form)
            warnings, failed = answer.warnings, answer.status
        sys.stdout.flush()
        for warning in warnings:
            print(f"arcscan: {one_line(warning)}", file=sys.stderr)
        status = max(status, failed)
    return status


def _show_report(report: Report, form: str) -> None:
    if form == "json":
        _show_json(report.data)
    elif form == "prometheus":
        from scanner.metrics.exposition import exposition

        sys.stdout.write(exposition(report.gauges))
    else:
        show_parts(report.shown)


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


def _show_json(data: object) -> None:
    import json

    if not isinstance(data, Lines):
        print(json.dumps(data))
        return
    # There may be millions, and json.dumps() for each would take longer than the question did.
    encode = json.JSONEncoder().encode
    rows = list(data.rows)
    fields = [encode(key).replace("%", "%%") + ": %s" for key in data.keys]
    fields += filter(None, [encode(data.common)[1:-1].replace("%", "%%")])
    columns = ([row[n] for row in rows] for n in range(len(data.keys)))
    texts = ([each if type(each) is int else encode(each) for each in cells] for cells in columns)
    sys.stdout.writelines(map(f"{{{', '.join(fields)}}}\n".__mod__, zip(*texts)))


def _show_document(document: Document, form: str) -> None:
    if form != "json":
        for piece in document.pieces:
            _show_bytes(piece)
        return
    import codecs
    import json

    pieces = iter(document.pieces)
    first = next(pieces, b"")  # if there is no such text, this raises before anything is printed
    sys.stdout.write(f'{{"name": {json.dumps(document.name)}, "text": "')
    for text in codecs.iterdecode(chain([first], pieces), "utf-8", errors="replace"):
        sys.stdout.write(json.dumps(text)[1:-1])
    print(f'", "complete": {json.dumps(not document.problems)}}}')
