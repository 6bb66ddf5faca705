"""`arcscan oar topology`."""

from __future__ import annotations

from argparse import Namespace

from backends.base import ConfigError
from backends.commands import Report, Table
from backends.oar.topology import views
from backends.oar.topology.graph import Topology
from backends.oar.topology.links import rate_text


def report(topology: Topology, args: Namespace) -> Report:
    if args.path:
        answer = _route(topology, *args.path)
    elif args.hosts is not None:
        answer = _shared(topology, args.hosts.replace(",", " ").split())
    else:
        answer = Report(views.data(topology), [(views.dot if args.dot else views.tree)(topology)])
    return answer._replace(warnings=topology.warnings)


def _route(topology: Topology, source: str, target: str) -> Report:
    route = topology.route(source, target)
    if route is None:
        return Report({"links": None}, [f"No route leads from {source} to {target}."], status=1)
    summary = f"Bottleneck: {rate_text(route.rate_bps)}"
    if route.bottleneck:
        summary += f", {route.bottleneck}"
        if not all(link.rate_bps for link in route.links):
            summary += " (not every link has a known rate)"
    hops = Table(["FROM", "PORT", "TO", "PORT", "RATE"], map(views.link_row, route.links))
    data = {**route._asdict(), "links": [views.link_data(link) for link in route.links]}
    return Report(data, [hops, summary] if route.links else [f"{source} is {target}."])


def _shared(topology: Topology, names: list[str]) -> Report:
    if not names:
        raise ConfigError("--hosts names no host")
    hosts = [topology.find(name) for name in names]
    device = topology.shared_device(hosts)
    shown = device or "These hosts share no device."
    return Report({"hosts": hosts, "device": device}, [shown], status=0 if device else 1)
