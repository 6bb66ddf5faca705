"""`arcscan doctor`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import cast

from backends.commands import Command, Context, Report
from scanner.cli.scheduled import parse_scheduled
from scanner.cli.tables import labelled
from scanner.reports.doctor import FAILED, OK, WARNING, run_checks
from scanner.site import Site

_MARKS = {OK: "ok", WARNING: "warn", FAILED: "FAIL"}


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    checks = list(run_checks(cast(Site, context), parse_scheduled))
    failed = [check for check in checks if check.result == FAILED]
    lines = []
    for check in checks:
        lines.append((f"{_MARKS[check.result]:4}  {check.name}", check.detail))
        lines.append(("", check.fix and f"Fix: {check.fix}"))
    data = {"ok": not failed, "checks": [check._asdict() for check in checks]}
    first = [f"{check.name}: {check.detail}" for check in failed[:1]]
    yield Report(data, [labelled(lines)], first, status=int(bool(failed)))


COMMAND = Command("check that the scanner can do its work here", lambda parser: None, _run)
