"""The unit. A copy among our files is the record that it was asked for."""

from __future__ import annotations

import os
from collections.abc import Iterator
from glob import glob

from backends import process
from backends.base import ConfigError
from scanner.installer import product
from scanner.installer.changes import Change, File, found_at, put, remove

UNIT = "arcscan.service"
UNIT_DIRECTORY = "/etc/systemd/system"
PACKAGED_UNIT = f"/usr/lib/systemd/system/{UNIT}"
RUNNING_MARK = "/run/systemd/system"

_HEADER = b"# Written by `arcscan install`. Change it with `systemctl edit arcscan`.\n"


def install(record: str, record_draft: str) -> Iterator[Change]:
    path = f"{UNIT_DIRECTORY}/{UNIT}"
    if not os.path.isdir(UNIT_DIRECTORY):
        raise ConfigError(f"this host has no systemd: {UNIT_DIRECTORY} is missing")
    if os.path.lexists(path) and not _is_ours(path):
        raise ConfigError(f"{path} is not arcscan's, and is in the way: move it")
    template = (product.shipped("etc") / UNIT).read_bytes()
    command = os.fsencode(product.command().replace("%", "%%"))
    unit = File(_HEADER + template.replace(b"=/usr/bin/arcscan ", b"=%s " % command))
    yield from put(record, unit, record_draft)
    yield from put(path, unit, f"{path}.draft")
    if found_at(path) != unit:
        yield from _tell_systemd("reload", "daemon-reload")


def uninstall(record: str) -> Iterator[Change]:
    """A package's unit is stopped too, or it would go on scanning beside the stock scanner."""
    path = f"{UNIT_DIRECTORY}/{UNIT}"
    if _is_ours(path) or (os.path.exists(PACKAGED_UNIT) and not os.path.lexists(path)):
        yield from _tell_systemd("stop", "stop", UNIT)
        for enabled in glob(f"{UNIT_DIRECTORY}/*.wants/{UNIT}"):
            yield from remove(enabled)
        yield from remove(path)
    if os.path.exists(record):
        yield from remove(f"{path}.draft")
        yield from _tell_systemd("reload", "daemon-reload")
        yield from remove(record)


def _is_ours(path: str) -> bool:
    found = found_at(path)
    return isinstance(found, File) and found.content.startswith(_HEADER)


def _tell_systemd(action: str, *arguments: str) -> Iterator[Change]:
    if os.path.isdir(RUNNING_MARK):
        yield Change(action, UNIT, lambda: process.run(["systemctl", *arguments]).checked())
