"""Finds backends and command groups. Installed packages are scanned only when they matter."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

from backends.base import Backend, ConfigError

BACKENDS = {
    "condor": "backends.condor.backend:CondorBackend",
    "fork": "backends.fork.backend:ForkBackend",
    "oar": "backends.oar.backend:OarBackend",
    "pbs": "backends.pbs.backend:PbsBackend",
    "pbspro": "backends.pbs.backend:PbsProBackend",
    "sge": "backends.sge.backend:SgeBackend",
    "slurm": "backends.slurm.backend:SlurmBackend",
}
# A site may have installed a backend of its own under one of these names, and keeps it.
_REPLACEABLE = "pbs", "pbspro"
# Each target is a mapping from a command's name to its backends.commands.Command.
COMMAND_GROUPS = {
    "condor": "backends.condor.commands:COMMANDS",
    "glidein": "backends.condor.glidein.commands:COMMANDS",
    "oar": "backends.oar.commands:COMMANDS",
}


def backend_class(name: str) -> type[Backend]:
    target = BACKENDS.get(name.lower())
    if target is None or name.lower() in _REPLACEABLE:
        target = installed("arcscan.backends").get(name, target)
    if target is None:
        raise ConfigError(f"no backend for the batch system {name!r}")
    found: type[Backend] = load(target)
    return found


def load(target: str) -> Any:
    module, _, attribute = target.partition(":")
    return getattr(import_module(module), attribute)


def installed(group: str) -> dict[str, str]:
    """What other packages offer under an entry-point group."""
    from importlib.metadata import entry_points

    if sys.version_info < (3, 10):
        return {point.name: point.value for point in entry_points().get(group, ())}
    return {point.name: point.value for point in entry_points(group=group)}
