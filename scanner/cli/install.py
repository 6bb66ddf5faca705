"""`arcscan install`, and what `uninstall` shares with it."""

from __future__ import annotations

import fcntl
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

from backends.base import ConfigError
from backends.commands import Command, Context, Report, Table
from scanner.installer.state import OUR_DIRECTORY, data_directory, has_arc
from scanner.site import Site

if TYPE_CHECKING:
    from scanner.installer.changes import Change

_UNPROTECTED = (
    "an update of ARC will put the stock scanner back: run `arcscan install` after each, "
    "or use arcscan's RPM, which does"
)


def add_shared_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--dry-run", action="store_true", help="list the changes, and make none")
    add("--check", action="store_true", help="as --dry-run, and exit with 1 if there are any")
    add("--data-dir", metavar="DIR", help="ARC's (default: $ARC_LOCATION/share/arc, under /usr)")


def chosen_directory(args: Namespace) -> str:
    if args.data_dir:
        return os.path.abspath(str(args.data_dir))
    from scanner.arc.environment import adopt_site_environment

    adopt_site_environment()
    return data_directory()


def carry_out(
    args: Namespace,
    directory: str,
    plan: Callable[[], Iterable[Change]],
    what_next: Callable[[], str],
) -> Report:
    looking = args.dry_run or args.check
    with ExitStack() as stack:
        if os.path.isdir(directory) and not looking:
            _lock(directory, stack)
        changes = list(plan())
        if changes and not looking:
            if os.path.isdir(directory) and not os.access(directory, os.W_OK):
                raise ConfigError(f"cannot write {directory}: run this as root")
            stack.callback(os.umask, os.umask(0o022))
            for change in changes:
                change.apply()
    rows = [(change.action, change.path) for change in changes]
    data = {
        "directory": directory,
        "changed": bool(changes) and not looking,
        "changes": [{"action": action, "path": path} for action, path in rows],
    }
    table = Table(["To do" if looking else "Done", "Path"], rows)
    status = 1 if args.check and changes else 0
    shown: list[Table | str] = [table if rows else f"Nothing to change in {directory}."]
    if not looking and (advice := what_next()):
        shown.append(advice)
    return Report(data, shown, status=status)


def _lock(directory: str, stack: ExitStack) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise ConfigError(f"another process has locked {directory}: try again") from None


def _add_arguments(parser: ArgumentParser) -> None:
    add_shared_arguments(parser)
    add = parser.add_argument
    add("--systemd", action="store_true", help="also install arcscan.service, without enabling it")
    add(
        "--refresh",
        action="store_true",
        help="after an upgrade: renew what is installed, and switch no scanner",
    )
    add(
        "--divert",
        action="store_true",
        help="have dpkg leave our files alone (the default where it has installed A-REX)",
    )


def _install(args: Namespace, context: Context) -> Iterator[Report]:
    from scanner.installer import dpkg, product, trust
    from scanner.installer.plan import DataDirectory
    from scanner.installer.what_next import WhatNext

    directory = chosen_directory(args)
    if not has_arc(directory):
        raise ConfigError(
            f"A-REX's scripts are not in {directory}: install A-REX, or give --data-dir"
        )
    files = product.data_files()
    # An A-REX that is not root's already runs whatever the directory's owner puts there.
    owners = {0, os.stat(directory).st_uid}
    trust.check(trust.code_paths(), owners, for_everyone=_uses_oar(args, context))
    divert = args.divert or dpkg.installed_arex_in(directory)
    plan = DataDirectory.refresh if args.refresh else DataDirectory.install
    what_next = WhatNext(Site(args.config), directory)
    report = carry_out(
        args,
        directory,
        lambda: plan(DataDirectory(directory), files, args.systemd, divert),
        what_next.after_install,
    )
    is_installed = os.path.isdir(f"{directory}/{OUR_DIRECTORY}")
    if is_installed and not (divert or product.is_repaired_by_rpm(directory)):
        report = report._replace(warnings=[_UNPROTECTED])
    yield report


def _uses_oar(args: Namespace, context: Context) -> bool:
    try:
        return context.options.get("lrms", "").split()[:1] == ["oar"]
    except ConfigError:
        if args.config or args.settings:
            raise
        return False  # a package may be installed before the CE is configured


COMMAND = Command(
    "Put our scanners in ARC's data directory, and keep the stock ones beside them.",
    _add_arguments,
    _install,
)
