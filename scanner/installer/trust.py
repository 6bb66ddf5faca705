"""A-REX runs the scanner as root, so whoever can change its code is root too."""

from __future__ import annotations

import json
import os
import stat
import sys
from collections.abc import Collection, Iterable, Iterator

from backends import process
from backends.base import ConfigError
from scanner.installer import product

_WHERE_CODE_COMES_FROM = """
import json, sys, backends, scanner
loaded = [line[line.index("/") : -1] for line in open("/proc/self/maps") if "/libpython" in line]
print(json.dumps([*scanner.__path__, *backends.__path__, *sys.path, *loaded]))
"""
# Those of a virtual environment's base lie inside its standard library, but are not searched.
_NOT_IMPORTABLE = ("site-packages", "dist-packages")


def code_paths() -> list[str]:
    """What a launcher runs and may import, according to an interpreter started as it will be."""
    answer = process.run([sys.executable, "-I", "-c", _WHERE_CODE_COMES_FROM])
    if answer.status or not os.path.exists(product.command()):
        raise ConfigError(
            f"arcscan is not installed in {sys.prefix}: pip install it in a virtual environment"
        )
    own = [sys.prefix] if sys.prefix != sys.base_prefix else []
    shipped = [str(product.shipped(directory)) for directory in ("libexec", "etc")]
    searched = json.loads(answer.stdout.splitlines()[-1])
    return [*own, sys.executable, product.command(), *shipped, *searched]


def check(paths: Iterable[str], owners: Collection[int], for_everyone: bool = False) -> None:
    """Refuse unless only the owners can change what the paths lead to, and everything below."""
    inspection = _Inspection(owners, for_everyone)
    for path in paths:
        inspection.tree(path)


class _Inspection:
    def __init__(self, owners: Collection[int], for_everyone: bool) -> None:
        self._owners, self._for_everyone = owners, for_everyone
        self._trees: set[str] = set()
        self._links: set[str] = set()

    def tree(self, path: str) -> None:
        real = self._route(path)
        if real and real not in self._trees:
            self._trees.add(real)
            for entry, status in _walk(real):
                if stat.S_ISLNK(status.st_mode):
                    self.tree(entry)
                else:
                    self._inspect(entry, status)

    def _route(self, path: str) -> str | None:
        """Inspect each directory and link on the way. The real path, if there is anything there."""
        here = "/"
        for name in path.split("/"):
            step = os.path.normpath(os.path.join(here, name))
            if not os.path.lexists(step):
                self._inspect(here, os.lstat(here))  # whoever can write there can create it
                return None
            self._inspect(step, os.lstat(step), passing_through=True)
            if os.path.islink(step) and step not in self._links:
                self._links.add(step)
                self._route(os.path.join(here, os.readlink(step)))
            here = os.path.realpath(step)
        return here

    def _inspect(self, path: str, status: os.stat_result, passing_through: bool = False) -> None:
        mode = status.st_mode
        if status.st_uid not in self._owners:
            raise _unsafe(f"{path} belongs to uid {status.st_uid}", "chown -R root")
        if stat.S_ISLNK(mode) or stat.S_ISCHR(mode):
            return
        # In a sticky directory, such as /var/tmp, others cannot replace what is there.
        if mode & 0o022 and not (passing_through and mode & stat.S_ISVTX):
            who = "everyone" if mode & stat.S_IWOTH else "its group"
            raise _unsafe(f"{path} can be written by {who}", "chmod -R go-w")
        needed = stat.S_IXOTH if stat.S_ISDIR(mode) else stat.S_IROTH
        if self._for_everyone and not mode & needed and "/__pycache__" not in path:
            raise ConfigError(
                f"OAR's scripts run arcscan as each job's owner, who cannot read {path}: "
                "use chmod -R o+rX, or install arcscan under /opt"
            )


def _walk(path: str) -> Iterator[tuple[str, os.stat_result]]:
    status = os.lstat(path)
    yield path, status
    if stat.S_ISDIR(status.st_mode):
        for name in os.listdir(path):
            if name not in _NOT_IMPORTABLE:
                yield from _walk(os.path.join(path, name))


def _unsafe(cause: str, remedy: str) -> ConfigError:
    return ConfigError(
        f"{cause}, and root would run code from there: use {remedy}, or install arcscan under /opt"
    )
