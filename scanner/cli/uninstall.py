"""`arcscan uninstall`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator

from backends.base import ConfigError
from backends.commands import Command, Context, Report
from scanner.cli.install import add_shared_arguments, carry_out, chosen_directory
from scanner.site import Site


def _uninstall(args: Namespace, _context: Context) -> Iterator[Report]:
    from scanner.installer.changes import Change, remove
    from scanner.installer.plan import DataDirectory
    from scanner.installer.what_next import WhatNext

    directory = chosen_directory(args)
    if args.data_dir and not os.path.isdir(directory):
        raise ConfigError(f"{directory} is not a directory")
    site = Site(args.config, args.settings)
    try:
        metrics_file, warnings = site.settings.metrics_file, []
    except ConfigError as error:  # which must not bar the way back
        metrics_file, warnings = "", [f"if there is a metrics_file, remove it yourself: {error}"]

    def plan() -> Iterator[Change]:
        yield from DataDirectory(directory).uninstall()
        # Its figures would raise alerts for ever. Last, because only now is it written no more.
        yield from remove(metrics_file)

    report = carry_out(args, directory, plan, WhatNext(site, directory).after_uninstall)
    yield report._replace(warnings=warnings)


COMMAND = Command(
    "Put the stock scanners back, and remove what `install` added and the metrics file.",
    add_shared_arguments,
    _uninstall,
)
