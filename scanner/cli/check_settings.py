"""`arcscan check-settings`, for Puppet's `validate_cmd` and Ansible's `validate`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from backends.commands import Command, Context, Report


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", help="default: as for --settings")
    parser.epilog = "It exits with 2 if the file has a mistake, and names it on standard error."


def _check(args: Namespace, _context: Context) -> Iterator[Report]:
    from scanner.cli.scheduled import parse_scheduled
    from scanner.reports.check_settings import mistakes_in
    from scanner.settings import DEFAULT_PATH, settings_path

    path = settings_path(args.file or args.settings) or DEFAULT_PATH
    mistakes = mistakes_in(path, parse_scheduled)
    shown = [] if mistakes else [f"{path} is valid."]
    yield Report({"file": path, "mistakes": mistakes}, shown, mistakes, 2 if mistakes else 0)


COMMAND = Command(
    "Check a settings file. It needs neither ARC nor a batch system.", _add_arguments, _check
)
