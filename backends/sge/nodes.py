"""Reads `qhost -q -xml`."""

from __future__ import annotations

from xml.etree import ElementTree

from backends.base import BackendUnavailable, Node

# The other letters (a, A, S, P) are for a queue that is only busy.
_CLOSED = {
    "u": "unreachable",
    "E": "in error",
    "d": "disabled",
    "D": "disabled by a calendar",
    "s": "suspended",
    "C": "suspended by a calendar",
    "c": "ambiguously configured",
    "o": "orphaned",
}


def parse_hosts(xml: str) -> dict[str, Node]:
    """A host is usable while any of its queues is open."""
    try:
        hosts = ElementTree.fromstring(xml).findall("host")
    except ElementTree.ParseError as error:
        raise BackendUnavailable(f"qhost's answer is not XML: {error}") from None
    nodes = {}
    for host in hosts:
        codes = {
            queue.get("name"): queue.findtext("queuevalue[@name='state_string']", "")
            for queue in host.findall("queue")
        }
        closed = {
            name: why
            for name, code in codes.items()
            if (why := " and ".join(words for letter, words in _CLOSED.items() if letter in code))
        }
        usable = len(closed) < len(codes)
        state = "ok" if usable else ",".join(sorted(set(codes.values()))) or "no queues"
        reason = "; ".join(f"queue {name} is {why}" for name, why in closed.items())
        nodes[host.get("name", "")] = Node(usable, state, reason)
    nodes.pop("global", None)
    return nodes
