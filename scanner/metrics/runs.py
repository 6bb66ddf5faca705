"""Runs the schedule's commands, each in a child under a deadline."""

from __future__ import annotations

import json
import math
import os
import pickle
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from backends import process
from backends.base import ConfigError
from backends.commands import Report
from scanner.cli.context import SiteContext
from scanner.history.store import Run
from scanner.metrics.schedule import Entry
from scanner.site import Site

MOST_SERIES = 50_000
_TIME_TO_STOP_S = 0.2
_NO_GAUGES = "[]"


class _Child:
    def __init__(self, entry: Entry, site: Site) -> None:
        self.entry, self.started_at, self.reply = entry, time.monotonic(), bytearray()
        self.descriptor, writer = os.pipe()
        try:
            self.pid = process.fork(lambda: _answer(entry, site, writer), keep=[writer])
        except OSError:
            os.close(self.descriptor)
            raise
        finally:
            os.close(writer)

    def stop(self) -> None:
        """Politely at first, so that it ends its own children."""
        with suppress(OSError):
            os.kill(self.pid, signal.SIGTERM)
        process.readable([self.descriptor], _TIME_TO_STOP_S)
        process.kill(self.pid)
        os.close(self.descriptor)


class Runs:
    """A command is not started again while it runs."""

    def __init__(self, schedule: Sequence[Entry], site: Site) -> None:
        self._schedule, self._site = schedule, site
        self._due_at = {entry.name: 0.0 for entry in schedule}
        self._children: dict[str, _Child] = {}

    @property
    def descriptors(self) -> list[int]:
        return [child.descriptor for child in self._children.values()]

    def advance(self, readable: Sequence[int]) -> Iterator[tuple[Run, str]]:
        """Yields each run that has ended, with its complaint."""
        for name, child in list(self._children.items()):
            took_s = time.monotonic() - child.started_at
            if took_s > child.entry.deadline_s:
                reply = 1, _NO_GAUGES, f"it gave no answer in {child.entry.deadline_s:g} s"
            elif child.descriptor not in readable:
                continue
            elif chunk := os.read(child.descriptor, 1 << 16):
                child.reply += chunk
                continue
            else:
                try:
                    reply = pickle.loads(child.reply)
                except (EOFError, pickle.UnpicklingError):
                    reply = 1, _NO_GAUGES, "it was cut off"
            self._children.pop(name).stop()
            yield Run(name, time.time(), took_s, reply[0], reply[1]), reply[2]
        for entry in self._schedule:
            if entry.name not in self._children and time.monotonic() >= self._due_at[entry.name]:
                self._due_at[entry.name] = time.monotonic() + entry.period_s
                try:
                    self._children[entry.name] = _Child(entry, self._site)
                except OSError as error:
                    yield Run(entry.name, time.time(), 0, 1, _NO_GAUGES), str(error)

    def close(self) -> None:
        while self._children:
            self._children.popitem()[1].stop()


def _answer(entry: Entry, site: Site, writer: int) -> None:
    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, lambda *_: sys.exit())
    # Its own alarm ends it even if the exporter is killed first.
    signal.alarm(math.ceil(entry.deadline_s) + 5)
    os.nice(10)
    try:
        reply = _run(entry, site)
    except Exception as error:
        reply = 2 if isinstance(error, ConfigError) else 1, _NO_GAUGES, str(error)
    with open(writer, "wb") as pipe:
        pickle.dump(reply, pipe)


def _run(entry: Entry, site: Site) -> tuple[int, str, str]:
    """Its exit status, its gauges as JSON, and its complaint."""
    args = entry.args
    context = SiteContext(args.config or site.config_path, args.settings or site.settings_path)
    reports = [each for each in entry.command.run(args, context) if isinstance(each, Report)]
    gauges = [gauge for report in reports for gauge in report.gauges]
    if (series := sum(len(gauge.samples) for gauge in gauges)) > MOST_SERIES:
        raise ConfigError(f"it gives {series} series, and the most is {MOST_SERIES}")
    complaint = "; ".join(warning for report in reports for warning in report.warnings)
    return max((report.status for report in reports), default=0), json.dumps(gauges), complaint
