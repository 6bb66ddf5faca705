"""The site's environment, which A-REX's start script hands down to a scanner."""

from __future__ import annotations

import os

from backends import process
from backends.base import BackendUnavailable, ConfigError

_DIRECTORIES = ("/etc/sysconfig", "/etc/default")
_SOURCE_THEN_PRINT = 'for file; do . "$file" >&2; done; exec /usr/bin/env -0'
_THE_SHELLS_OWN = {"_", "SHLVL", "PWD", "OLDPWD", "LC_ALL"}


def arc_prefix() -> str:
    return os.environ.get("ARC_LOCATION") or "/usr"


def started_by_arex() -> bool:
    try:
        with open(f"/proc/{os.getppid()}/comm") as name:
            return name.read() == "arched\n"
    except OSError:
        return False


def adopt_site_environment() -> None:
    """Take on what the site's files export, so that we ask the cluster that A-REX submits to."""
    files = []
    for name in ("nordugrid", "arc-arex"):
        paths = (f"{directory}/{name}" for directory in _DIRECTORIES)
        files += [path for path in paths if os.access(path, os.R_OK)][:1]
    if not files or started_by_arex():
        return
    try:
        printed = process.run(["/bin/bash", "-c", _SOURCE_THEN_PRINT, "bash", *files]).checked()
    except BackendUnavailable as error:
        raise ConfigError(f"cannot load {' and '.join(files)}: {error}") from None
    for name, _, value in (entry.partition("=") for entry in printed.split("\0")):
        if name and name not in _THE_SHELLS_OWN:
            os.environ[name] = value
