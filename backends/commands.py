"""The seam for commands. They return values, and scanner.cli renders them."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Iterable[Sequence[object]]  # None is shown as "-"
    title: str = ""
    brief: bool = False  # the last column is cut to fit, instead of being wrapped


class Gauge(NamedTuple):
    name: str  # a Prometheus name, starting with arcscan_
    help: str
    samples: Sequence[tuple[Mapping[str, str], float]]  # (labels, value)


class Lines(NamedTuple):
    """As a report's data: a line of JSON for each row, which is not read until it is printed."""

    keys: Sequence[str]
    rows: Iterable[Sequence[object]]
    common: Mapping[str, object]  # added to each line


class Report(NamedTuple):
    """One answer. Control characters are removed when it is shown, so text may be anybody's.

    Only the form that was asked for is read, so a costly one can be a generator.
    """

    data: object  # for --json, on one line
    shown: Iterable[Table | str] = ()  # for a person; text is printed as it is laid out
    warnings: Sequence[str] = ()  # for standard error
    status: int = 0  # the command exits with the highest
    gauges: Iterable[Gauge] = ()  # for --prometheus, and when the resident scanner runs it


class Document(NamedTuple):
    """A text too long to hold. With --json, it is `{"name": ..., "text": ..., "complete": ...}`."""

    name: str
    pieces: Iterable[bytes]
    problems: Sequence[str]  # why it is incomplete; looked at once the pieces have been read


class Context(Protocol):
    """What a command may know of the CE. Nothing is read until it is asked for."""

    @property
    def options(self) -> Mapping[str, str]:
        """What a backend is built from. It has no [lrms] options on a host without ARC."""

    def job_file(self, job_id: str, grami_key: str) -> Iterator[bytes]:
        """In pieces, the file that a key of an ARC job's grami names, read as the job's owner.

        The job is named by its grid id, its URL or its batch id.
        """


class Command(NamedTuple):
    """`--config`, `--settings` and `--json` are added for it.

    `run` raises ConfigError (exit 2) or BackendUnavailable (exit 1), and imports what is heavy.
    The bytes that it yields go to standard output unchanged, unless that is a terminal.
    """

    summary: str
    add_arguments: Callable[[ArgumentParser], None]
    run: Callable[[Namespace, Context], Iterable[Report | Document | bytes]]
    has_gauges: bool = False  # adds --prometheus
    internal: bool = False  # for our own scripts, so neither help nor completion offers it
