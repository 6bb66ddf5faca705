"""The [schedule] section: `NAME = TIME COMMAND WORDS`."""

from __future__ import annotations

import io
import shlex
from argparse import Namespace
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from backends.base import ConfigError
from backends.commands import Command
from backends.text import positive_duration
from scanner.cli.main import command_parser, find_command
from scanner.settings import Settings

_SHORTEST_DEADLINE_S, _LONGEST_DEADLINE_S = 60, 600


class Entry(NamedTuple):
    name: str
    period_s: float
    command: Command
    args: Namespace

    @property
    def deadline_s(self) -> float:
        return min(max(self.period_s, _SHORTEST_DEADLINE_S), _LONGEST_DEADLINE_S)


def read_schedule(settings: Settings) -> list[Entry]:
    entries = []
    for name, value, place in settings.schedule:
        try:
            entries.append(_entry(name, value))
        except (ConfigError, ValueError) as error:
            raise ConfigError(f"{place}: {error}") from None
    return entries


def _entry(name: str, value: str) -> Entry:
    if not name.isprintable() or len(name) > 60:
        raise ConfigError(f"{name[:60]!r} cannot name a scheduled command")
    words = shlex.split(value)
    # A time may be several words, as in `1h 30m` or `5 minutes`.
    length = max((n for n in range(1, min(len(words), 8) + 1) if _is_time(words[:n])), default=1)
    period_s = positive_duration(" ".join(words[:length]))
    words = words[length + (words[length : length + 1] == ["arcscan"]) :]
    if not words:
        raise ConfigError("expected `NAME = TIME COMMAND`, found no command")
    if period_s < 1:
        raise ConfigError("a command cannot be run more often than once a second")
    command, args = _parse(words)
    if getattr(args, "interval", None):
        raise ConfigError("--interval cannot be scheduled: the line's time repeats the command")
    args.form = "prometheus"
    return Entry(name, period_s, command, args)


def _is_time(words: list[str]) -> bool:
    try:
        return bool(positive_duration(" ".join(words)))
    except ConfigError:
        return False


def _parse(words: list[str]) -> tuple[Command, Namespace]:
    complaint, help_text = io.StringIO(), io.StringIO()
    try:
        with redirect_stderr(complaint), redirect_stdout(help_text):
            program, command, rest = find_command(words)
            if not command.has_gauges:
                raise ConfigError(f"`{program}` gives no figures, so it cannot be scheduled")
            return command, command_parser(program, command).parse_args(rest)
    except SystemExit:
        if complaint.getvalue():
            raise ConfigError(complaint.getvalue().rpartition(": error: ")[2].strip()) from None
        if help_text.getvalue():
            raise ConfigError("help cannot be scheduled") from None
        raise  # not argparse's: the scanner has been told to stop
