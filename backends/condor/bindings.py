"""HTCondor's Python bindings, which block with the GIL held: load them only in a process.call()."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any


def load_bindings(options: Mapping[str, str]) -> Any:
    """The htcondor2 module, which reads the pool's configuration as it is imported."""
    if "condor_config" in options:
        os.environ["CONDOR_CONFIG"] = options["condor_config"]
    import htcondor2

    return htcondor2
