"""What each host has made of its jobs, from the store, the held jobs and the batch system."""

from __future__ import annotations

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from heapq import merge
from operator import attrgetter
from signal import SIGKILL, SIGTERM
from typing import NamedTuple

from backends.base import Cause, Node
from scanner.arc.identity import default_vos, parse_identity
from scanner.history.rows import EXIT_CODE, SUCCESS
from scanner.history.selection import Selection
from scanner.history.store import Store
from scanner.passes.ledger import load_ledger
from scanner.reports.black_holes import Episode, Farm, Observation
from scanner.site import Site
from scanner.verdict.usage import short_name

QUICK_S = 600
# Without a start, interruptions this close together are taken for one.
_ONE_EVENT_S = 60
_HELD = "held"
# The wrapper outlives a payload that is killed, so a signal here is one that hit the wrapper.
_INTERRUPTIONS = {
    Cause.NODE_FAILURE.value: "node failure",
    Cause.EVICTED.value: "evicted",
    Cause.SIGNALLED.value: "killed by a signal",
    Cause.KILLED.value: "killed for no named reason",
    Cause.UNKNOWN.value: "vanished",
}
_FAULTS = {
    **_INTERRUPTIONS,
    Cause.NEVER_STARTED.value: "never started",
    Cause.FAILED.value: "failed",
}
# HTCondor names the host in a hold's reason, also if the job never got as far as running there.
_HOLDING_HOST = re.compile(r"\bslot\w*@(?:\S+@)?([\w.-]*\w)")
_HELD_FOR_A_LIMIT = re.compile("exceed|limit", re.IGNORECASE)


class HostRow(NamedTuple):
    """The columns of the store that say something about a host."""

    hosts: str
    cause: str
    dated_at: float
    wall_s: float | None = None
    vo: str = ""
    code: int | None = None
    finding: str = ""
    hold_reason: str = ""
    grid_id: str = ""
    batch_id: str = ""
    message: str = ""
    rowid: int = 0


class Fault(NamedTuple):
    kind: str
    jobs: int
    latest_job: str
    latest_words: str


class Host(NamedTuple):
    name: str
    node: Node | None  # None if the batch system does not list it
    completed: int
    faults: list[Fault]  # the commonest first
    episode: Episode | None  # if it is a black hole

    @property
    def failed(self) -> int:
        return sum(fault.jobs for fault in self.faults)

    @property
    def is_ok(self) -> bool:
        return not self.episode and (self.node is None or self.node.usable)


def fault_of(ended: HostRow) -> str | None:
    """Its kind, "" if the host did its part, or None if the ending says nothing about the host."""
    is_quick = (ended.wall_s or 0) <= QUICK_S
    if ended.cause == EXIT_CODE and ended.finding:
        return ended.finding.partition(":")[0]
    if ended.cause == EXIT_CODE and is_quick:
        return f"exit code {ended.code}"
    if ended.cause in (SUCCESS, EXIT_CODE):
        return ""
    if ended.hold_reason and ended.cause != Cause.NEVER_STARTED.value:
        return "held at start-up" if is_quick and _holding_host(ended.hold_reason) else None
    return _FAULTS.get(ended.cause)


