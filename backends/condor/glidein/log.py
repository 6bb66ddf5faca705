"""`log`: a log, or the XML summary, out of a pilot's output."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from backends import process
from backends.base import BackendUnavailable, ConfigError
from backends.commands import Command, Context, Document, Report, Table
from backends.condor.glidein.failures import count_failures, is_path, opened
from backends.condor.pool import query
from backends.pilots.blocks import SUMMARY, Damaged, blocks
from backends.text import count_argument

_MOST_LISTED = 10_000
_CHUNK_BYTES = 1 << 17


class _Stored(NamedTuple):
    name: str
    form: str
    stored_bytes: int
    complete: bool


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="FILE|-|JOB_ID",
        help="a pilot's stderr, or its job's grid id, URL or batch id",
    )
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        *("-c", "--condor-log"),
        dest="name",
        default="StartdLog",
        metavar="LOG",
        help="the log's whole name (default: StartdLog)",
    )
    what.add_argument(
        *("-s", "--summary"),
        dest="name",
        action="store_const",
        const=SUMMARY,
        help="the XML summary; of several pilots or a directory, which test fails at which entry",
    )
    what.add_argument("--list", action="store_true", help="show which logs are there")
    parser.add_argument(
        "--max-size",
        type=count_argument,
        default=1024,
        metavar="MIB",
        help="refuse to print more than this (default: 1024)",
    )
    query.add_timeout(parser)


def _run(args: Namespace, context: Context) -> Iterator[Report | Document]:
    source, *others = args.sources
    if args.name == SUMMARY and (others or os.path.isdir(source)) and "-" not in args.sources:
        yield count_failures(args.sources, context)
        return
    if others:
        raise ConfigError("only --summary takes several files or jobs, and `-` stands alone")
    outputs = _outputs(source, args, context)
    if args.list:
        yield _listing(next(outputs))
        return
    problems: list[str] = []
    pieces = _limited(_extract(outputs, args.name, problems), args.max_size, problems)
    yield Document(args.name, pieces, problems)


def _outputs(source: str, args: Namespace, context: Context) -> Iterator[Iterator[bytes]]:
    """The files to look in, the likeliest first."""
    if source == "-":
        yield _read(0, "standard input", args.timeout)
    elif is_path(source):
        with opened(source) as descriptor:
            yield _read(descriptor, source, args.timeout)
    else:
        yield _job_output(context, source, "joboption_stderr", args.name == SUMMARY)
        if args.name == SUMMARY:
            yield _job_output(context, source, "joboption_stdout", False)


def _job_output(context: Context, job_id: str, key: str, optional: bool) -> Iterator[bytes]:
    try:
        yield from context.job_file(job_id, key)
    except ConfigError as error:
        if not optional:
            raise ConfigError(f"there is no file {job_id}, and as an ARC job: {error}") from None


def _read(descriptor: int, name: str, timeout_s: float) -> Iterator[bytes]:
    while process.readable([descriptor], timeout_s):
        try:
            chunk = os.read(descriptor, _CHUNK_BYTES)
        except OSError as error:
            raise ConfigError(f"cannot read {name}: {error.strerror}") from None
        if not chunk:
            return
        yield chunk
    raise BackendUnavailable(f"{name} gave nothing for {timeout_s:g} s")


def _extract(outputs: Iterable[Iterable[bytes]], name: str, problems: list[str]) -> Iterator[bytes]:
    """Every block of that name: a job may have run several pilots."""
    others: dict[str, None] = {}
    encoded = None
    for output in outputs:
        for block in blocks(output):
            if block.name != name:
                if len(others) < 100:
                    others[block.name] = None
            # Where stdout and stderr are joined, the summary is there in both forms.
            elif encoded in (None, block.encoded):
                encoded = block.encoded
                try:
                    yield from block.content()
                except Damaged as error:
                    problems[:] = [f"{name} {error}; all that could be recovered was printed"]
        if encoded is not None:
            return
    present = f"there are: {', '.join(others)}"
    none = "there are no logs at all (a pilot writes them to its stderr as it exits)"
    raise BackendUnavailable(f"no {name}; {present if others else none}")


def _limited(pieces: Iterable[bytes], most_mib: int, problems: list[str]) -> Iterator[bytes]:
    left = most_mib << 20
    for piece in pieces:
        yield piece[:left]
        left -= len(piece)
        if left < 0:
            problems[:] = [f"refusing to print more than {most_mib} MiB; see --max-size"]
            return


def _listing(output: Iterable[bytes]) -> Report:
    logs: list[_Stored] = []
    for block in blocks(output):
        if len(logs) == _MOST_LISTED:
            raise BackendUnavailable(f"refusing to list more than {_MOST_LISTED} logs")
        size = sum(map(len, block.stored))
        logs.append(_Stored(block.name, "gzip" if block.encoded else "plain", size, block.closed))
    rows = [
        [log.name, log.form, log.stored_bytes, "complete" if log.complete else "truncated"]
        for log in logs
    ]
    table = Table(["Log", "Form", "StoredBytes", "State"], rows)
    return Report([log._asdict() for log in logs], [table])


COMMAND = Command("a log, or the XML summary, out of a pilot's stderr", _add_arguments, _run)
