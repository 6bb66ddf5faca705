"""Follows the store for black holes, and runs the site's `on_black_hole` command."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from backends import process
from backends.base import BackendUnavailable
from backends.commands import Gauge
from scanner.arc.files import put_whole
from scanner.history.store import Store
from scanner.log import Log
from scanner.reports.black_holes import LAPSE_S, Episode
from scanner.reports.nodes import Endings, Hosts
from scanner.site import Site

_DEADLINE_S = 60
# A job can write a host's name, and the command must not take it for an option or a list.
_HOST_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,252}", re.ASCII)
_MOST_SERIES = 1000


class BlackHoles:
    def __init__(self, site: Site) -> None:
        self.named: Mapping[str, Episode] = {}
        self._store = Store(site)
        self._endings, self._hosts = Endings(site, self._store, time.time() - LAPSE_S), Hosts({})

    def update(self) -> bool:
        """Returns whether the store could be read."""
        self._store.problem = ""
        for ended in self._endings.new():
            self._hosts.add(ended)
        self.named = self._hosts.farm.black_holes(time.time())
        return not self._store.problem

    def gauges(self) -> Iterator[Gauge]:
        named = sorted(self.named)
        yield Gauge("arcscan_black_holes", "Hosts that eat jobs", [({}, len(named))])
        yield swallowing_gauge(named[:_MOST_SERIES])


def swallowing_gauge(hosts: list[str]) -> Gauge:
    samples = [({"host": host}, 1) for host in hosts]
    return Gauge("arcscan_node_swallows_jobs", "A host that fails most of its jobs", samples)


class Hook:
    """Runs the command once for each episode. A file remembers that across restarts."""

    def __init__(self, site: Site, log: Log) -> None:
        self._settings, self._log = site.settings, log
        self._path = f"{site.settings.state_dir}/black-holes.json"
        self._named_at: dict[str, float] = {}  # when each host that it ran for was last named
        self._ran_at: list[float] = []
        with suppress(OSError, ValueError, LookupError, TypeError), open(self._path) as file:
            stored = json.load(file)
            self._named_at = {host: float(at) for host, at in dict(stored["named_at"]).items()}
            self._ran_at = list(map(float, stored["ran_at"]))

    def act_on(self, named: Mapping[str, Episode]) -> None:
        now, most = time.time(), self._settings.black_holes_per_day
        self._ran_at = [at for at in self._ran_at if at > now - 86400]
        for host, episode in named.items():
            if episode.since <= self._named_at.get(host, 0):
                if now > self._named_at[host] + LAPSE_S / 10:
                    self._remember(host, now)
            elif not _HOST_NAME.fullmatch(host):
                self._log.trouble(f"hook {host}", f"on_black_hole is not run for the name {host!r}")
            elif len(self._ran_at) >= most:
                why = f"it has run for {most} hosts within a day (black_holes_per_day)"
                self._log.trouble(f"hook {host}", f"on_black_hole is not run for {host}: {why}")
            else:
                self._ran_at.append(now)
                self._remember(host, now)
                self._run(host)

    def _remember(self, host: str, now: float) -> None:
        recent = {name: at for name, at in self._named_at.items() if at > now - 86400}
        self._named_at = {**recent, host: now}
        stored = {"version": 1, "named_at": self._named_at, "ran_at": self._ran_at}
        try:
            put_whole(self._path, json.dumps(stored))
        except OSError as error:
            self._log.trouble(self._path, f"cannot write {self._path}: {error.strerror}")

    def _run(self, host: str) -> None:
        try:
            process.run([*self._settings.on_black_hole, host], deadline_s=_DEADLINE_S).checked()
            self._log.say(f"{host} is a black hole, and on_black_hole has been run for it")
        except BackendUnavailable as error:
            self._log.say(f"{host} is a black hole, and on_black_hole failed: {error}")
