"""Whose scanner A-REX would start. scanner.installer changes that.

In ARC's data directory, our files are in `arcscan.d`. The name that ARC knows each of them by is
a link into there, and what had that name before is kept beside it as NAME.stock.
"""

from __future__ import annotations

import os
from enum import Enum

from scanner.arc.environment import arc_prefix

OUR_DIRECTORY = "arcscan.d"
STOCK_SUFFIX = ".stock"
# ARC's client makes the directory too, so A-REX is known by a file.
AREX_MARK = "scan_common.sh"


class InstallState(Enum):
    OURS = "ours"
    STOCK = "stock"  # never installed
    REVERTED = "reverted"  # an update of ARC has put the stock scanner back
    NO_ARC = "no_arc"


def installed_state(lrms: str) -> InstallState:
    directory, name = data_directory(), scanner_name(lrms)
    path = f"{directory}/{name}"
    if is_our_scanner(path):
        return InstallState.OURS
    if not os.path.exists(path) and not has_arc(directory):
        return InstallState.NO_ARC
    traces = (f"{directory}/{OUR_DIRECTORY}/{name}", path + STOCK_SUFFIX)
    return InstallState.REVERTED if any(map(os.path.lexists, traces)) else InstallState.STOCK


def data_directory() -> str:
    """Where A-REX looks, provided that the site's environment has been adopted."""
    return os.path.abspath(os.path.join(arc_prefix(), "share/arc"))


def scanner_name(lrms: str) -> str:
    return f"scan-{'SLURM' if lrms.lower() == 'slurm' else lrms}-job"


def has_arc(directory: str) -> bool:
    return os.path.exists(f"{directory}/{AREX_MARK}")


def is_our_scanner(path: str) -> bool:
    """True also of a console script that somebody has linked or copied there."""
    try:
        with open(path, "rb") as file:
            return b"from scanner.cli.scan import " in file.read(4096)
    except OSError:
        return False
