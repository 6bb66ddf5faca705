"""What there is to install."""

from __future__ import annotations

import os
import sys
import sysconfig
from pathlib import Path

import scanner
from backends import registry
from backends.base import ConfigError
from scanner.installer.changes import File, Link
from scanner.installer.state import scanner_name

# A file comes after those that it uses.
_OAR_FILES = {
    "configure-oar-env.sh": 0o644,
    "OARmod.pm": 0o644,
    "cancel-oar-job": 0o755,
    "submit-oar-job": 0o755,
}
_LAUNCHER = """\
#!{python} -I
# Written by `arcscan install`. With -I, neither PYTHONPATH nor any directory outside the
# environment is searched for modules.
from scanner.cli.scan import scan

raise SystemExit(scan({lrms!a}))
"""
# What Linux before 5.1 reads of a script's first line, less `#!` and ` -I`.
_LONGEST_INTERPRETER = 122


def data_files() -> dict[str, File | Link]:
    """By name, what goes in ARC's data directory."""
    files: dict[str, File | Link] = {"arcscan": Link(command())}
    for name, mode in _OAR_FILES.items():
        files[name] = File((shipped("libexec") / name).read_bytes(), mode)
    for name in map(scanner_name, [*registry.BACKENDS, *registry.installed("arcscan.backends")]):
        lrms = name.removeprefix("scan-").removesuffix("-job")
        files[name] = File(os.fsencode(_LAUNCHER.format(python=_interpreter(), lrms=lrms)), 0o755)
    return files


def command() -> str:
    return os.path.join(sysconfig.get_path("scripts"), "arcscan")


def shipped(directory: str) -> Path:
    """Where libexec/ or etc/ is."""
    checkout = Path(scanner.__file__).parent.parent
    if (checkout / "libexec/OARmod.pm").exists():
        return checkout / directory
    return Path(sysconfig.get_path("data"), "share/arcscan", directory)


def is_repaired_by_rpm(directory: str) -> bool:
    """Whether we came as the RPM, whose trigger runs after each update of this directory."""
    return directory == "/usr/share/arc" and os.path.exists(f"{sys.prefix}/installed-by-rpm")


def _interpreter() -> str:
    # Any of python, python3 and python3.X may have started us; the launchers must not depend on it.
    python = f"{sys.prefix}/bin/python" if sys.prefix != sys.base_prefix else sys.executable
    if len(python.split()) > 1 or len(os.fsencode(python)) > _LONGEST_INTERPRETER:
        raise ConfigError(
            f"{python} cannot be a script's interpreter: install arcscan at a path that has no "
            f"spaces and at most {_LONGEST_INTERPRETER} bytes"
        )
    return python
