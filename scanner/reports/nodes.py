"""Which hosts fail jobs, from recent endings and the batch system's node states. Pure."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from backends.base import Cause, Node
from scanner.history.rows import EXIT_CODE, SUCCESS, UNKNOWN

# A host swallows jobs if, of its latest endings, this many and more than half are faults.
LATEST, FEWEST_FAULTS = 10, 3

# The wrapper outlives a payload that is killed, so a signal here is one that hit the wrapper.
_FAULTS = {
    Cause.NODE_FAILURE.value: "node failure",
    Cause.NEVER_STARTED.value: "never started",
    Cause.EVICTED.value: "evicted",
    Cause.SIGNALLED.value: "killed by a signal",
    Cause.KILLED.value: "killed for no named reason",
    UNKNOWN: "vanished",
}


class Ended(NamedTuple):
    """The fields of a ResultRow that say something about a host."""

    hosts: str
    cause: str
    finding: str
    hold_reason: str
    batch_id: str
    message: str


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
    latest: list[bool]  # whether each of its latest endings was a fault

    @property
    def failed(self) -> int:
        return sum(fault.jobs for fault in self.faults)

    @property
    def swallows_jobs(self) -> bool:
        return sum(self.latest) >= FEWEST_FAULTS and 2 * sum(self.latest) > len(self.latest)

    @property
    def is_ok(self) -> bool:
        return not self.swallows_jobs and (self.node is None or self.node.usable)


def fault_of(ended: Ended) -> str | None:
    """Its kind, "" if the host did its part, or None if the ending says nothing about the host."""
    if ended.cause == EXIT_CODE and ended.finding:
        return ended.finding.partition(":")[0]
    if ended.cause in (SUCCESS, EXIT_CODE):
        return ""
    if ended.cause == Cause.EVICTED.value and ended.hold_reason:
        return None
    return _FAULTS.get(ended.cause)


def assess(endings: Iterable[Ended], nodes: Mapping[str, Node]) -> list[Host]:
    """The worst host first. `endings` come oldest first."""
    names = _Names(nodes)
    histories: dict[str, list[bool]] = {name: [] for name in nodes}
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    newest: dict[tuple[str, str], Ended] = {}
    for ended in endings:
        kind = fault_of(ended)
        for name in () if kind is None else {names[host] for host in ended.hosts.splitlines()}:
            histories.setdefault(name, []).append(bool(kind))
            if kind:
                kinds[name][kind] += 1
                newest[name, kind] = ended
    hosts = []
    for name, history in histories.items():
        faults = [
            Fault(kind, count, last.batch_id, last.finding or last.message)
            for kind, count in kinds[name].most_common()
            for last in [newest[name, kind]]
        ]
        hosts.append(Host(name, nodes.get(name), history.count(False), faults, history[-LATEST:]))
    return sorted(
        hosts, key=lambda each: (not each.swallows_jobs, each.is_ok, -each.failed, each.name)
    )


class _Names(dict[str, str]):
    """The batch system's name for a host, which a wrapper may give with or without its domain."""

    def __init__(self, known: Iterable[str]) -> None:
        super().__init__({name: name for name in known})
        self._by_short: dict[str, list[str]] = defaultdict(list)
        for name in self:
            self._by_short[name.partition(".")[0].lower()].append(name)

    def __missing__(self, host: str) -> str:
        short = host.partition(".")[0].lower()
        alike = [name for name in self._by_short[short] if "." not in name or "." not in host]
        self[host] = alike[0] if len(alike) == 1 else host
        return self[host]
