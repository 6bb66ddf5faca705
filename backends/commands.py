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


class Report(NamedTuple):
    """One answer. Control characters are removed when it is shown, so text may be anybody's."""

    data: object  # for --json, on one line
    shown: Sequence[Table | str] = ()  # for a person; text is printed as it is laid out
    warnings: Sequence[str] = ()  # for standard error
    status: int = 0  # the command exits with the highest
    gauges: Sequence[Gauge] = ()  # for --prometheus, and when the resident scanner runs it


class Context(Protocol):
    """What a command may know of the CE. Nothing is read until it is asked for."""

    @property
    def options(self) -> Mapping[str, str]:
        """What a backend is built from. It has no [lrms] options on a host without ARC."""

    def job_file(self, job_id: str, grami_key: str) -> Iterator[bytes]:
        """In pieces, the file that a key of an ARC job's grami names, read as the job's owner."""


class Command(NamedTuple):
    """`--config`, `--settings` and `--json` are added for it.

    `run` raises ConfigError (exit 2) or BackendUnavailable (exit 1), and imports what is heavy.
    The bytes that it yields go to standard output unchanged, unless that is a terminal.
    """

    summary: str
    add_arguments: Callable[[ArgumentParser], None]
    run: Callable[[Namespace, Context], Iterable[Report | bytes]]
    has_gauges: bool = False  # adds --prometheus
