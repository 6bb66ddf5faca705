"""`arcscan uninstall`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator

from backends.base import ConfigError
from backends.commands import Command, Context, Report
from scanner.cli.install import add_shared_arguments, carry_out, chosen_directory


def _uninstall(args: Namespace, _context: Context) -> Iterator[Report]:
    from scanner.installer.plan import DataDirectory

    directory = chosen_directory(args)
    if args.data_dir and not os.path.isdir(directory):
        raise ConfigError(f"{directory} is not a directory")
    yield carry_out(args, directory, lambda: DataDirectory(directory).uninstall())


COMMAND = Command(
    "Put the stock scanners back, and remove everything that `install` added.",
    add_shared_arguments,
    _uninstall,
)