class Hosts:
    """Give it endings, the oldest first."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.endings = 0
        self.farm = Farm()
        self._nodes, self._names = nodes, _Names(nodes)
        self._kinds: dict[str, Counter[str]] = defaultdict(Counter)
        self._newest: dict[str, dict[str, HostRow]] = defaultdict(dict)

    def add(self, ended: HostRow) -> None:
        self.endings += ended.cause != _HELD
        kind = fault_of(ended)
        if kind is None:
            return
        hosts = ended.hosts.splitlines() or filter(None, [_holding_host(ended.hold_reason)])
        for name in {self._names[host] for host in hosts}:
            self._kinds[name][kind] += 1
            self._newest[name][kind] = ended
            if not kind or ended.finding or (ended.wall_s or 0) <= QUICK_S:
                self.farm.add(_observation(name, ended, failed=bool(kind)))

    def assessed(self, now: float) -> list[Host]:
        """The worst first."""
        episodes, hosts = self.farm.black_holes(now), []
        for name in {*self._nodes, *self._kinds}:
            kinds, faults = self._kinds.get(name, Counter()), []
            for kind, count in kinds.most_common():
                last = self._newest[name][kind]
                if kind:
                    faults.append(Fault(kind, count, last.batch_id, _words(last)))
            hosts.append(Host(name, self._nodes.get(name), kinds[""], faults, episodes.get(name)))
        return sorted(
            hosts, key=lambda each: (not each.episode, each.is_ok, -each.failed, each.name)
        )


class Endings:
    """The store's endings and the holds at start-up, each of them once."""

    def __init__(self, site: Site, store: Store, since: float) -> None:
        self._site, self._store, self._since = site, store, since
        self._last_rowid: int | None = None
        self._held: set[str] = set()

    def new(self) -> Iterator[HostRow]:
        if self._last_rowid is None:
            stored = self._store.select(HostRow, Selection(self._since))
        else:
            stored = self._store.added_after(HostRow, self._last_rowid)
        for ended in merge(self._new_holds(), stored, key=attrgetter("dated_at")):
            if ended.cause != _HELD:
                self._last_rowid = max(self._last_rowid or 0, ended.rowid)
                if ended.grid_id in self._held:
                    self._held.remove(ended.grid_id)
                    if ended.hold_reason:
                        continue
            yield ended

    def _new_holds(self) -> list[HostRow]:
        control, holds = self._site.controls[0], []
        to_wall_s, vos = time.time() - time.monotonic(), default_vos(self._site.arc)
        for key, memo in load_ledger(control).memos.items():
            held_at = (memo.held_since or 0) + to_wall_s
            is_new = key.grid_id not in self._held and held_at >= self._since
            if is_new and (host := _holding_host(memo.hold_reason)):
                with suppress(OSError):
                    if current := control.refresh(key.grid_id, key.batch_id):
                        self._held.add(key.grid_id)
                        vo = parse_identity(current.local, vos).vo
                        holds.append(
                            HostRow(
                                host,
                                _HELD,
                                held_at,
                                vo=vo,
                                hold_reason=memo.hold_reason,
                                batch_id=key.batch_id,
                            )
                        )
        return sorted(holds, key=attrgetter("dated_at"))


def _words(ended: HostRow) -> str:
    return ended.finding or ended.message or ended.hold_reason


def _holding_host(hold_reason: str) -> str:
    found = _HOLDING_HOST.search(hold_reason)
    return found[1] if found and not _HELD_FOR_A_LIMIT.search(hold_reason) else ""


def _observation(host: str, ended: HostRow, failed: bool) -> Observation:
    by_signal = ended.cause == EXIT_CODE and ended.code in (128 + SIGKILL, 128 + SIGTERM)
    interrupted = failed and not ended.hold_reason and (ended.cause in _INTERRUPTIONS or by_signal)
    ran_s = ended.wall_s or (_ONE_EVENT_S if interrupted else 0)
    return Observation(host, ended.vo, failed, ended.dated_at - ran_s, ended.dated_at, interrupted)


class _Names(dict[str, str]):
    """The batch system's name for a host, which a wrapper may give with or without its domain."""

    def __init__(self, known: Iterable[str]) -> None:
        super().__init__({name: name for name in known})
        self._by_short: dict[str, list[str]] = defaultdict(list)
        for name in self:
            self._by_short[short_name(name)].append(name)

    def __missing__(self, host: str) -> str:
        short = short_name(host)
        alike = [name for name in self._by_short[short] if "." not in name or "." not in host]
        self[host] = alike[0] if len(alike) == 1 else host
        return self[host]
