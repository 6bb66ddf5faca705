"""A network as a tree, as Graphviz text and as plain data."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

from backends.oar.topology.graph import Topology
from backends.oar.topology.links import End, Link, rate_text
from backends.text import natural, one_line

_SHAPES = {"node": "ellipse", "server": "ellipse", "other": "plaintext", "router": "hexagon"}


class _Branch(NamedTuple):
    vertex: str
    text: str


def tree(topology: Topology) -> str:
    """Each element once, under the line card or device that its fastest uplink reaches."""
    below: dict[str, list[_Branch]] = defaultdict(list)  # by vertex
    tops = list(topology.roots)
    for name in sorted(topology.elements, key=natural):
        uplinks = topology.uplinks(name)
        if not uplinks:
            tops += [] if topology.forwards(name) else [name]
            continue
        link, *slower = uplinks
        above = link.far
        holder = _vertex(above)
        if holder != above.element and holder not in below:
            below[above.element].append(_Branch(holder, f"line card {above.card}"))
        others = "".join(f"; also to {other.far.element}" for other in slower)
        text = f"{_title(topology, name)}: {rate_text(link.rate_bps)} on {_port(above)}{others}"
        below[holder].append(_Branch(name, text))
    lines = []
    stack = [(name, _title(topology, name), "", "") for name in reversed(tops)]
    while stack:
        key, text, branch, indent = stack.pop()
        lines.append(branch + one_line(text))
        children = sorted(below.get(key, ()), key=lambda child: natural(child.text), reverse=True)
        for position, (child, text) in enumerate(children):
            mark, line = ("├─ ", "│  ") if position else ("└─ ", "   ")
            stack.append((child, text, indent + mark, indent + line))
    return "\n".join(lines)


def dot(topology: Topology) -> str:
    lines = ["graph network {", "  rankdir=LR;"]
    for name, element in topology.elements.items():
        style = "solid" if element.described else "dashed"
        lines.append(f"  {_quoted(name)} [shape={_SHAPES.get(element.kind, 'box')} style={style}];")
    for device, card in _cards(topology):
        vertex = _quoted(_vertex(End(device, "", card)))
        lines.append(f'  {vertex} [shape=box style=rounded label="line card {card}"];')
        lines.append(f"  {_quoted(device)} -- {vertex};")
    for link in topology.links:
        joined = " -- ".join(_quoted(_vertex(end)) for end in link.ends)
        style = "solid" if link.in_use else "dotted"
        lines.append(f'  {joined} [label="{rate_text(link.rate_bps)}" style={style}];')
    return "\n".join([*lines, "}"])


def data(topology: Topology) -> dict[str, Any]:
    return {
        "elements": [element._asdict() for element in topology.elements.values()],
        "line_cards": [{"device": device, "card": card} for device, card in _cards(topology)],
        "links": [link_data(link) for link in topology.links],
        "roots": topology.roots,
        "warnings": topology.warnings,
    }


def link_data(link: Link) -> dict[str, Any]:
    ends = [end._asdict() for end in link.ends]
    return {"ends": ends, "rate_bps": link.rate_bps, "in_use": link.in_use}


def link_row(link: Link) -> list[str]:
    near, far = link.near, link.far
    return [near.element, _port(near), far.element, _port(far), rate_text(link.rate_bps)]


def _cards(topology: Topology) -> list[tuple[str, int]]:
    ends = (end for link in topology.links for end in link.ends)
    return sorted({(end.element, end.card) for end in ends if end.card is not None})


def _vertex(end: End) -> str:
    return end.element if end.card is None else f"{end.element} card {end.card}"


def _port(end: End) -> str:
    return f"{end.port} ({', '.join(end.members)})" if end.members else end.port or "?"


def _title(topology: Topology, name: str) -> str:
    element = topology.elements[name]
    missing = ", not described" if topology.forwards(name) and not element.described else ""
    return name if element.kind == "node" else f"{name} ({element.kind}{missing})"


def _quoted(text: str) -> str:
    return '"' + one_line(text).replace("\\", "\\\\").replace('"', '\\"') + '"'
