"""Questions about a network: who is above whom, and which way traffic goes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import networkx

from backends.base import ConfigError
from backends.oar.topology.links import ENDPOINTS, Link, Network


class Route(NamedTuple):
    links: list[Link]  # each with its ends in the order of travel
    rate_bps: int | None
    bottleneck: str  # the slowest link or backplane that has a known rate


class Topology:
    def __init__(self, network: Network) -> None:
        self.elements, self.links, self.warnings = network.elements, network.links, network.warnings
        # It has the fastest of parallel links, and leads into no host, since none forwards.
        self._graph: networkx.DiGraph[str] = networkx.DiGraph()
        self._graph.add_nodes_from(self.elements)
        self._link: dict[tuple[str, str], Link] = {}
        for link in sorted(self.links, key=lambda link: link.rate_bps or 0):
            for near, far in link.both_ways() if link.in_use else ():
                self._link[near.element, far.element] = link._replace(near=near, far=far)
                if self.forwards(far.element):
                    self._graph.add_edge(near.element, far.element)
        self._by_name: dict[str, set[str]] = defaultdict(set)
        for name, element in self.elements.items():
            for known_as in (name, name.partition(".")[0], *element.aliases):
                self._by_name[known_as.lower()].add(name)
        self.roots: list[str] = []
        self._depth: dict[str, int] = {}
        self._find_roots()

    def forwards(self, name: str) -> bool:
        return self.elements[name].kind not in ENDPOINTS

    def find(self, name: str) -> str:
        """The element that a short or fully qualified name means."""
        if name in self.elements:
            return name
        labels = name.strip().lower().split(".")
        for length in range(len(labels), 0, -1):
            found = sorted(self._by_name.get(".".join(labels[:length]), ()))
            if len(found) > 1:
                raise ConfigError(f"{name} may be any of {', '.join(found)}")
            if found:
                return found[0]
        raise ConfigError(f"the repository has no host or device {name!r}")

    def uplinks(self, name: str) -> list[Link]:
        """The links that lead from an element towards its root, the fastest first."""
        peers = list(self._graph[name])
        top = min((self._depth[peer] for peer in peers), default=0)
        if self.forwards(name) and top >= self._depth[name]:
            return []
        links = [self._link[name, peer] for peer in sorted(peers) if self._depth[peer] == top]
        return sorted(links, key=lambda link: -(link.rate_bps or 0))

    def shared_device(self, hosts: Sequence[str]) -> str | None:
        """The lowest device above all of the hosts. None if one is unknown or cut off."""
        try:
            above = [self._devices_above(self.find(host)) for host in hosts]
        except ConfigError:
            return None
        shared = set.intersection(*above) if above else set()
        return max(sorted(shared), key=self._depth.__getitem__, default=None)

    def route(self, source: str, target: str) -> Route | None:
        """Of the routes with the fewest hops, the fastest."""
        source, target = self.find(source), self.find(target)
        graph = self._graph.copy()
        graph.add_edges_from((peer, target) for peer in self._graph[target])
        best = {source: Route([], None, "")}
        layers = list(networkx.bfs_layers(graph, [source]))
        for earlier, layer in zip(map(set, layers), layers[1:]):
            for name in layer:
                lasts = sorted(earlier.intersection(graph.predecessors(name)))
                ways = (self._extend(best[last], last, name) for last in lasts)
                best[name] = max(ways, key=lambda way: way.rate_bps or 0)
        return best.get(target)

    def _extend(self, route: Route, last: str, name: str) -> Route:
        link = self._link[last, name]
        crossed_bps = self.elements[last].backplane_bps if route.links else None
        for rate_bps, what in (
            (crossed_bps, f"the backplane of {last}"),
            (link.rate_bps, f"the link from {last} to {name}"),
        ):
            if rate_bps and (route.rate_bps is None or rate_bps < route.rate_bps):
                route = route._replace(rate_bps=rate_bps, bottleneck=what)
        return route._replace(links=[*route.links, link])

    def _devices_above(self, name: str) -> set[str]:
        seen, edge = {name}, {name}
        while edge:
            edge = {link.far.element for each in edge for link in self.uplinks(each)} - seen
            seen |= edge
        return set(filter(self.forwards, seen))

    def _find_roots(self) -> None:
        """In each part of the network: the backbone, or else a router, or else the middle."""
        devices = self._graph.subgraph(filter(self.forwards, self.elements)).to_undirected()

        def rank(name: str) -> int:
            element = self.elements[name]
            ranks = {"virtual": 3, "backbone": 3, "router": 2}
            return ranks.get(element.kind, 1) if element.described else 0

        def depths(name: str) -> dict[str, int]:
            return dict(networkx.single_source_shortest_path_length(devices, name))

        for part in sorted(networkx.connected_components(devices), key=min):
            highest = max(map(rank, part))
            candidates = sorted(name for name in part if rank(name) == highest)
            root = min(candidates, key=lambda name: sum(depths(name).values()))
            self.roots.append(root)
            self._depth.update(depths(root))
