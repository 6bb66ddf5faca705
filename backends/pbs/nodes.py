"""Reads pbsnodes' output."""

from __future__ import annotations

import json

from backends.base import BackendUnavailable, Node
from backends.pbs.qstat import elements
from backends.text import one_line

# The other states are those of a node that is free or only busy.
_CLOSED = {"down", "offline", "unknown", "state-unknown", "stale", "unresolvable", "maintenance"}


def parse_json(text: str) -> dict[str, Node]:
    """From OpenPBS. A host that is split into vnodes is usable while any of them is."""
    hosts: dict[str, Node] = {}
    try:
        for name, vnode in json.loads(text, strict=False).get("nodes", {}).items():
            host = str(vnode.get("resources_available", {}).get("host", name))
            if host not in hosts or not hosts[host].usable:
                hosts[host] = _node(str(vnode["state"]), str(vnode.get("comment", "")))
    except (ValueError, KeyError, AttributeError) as error:
        raise BackendUnavailable(f"pbsnodes' answer is not its usual JSON: {error!r}") from None
    return hosts


def parse_xml(text: str) -> dict[str, Node]:
    """From Torque."""
    if not text.rstrip().endswith("</Data>"):
        raise BackendUnavailable(f"pbsnodes' XML is not whole: {one_line(text[-100:])!r}")
    return {
        node.get("name", ""): _node(node.get("state", "unknown"), node.get("note", ""))
        for node in map(elements, text.split("<Node>")[1:])
    }


def _node(state: str, reason: str) -> Node:
    usable = _CLOSED.isdisjoint(state.lower().replace(" ", "").split(","))
    return Node(usable, one_line(state), one_line(reason))
