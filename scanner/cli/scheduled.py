"""A line of [schedule]: whether it can be run, and the program that the exporter runs for it."""

from __future__ import annotations

import json
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any, NoReturn

from backends.base import ConfigError
from backends.commands import Report
from scanner.cli.common import exit_status
from scanner.cli.context import SiteContext
from scanner.cli.main import find_command

MOST_SERIES = 50_000


class _RaisingParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(message)

    def print_help(self, file: Any = None) -> NoReturn:
        raise ConfigError("help cannot be scheduled")


def parse_scheduled(words: Sequence[str]) -> Namespace:
    """Raises ConfigError unless the words are a command that gives figures and ends."""
    if any(word.startswith("-") or word == "scan" for word in words[:1]):
        raise ConfigError(f"`arcscan {words[0]}` gives no figures, so it cannot be scheduled")
    found = find_command(words, _RaisingParser)
    if not found.command.has_gauges:
        raise ConfigError(f"`{found.program}` gives no figures, so it cannot be scheduled")
    args = found.parse(_RaisingParser)
    if getattr(args, "interval", None):
        raise ConfigError("--interval cannot be scheduled: the line's time repeats the command")
    args.form = "prometheus"
    return args


def main() -> int:
    """With the arguments DEADLINE ARC_CONF SETTINGS WORDS, print the gauges as JSON."""
    deadline_s, config, settings, *words = sys.argv[1:]
    # Its own alarm ends it even if the exporter is killed first.
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(1))
    signal.alarm(int(float(deadline_s)) + 5)
    os.nice(10)
    return exit_status("arcscan", lambda: _run(config, settings, words))


def _run(config: str, settings: str, words: Sequence[str]) -> int:
    args, command = parse_scheduled(words), find_command(words).command
    context = SiteContext(args.config or config, args.settings or settings)
    reports = [each for each in command.run(args, context) if isinstance(each, Report)]
    gauges = [gauge for report in reports for gauge in report.gauges]
    if (series := sum(len(gauge.samples) for gauge in gauges)) > MOST_SERIES:
        raise ConfigError(f"it gives {series} series, and the most is {MOST_SERIES}")
    print(json.dumps(gauges))
    print("; ".join(text for report in reports for text in report.warnings), file=sys.stderr)
    return max((report.status for report in reports), default=0)
