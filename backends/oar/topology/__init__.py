"""A site's network, from a reference repository in the format of Grid'5000's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from backends.oar.extras import require

if TYPE_CHECKING:
    from backends.oar.topology.graph import Topology


def load_topology(directory: str) -> Topology:
    """Raises ConfigError if the directory describes no network. Lesser faults become warnings."""
    require("networkx", "topology")
    from backends.oar.topology.graph import Topology
    from backends.oar.topology.links import connect
    from backends.oar.topology.repository import read_repository

    return Topology(connect(read_repository(directory)))
