"""HTCondor's Python bindings, which block with the GIL held: load them only in a process.call()."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from backends import process
from backends.base import BackendUnavailable

# The first release of each series whose FS authentication names the server's address.
_FIRST_WITH_CHANNEL_BINDING = {(24, 0): 22, (24, 12): 22, (25, 0): 12}
_CHANNEL_BINDING = "SEC_FS_ENFORCE_CHANNEL_BINDING"


def load_bindings(options: Mapping[str, str]) -> Any:
    """The htcondor2 module, which reads the pool's configuration as it is imported."""
    if "condor_config" in options:
        os.environ["CONDOR_CONFIG"] = options["condor_config"]
    if "condor_bin_path" in options:
        os.environ["PATH"] = f"{options['condor_bin_path']}:{os.environ.get('PATH', os.defpath)}"
    import htcondor2

    return htcondor2


def local_schedd(htcondor: Any) -> Any:
    return htcondor.Schedd(locate_schedd(htcondor))


def locate_schedd(htcondor: Any) -> Any:
    """The ad of the schedd that ARC submits to. It goes stale when that restarts."""
    if htcondor.param.get("SCHEDD_HOST"):  # which only the collector can locate
        prepare_for_own_collector(htcondor)
    location = htcondor.Collector().locate(htcondor.DaemonType.Schedd)
    _authenticate_like(htcondor, location["CondorVersion"])
    return location


def prepare_for_own_collector(htcondor: Any) -> None:
    """Goes by this host's master, which is there while the schedd is down, or else by its tools."""
    if os.path.exists(htcondor.param.get("MASTER_ADDRESS_FILE") or ""):
        with suppress(htcondor.HTCondorException):
            master = htcondor.Collector().locate(htcondor.DaemonType.Master)
            _authenticate_like(htcondor, master["CondorVersion"])
            return
    with suppress(BackendUnavailable):
        _authenticate_like(htcondor, process.run(["condor_version"], deadline_s=5).checked())


def _authenticate_like(htcondor: Any, condor_version: str) -> None:
    """Current bindings refuse an older daemon. Do as its own tools do, unless the site objects."""
    if not (has_channel_binding(condor_version) or htcondor.param.get(_CHANNEL_BINDING)):
        htcondor.param[_CHANNEL_BINDING] = "false"


def has_channel_binding(condor_version: str) -> bool:
    major, minor, patch = (int(part) for part in condor_version.split()[1].split("."))
    first_patch = _FIRST_WITH_CHANNEL_BINDING.get((major, minor))
    return (major, minor) >= (25, 12) if first_patch is None else patch >= first_patch
