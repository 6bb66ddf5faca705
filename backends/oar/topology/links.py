"""Matches the two descriptions of each link, and says where they disagree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from backends.oar.topology.repository import Description, Port, Repository

# Ports of these kinds lead to something that forwards nothing.
ENDPOINTS = ("node", "server", "other")


class Element(NamedTuple):
    """A host, or a device."""

    name: str  # its uid, with ".SITE" where the repository has several
    kind: str
    described: bool = True
    aliases: tuple[str, ...] = ()
    backplane_bps: int | None = None


class End(NamedTuple):
    element: str
    port: str
    card: int | None = None
    members: tuple[str, ...] = ()  # of a channel


class Link(NamedTuple):
    near: End
    far: End
    rate_bps: int | None
    in_use: bool = True  # a host sends through one adapter

    @property
    def ends(self) -> tuple[End, End]:
        return self.near, self.far

    def both_ways(self) -> list[tuple[End, End]]:
        return [(self.near, self.far), (self.far, self.near)]


class Network(NamedTuple):
    elements: dict[str, Element]
    links: list[Link]
    warnings: list[str]


class _Adapter(NamedTuple):
    """Of a host's, the least is the one that it uses."""

    is_spare: bool
    name: str
    link_number: int


def connect(repository: Repository) -> Network:
    network = Network({}, [], list(repository.warnings))
    names = _Names(repository.described)
    claims: dict[tuple[str, str], list[Port]] = defaultdict(list)
    adapter_in_use: dict[str, tuple[str, str]] = {}
    described: dict[str, Description] = {}
    for each in repository.described:
        name = names.own(each.site, each.uid)
        if described.setdefault(name, each) is not each:
            network.warnings.append(f"{name} is described twice; the first file is used")
            continue
        network.elements[name] = Element(name, each.kind, True, each.aliases, each.backplane_bps)
    plugged_into: dict[tuple[str, str], str] = {}
    # Hosts come last, since an adapter may leave it to the switch to say where it is plugged in.
    for name in sorted(described, key=lambda name: described[name].kind == "node"):
        each = described[name]
        for port in each.ports:
            peer = names.peer(each.site, port) if port.peer else plugged_into.get((name, port.name))
            if peer is None:
                continue
            plugged_into[peer, port.peer_port] = name
            if peer not in network.elements:
                network.elements[peer] = Element(peer, port.peer_kind or "switch", False)
                if port.peer_kind not in ENDPOINTS:
                    network.warnings.append(f"{name} leads to {peer}, which no file describes")
            if peer != name:
                claims[name, peer].append(port)
            if each.kind == "node":
                adapter_in_use.setdefault(name, (peer, port.name))
    for (name, peer), ports in claims.items():
        if name < peer or (peer, name) not in claims:
            for ours, theirs in _pairs(ports, claims.get((peer, name), [])):
                network.links.append(_link(network, name, ours, peer, theirs))
    _mark_spare_adapters(network, adapter_in_use)
    bare = [e.name for e in network.elements.values() if e.kind == "node" and not e.described]
    if bare:
        network.warnings.append(
            f"no file describes {len(bare)} of the hosts, such as {bare[0]}: "
            "each is taken to use its first adapter"
        )
    return network


class _Names:
    """Every site calls its router gw, and a port may use an alias."""

    def __init__(self, described: list[Description]) -> None:
        self._several_sites = len({each.site for each in described}) > 1
        self._in_site: dict[tuple[str, str], str] = {}
        self._anywhere: dict[str, set[str]] = defaultdict(set)
        for each in described:
            name = self.own(each.site, each.uid)
            self._in_site[each.site, each.uid] = name
            for alias in (each.uid, *each.aliases):
                self._in_site.setdefault((each.site, alias), name)
                self._anywhere[alias].add(name)

    def own(self, site: str, uid: str) -> str:
        return f"{uid}.{site}" if self._several_sites else uid

    def peer(self, site: str, port: Port) -> str:
        site = port.peer_site or site
        if (site, port.peer) in self._in_site:
            return self._in_site[site, port.peer]
        elsewhere = self._anywhere.get(port.peer, ())
        if len(elsewhere) == 1 and not port.peer_site and port.peer_kind not in ENDPOINTS:
            return next(iter(elsewhere))
        return self.own(site, port.peer)


def _pairs(ours: list[Port], theirs: list[Port]) -> Iterator[tuple[Port | None, Port | None]]:
    """Ports that name each other, then the rest from the fastest down."""
    unnamed, left = [], list(theirs)
    for port in ours:
        match = next(
            (p for p in left if p.name == port.peer_port or p.peer_port == port.name), None
        )
        if match:
            left.remove(match)
            yield port, match
        else:
            unnamed.append(port)
    for ports in unnamed, left:
        ports.sort(key=lambda port: port.rate_bps or 0)
    while unnamed or left:
        yield unnamed.pop() if unnamed else None, left.pop() if left else None


def _link(network: Network, name: str, ours: Port | None, peer: str, theirs: Port | None) -> Link:
    if ours is None:
        return _link(network, peer, theirs, name, ours)
    near = End(name, ours.name, ours.card, ours.members)
    if theirs is None:
        if network.elements[peer].described:
            network.warnings.append(f"{name} {ours.name} leads to {peer}, which does not say so")
        return Link(near, End(peer, ours.peer_port), ours.rate_bps)
    rates = [port.rate_bps for port in (ours, theirs) if port.rate_bps]
    if len(set(rates)) > 1:
        network.warnings.append(
            f"{name} {ours.name} has {rate_text(ours.rate_bps)}, but {peer} {theirs.name} has "
            f"{rate_text(theirs.rate_bps)}: the lower is used"
        )
    # Between two devices, plain ports are named in too many ways to compare.
    kinds = network.elements[name].kind, network.elements[peer].kind
    if "node" in kinds or (ours.members and theirs.members):
        for one, port, other, far in (name, ours, peer, theirs), (peer, theirs, name, ours):
            if port.peer_port not in ("", far.name):
                network.warnings.append(
                    f"{one} {port.name} leads to {other} {port.peer_port}, "
                    f"but {other} has that link on {far.name}"
                )
    far_end = End(peer, theirs.name, theirs.card, theirs.members)
    return Link(near, far_end, min(rates, default=None))


def _mark_spare_adapters(network: Network, in_use: dict[str, tuple[str, str]]) -> None:
    adapters: dict[str, list[_Adapter]] = defaultdict(list)
    for index, link in enumerate(network.links):
        for end, far in link.both_ways():
            if network.elements[end.element].kind == "node":
                is_spare = in_use.get(end.element) != (far.element, end.port)
                adapters[end.element].append(_Adapter(is_spare, end.port, index))
    for choices in adapters.values():
        for index in (spare.link_number for spare in sorted(choices)[1:]):
            network.links[index] = network.links[index]._replace(in_use=False)


def rate_text(rate_bps: int | None) -> str:
    if not rate_bps:
        return "unknown rate"
    return f"{rate_bps / 1e9:g} Gbit/s" if rate_bps >= 1e9 else f"{rate_bps / 1e6:g} Mbit/s"
