"""`arcscan nodes`."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from backends.base import BackendUnavailable, ConfigError, KnowsNodes, Node
from backends.commands import Command, Context, Gauge, Report, Table
from backends.text import one_line, some
from scanner.cli.tables import labelled
from scanner.cli.times import FORMS, time_argument
from scanner.history.store import Store
from scanner.metrics.black_holes import swallowing_gauge
from scanner.passes.standings import no_answer
from scanner.reports.black_holes import Episode
from scanner.reports.nodes import Endings, Fault, Host, Hosts
from scanner.site import Site

if TYPE_CHECKING:
    from backends.oar.topology.graph import Topology

_MOST_SHOWN = 20
_LONGEST_NAME = 36


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--since",
        metavar="TIME",
        type=time_argument,
        default="1d",
        help=f"count the endings from then (default: 1d): {FORMS}",
    )
    parser.add_argument(
        "--topology",
        metavar="DIR",
        help="a reference repository in Grid'5000's format, to name bad hosts' switch",
    )
    parser.add_argument("--all", action="store_true", help=f"list more than {_MOST_SHOWN} hosts")


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    from backends.oar.topology import load_topology

    site = cast(Site, context)
    topology = load_topology(args.topology) if args.topology else None
    store, backend = Store(site), site.backend
    nodes: Mapping[str, Node] = {}
    outage = ""
    try:
        nodes = backend.node_states() if isinstance(backend, KnowsNodes) else {}
    except BackendUnavailable as error:
        outage = no_answer(error)
    judged = Hosts(nodes)
    for ended in Endings(site, store, args.since.instant).new():
        judged.add(ended)
    hosts = judged.assessed(time.time())
    bad = [host for host in hosts if not host.is_ok]
    shared, unplaced = _shared_devices(topology, bad) if topology else ({}, [])

    holes = [host for host in bad if host.episode]
    summary = (
        f"{len(hosts) - len(bad)} ok, {some(len(holes), 'black hole')}, "
        f"{len(bad) - len(holes)} out of service"
    )
    basis = f"{some(judged.endings, 'ending')} {args.since.words}"
    head = [
        ("Hosts", f"{summary}, from {basis}"),
        *(("Black hole", _swallowing(host)) for host in holes[:_MOST_SHOWN]),
        *(("Shared switch", f"{device}: {', '.join(names)}") for device, names in shared.items()),
    ]
    listed = hosts if args.all else hosts[:_MOST_SHOWN]
    shown: list[Table | str] = [labelled(head)]
    if listed:
        columns = ["Host", "Health", "Done", "Faults", "Batch system"]
        shown.append(Table(columns, map(_row, listed), brief=True))
    if len(listed) < len(hosts):
        shown.append(f"--all lists the other {len(hosts) - len(listed)}, none of which is worse.")
    faults = [
        [one_line(host.name, _LONGEST_NAME), fault.jobs, _fault_words(fault)]
        for host in listed
        for fault in host.faults
    ]
    if faults:
        shown.append(Table(["Host", "Jobs", "Fault"], faults, "Faults", brief=True))
    data = {
        "ok": len(hosts) - len(bad),
        "ko": len(bad),
        "endings": judged.endings,
        "hosts": list(map(_data, hosts)),
        "shared_devices": shared,
    }
    strangers = unplaced and f"the topology does not have {', '.join(unplaced)}"
    warnings = [each for each in (outage, store.problem, strangers) if each]
    yield Report(data, shown, warnings, int(bool(outage)), _gauges(hosts))


def _shared_devices(topology: Topology, bad: list[Host]) -> tuple[dict[str, list[str]], list[str]]:
    """The devices that two or more of the hosts hang from, and the hosts that it does not know."""
    placed, unplaced = [], []
    below: dict[str | None, list[str]] = defaultdict(list)
    for host in bad:
        try:
            below[topology.shared_device([topology.find(host.name)])].append(host.name)
            placed.append(host.name)
        except ConfigError:
            unplaced.append(host.name)
    below[topology.shared_device(placed)] = placed
    return {device: names for device, names in below.items() if device and names[1:]}, unplaced


def _swallowing(host: Host) -> str:
    fault, episode = host.faults[0], cast(Episode, host.episode)
    return (
        f"{host.name} failed {episode.failed} of its last {episode.endings}. "
        f"Job {fault.latest_job}: {fault.latest_words}"
    )


def _fault_words(fault: Fault) -> str:
    """A pilot's finding goes on to say what its test found."""
    return fault.latest_words if fault.latest_words.startswith(fault.kind) else fault.kind


def _health(host: Host) -> str:
    return "black hole" if host.episode else "ok" if host.is_ok else "out of service"


def _row(host: Host) -> list[object]:
    node = host.node
    state = node and node.state + (node.reason and f": {node.reason}")
    health = _health(host)
    return [one_line(host.name, _LONGEST_NAME), health, host.completed, host.failed, state]


def _data(host: Host) -> dict[str, Any]:
    return {
        "host": host.name,
        "ok": host.is_ok,
        "health": _health(host),
        "swallows_jobs": bool(host.episode),
        "completed": host.completed,
        "failed": host.failed,
        "faults": [fault._asdict() for fault in host.faults],
        "node": host.node and host.node._asdict(),
    }


def _gauges(hosts: list[Host]) -> list[Gauge]:
    ok = sum(host.is_ok for host in hosts)
    health = [({"health": "ok"}, ok), ({"health": "ko"}, len(hosts) - ok)]
    return [
        Gauge("arcscan_nodes", "Hosts by health", health),
        swallowing_gauge([host.name for host in hosts if host.episode]),
    ]


COMMAND = Command("which hosts are failing jobs", _add_arguments, _run, has_gauges=True)
