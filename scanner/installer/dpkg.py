"""Diversions, which make an update of ARC's package replace NAME.stock and leave our link."""

from __future__ import annotations

import re
import shutil
from functools import partial

from backends import process
from scanner.installer.changes import Change
from scanner.installer.state import STOCK_SUFFIX


def diverted_in(directory: str) -> set[str]:
    if not shutil.which("dpkg-divert"):
        return set()
    ours = rf"^diversion of {re.escape(directory)}/([^/\s]+) to .* by arcscan$"
    return set(re.findall(ours, _dpkg_divert("--list"), re.M))


def divert(path: str) -> Change:
    return Change("divert", path, partial(_change, "--add", path))


def undivert(path: str) -> Change:
    return Change("undivert", path, partial(_change, "--remove", path))


def _change(verb: str, path: str) -> None:
    # Its own renaming would leave A-REX without a scanner for a moment.
    _dpkg_divert("--package", "arcscan", "--no-rename", "--divert", path + STOCK_SUFFIX, verb, path)


def _dpkg_divert(*arguments: str) -> str:
    return process.run(["dpkg-divert", *arguments]).checked()
