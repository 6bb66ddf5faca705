"""`arcscan oar ...`: two reports for people, and what the scripts in libexec call."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial

from backends.base import ConfigError
from backends.commands import Command, Context, Report, Table
from backends.oar.sources import SOURCES, open_source
from backends.text import count_argument, duration_argument, parse_duration

_positive = partial(count_argument, above_zero=True)


def _planning_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--source", choices=SOURCES, help="how to ask OAR (default: as in the settings)")
    add("--ignore-besteffort", action="store_true", help="count jobs that OAR pre-empts as absent")
    add(
        "--span",
        type=duration_argument,
        default="24h",
        metavar="TIME",
        help="how far the chart looks (default: 24h)",
    )
    views = parser.add_mutually_exclusive_group().add_argument
    views("--svg", action="store_true", help="draw the chart in SVG")
    views("--need", type=_positive, metavar="HOSTS", help="say when this many hosts are first free")
    add(
        "--for",
        dest="duration",
        type=duration_argument,
        metavar="TIME",
        help="for how long they are needed, such as 2h",
    )


def _planning(args: Namespace, context: Context) -> Iterator[Report]:
    from backends.oar.planning.command import report

    yield report(args, context.options)


def _topology_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", help="a reference repository, or a site in one")
    views = parser.add_mutually_exclusive_group().add_argument
    views("--dot", action="store_true", help="print the graph for Graphviz")
    views("--path", nargs=2, metavar=("A", "B"), help="show the route and its bottleneck")
    views("--hosts", metavar="A,B,C", help="name the closest device that these share")


def _topology(args: Namespace, context: Context) -> Iterator[Report]:
    from backends.oar.topology import load_topology

    topology = load_topology(args.directory)
    from backends.oar.topology.command import report

    yield report(topology, args)


def _submit_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("script", help="a bash script that the nodes can read; the job starts in its directory")
    add("--output", required=True, metavar="FILE", help="gets the script's own output and errors")
    add("--queue", default="", help="(default: OAR's)")
    add("--name", default="", help="the job's name in OAR")
    add("--cores", type=_positive, default=1, metavar="N", help="in all (default: 1)")
    add("--cores-per-node", type=_positive, metavar="N", help="(default: wherever they are free)")
    add("--exclusive", action="store_true", help="take whole nodes")
    add("--wall-time", dest="wall_s", type=_positive, metavar="SECONDS", help="(default: OAR's)")
    add("--cpu-time", dest="cpu_s", type=_positive, metavar="SECONDS", help="if no wall time")


def _submit(args: Namespace, context: Context) -> Iterator[Report]:
    from backends.oar.control import Request, submit

    request = Request(**{field: getattr(args, field) for field in Request._fields})
    job_id = submit(context.options, request)
    yield Report({"id": job_id}, [str(job_id)])


def _cancel_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", type=_positive, help="the id under which the job was submitted")
    parser.add_argument(
        "--patience",
        type=partial(duration_argument, parse=parse_duration),
        default="30m",
        metavar="TIME",
        help="with an OAR that is down (default: 30m)",
    )


def _cancel(args: Namespace, context: Context) -> Iterator[Report]:
    from backends.oar.control import cancel

    deleted = cancel(context.options, args.id, args.patience)
    shown = [f"Deleted OAR job {each}" for each in deleted] or [f"OAR job {args.id} is not live"]
    yield Report({"deleted": deleted}, ["\n".join(shown)])


def _info(args: Namespace, context: Context) -> Iterator[Report]:
    import json

    from backends.oar.information import lrms_info

    try:
        asked = json.loads(("" if sys.stdin.isatty() else sys.stdin.read().strip()) or "{}")
        users = {name: list(map(str, names)) for name, names in asked.get("queues", {}).items()}
        local_ids = list(map(str, asked.get("jobs", ())))
    except (ValueError, TypeError, AttributeError, RecursionError):
        form = '{"queues": {"QUEUE": ["USER"]}, "jobs": ["ID"]}'
        raise ConfigError(f"standard input is not JSON like {form}") from None
    info = lrms_info(open_source(context.options), users, local_ids)
    yield Report(info, [Table(["FIGURE", "VALUE"], info["cluster"].items())])


COMMANDS = {
    "planning": Command(
        "when hosts, VLANs and subnets are busy and free", _planning_arguments, _planning
    ),
    "topology": Command(
        "the network in a Grid'5000-style reference repository", _topology_arguments, _topology
    ),
    "submit": Command(
        "submit a script, for submit-oar-job", _submit_arguments, _submit, internal=True
    ),
    "cancel": Command(
        "delete a job's last attempt, for cancel-oar-job", _cancel_arguments, _cancel, internal=True
    ),
    "info": Command(
        "the figures that ARC publishes, for OARmod.pm", lambda parser: None, _info, internal=True
    ),
}
