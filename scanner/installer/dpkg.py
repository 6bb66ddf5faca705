"""Diversions, which make an update of ARC's package replace NAME.stock and leave our link."""

from __future__ import annotations

import re
import shutil
from functools import partial

from backends import process
from scanner.installer.changes import Change
from scanner.installer.state import AREX_MARK, STOCK_SUFFIX

_OURS = "arcscan"


class Diversions:
    """Those in one directory, by file name. dpkg allows a file only one, whoever made it."""

    def __init__(self, directory: str) -> None:
        self.ours: set[str] = set()
        self.others: set[str] = set()
        if shutil.which("dpkg-divert"):
            line = rf"^(?:local )?diversion of {re.escape(directory)}/([^/\s]+) to (.*)$"
            for name, rest in re.findall(line, _dpkg_divert("--list"), re.M):
                (self.ours if rest.endswith(f" by {_OURS}") else self.others).add(name)


def installed_arex_in(directory: str) -> bool:
    """Whether it is dpkg that will update the directory. Having the program does not say so."""
    if not shutil.which("dpkg-query"):
        return False
    return not process.run(["dpkg-query", "--search", f"{directory}/{AREX_MARK}"]).status


def divert(path: str) -> Change:
    return Change("divert", path, partial(_change, "--add", path))


def undivert(path: str) -> Change:
    return Change("undivert", path, partial(_change, "--remove", path))


def _change(verb: str, path: str) -> None:
    # Its own renaming would leave A-REX without a scanner for a moment.
    _dpkg_divert("--package", _OURS, "--no-rename", "--divert", path + STOCK_SUFFIX, verb, path)


def _dpkg_divert(*arguments: str) -> str:
    return process.run(["dpkg-divert", *arguments]).checked()
