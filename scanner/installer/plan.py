"""What `install` and `uninstall` have left to do.

A plan is made from what is on the disk, in an order that leaves A-REX a working scanner after
every step. So an interrupted run, or an update of ARC, needs only another run.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from functools import partial
from typing import NamedTuple

from backends.base import ConfigError
from scanner.installer import dpkg, systemd
from scanner.installer.changes import Change, File, Link, found_at, is_same_file, keep, put, remove
from scanner.installer.state import OUR_DIRECTORY, STOCK_SUFFIX, is_our_scanner

_DRAFT = ".draft"
_SCANNERS = "scan-*-job"


class _Paths(NamedTuple):
    path: str  # which ARC uses
    ours: str
    stock: str


class DataDirectory:
    def __init__(self, path: str) -> None:
        self.path = path
        self._ours = f"{path}/{OUR_DIRECTORY}"
        self._draft = f"{self._ours}/{_DRAFT}"
        self._unit = f"{self._ours}/{systemd.UNIT}"
        self._diversions = dpkg.Diversions(path)

    def install(
        self, files: Mapping[str, File | Link], unit: bool = False, divert: bool = False
    ) -> Iterator[Change]:
        """A unit or diversions that are there already are kept up, whether asked for or not."""
        if not os.path.isdir(self._ours):
            yield Change("create", self._ours, partial(os.mkdir, self._ours, 0o755))
        for name, content in files.items():
            yield from self._place(name, content, divert or bool(self._diversions.ours))
        for name in self._placed():
            if name not in files:
                yield from self._take_out(name)
        if unit or os.path.exists(self._unit):
            yield from systemd.install(self._unit, self._draft)

    def refresh(
        self, files: Mapping[str, File | Link], unit: bool = False, divert: bool = False
    ) -> Iterator[Change]:
        """As `install`, but a batch system whose scanner was never switched stays as it is."""
        if os.path.isdir(self._ours):
            placed = self._placed()
            wanted = [name for name in files if name in placed or not fnmatch(name, _SCANNERS)]
            yield from self.install({name: files[name] for name in wanted}, unit, divert)

    def uninstall(self) -> Iterator[Change]:
        if os.path.isdir(self._ours):
            yield from systemd.uninstall(self._unit)
        for name in self._placed():
            yield from self._take_out(name)
        if os.path.isdir(self._ours):
            yield from remove(self._draft)
            yield Change("remove", self._ours, partial(os.rmdir, self._ours))

    def _place(self, name: str, content: File | Link, divert: bool) -> Iterator[Change]:
        path, ours, stock = self._paths(name)
        is_arcs = os.path.lexists(path) and not self._is_ours(name)
        stock_is_taken = os.path.lexists(stock) and not os.path.lexists(ours)
        if is_arcs and stock_is_taken and not is_same_file(path, stock):
            raise ConfigError(f"{stock} is not arcscan's, and is in the way: rename it")
        # First, because from now on it is the record that the other two names are ours to change.
        yield from put(ours, content, self._draft)
        if is_arcs:
            yield from keep(path, stock, self._draft)
        # Under the site's own diversion, dpkg leaves the name alone already.
        if divert and name not in self._diversions.ours | self._diversions.others:
            yield dpkg.divert(path)
        yield from put(path, Link(f"{OUR_DIRECTORY}/{name}"), self._draft)

    def _take_out(self, name: str) -> Iterator[Change]:
        path, ours, stock = self._paths(name)
        if os.path.lexists(path) and not self._is_ours(name):
            # An update has put ARC's file back, and what we kept is older.
            yield from remove(stock)
        elif os.path.lexists(stock):
            yield Change("restore", path, partial(os.rename, stock, path))
        else:
            yield from remove(path)
        if name in self._diversions.ours:
            yield dpkg.undivert(path)
        yield from remove(ours)

    def _placed(self) -> list[str]:
        """The names that are or were ours, with `arcscan` after the scripts that run it."""
        recorded = os.listdir(self._ours) if os.path.isdir(self._ours) else []
        present = os.listdir(self.path) if os.path.isdir(self.path) else []
        scanners = [name for name in present if fnmatch(name, _SCANNERS) and self._is_ours(name)]
        names = {*recorded, *scanners, *self._diversions.ours} - {_DRAFT, systemd.UNIT}
        return sorted(names, key=str.lower, reverse=True)

    def _is_ours(self, name: str) -> bool:
        path = f"{self.path}/{name}"
        return found_at(path) == Link(f"{OUR_DIRECTORY}/{name}") or is_our_scanner(path)

    def _paths(self, name: str) -> _Paths:
        path = f"{self.path}/{name}"
        return _Paths(path, f"{self._ours}/{name}", path + STOCK_SUFFIX)
