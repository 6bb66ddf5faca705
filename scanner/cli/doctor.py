"""`arcscan doctor`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from typing import cast

from backends.commands import Command, Context, Report
from backends.text import one_line, some
from scanner.cli.scheduled import parse_scheduled
from scanner.cli.tables import labelled
from scanner.reports.checks import FAILED, OK, WARNING, Check
from scanner.reports.doctor import RECORDS, run_checks
from scanner.site import Site

_MARKS = {OK: "ok", WARNING: "warn", FAILED: "FAIL"}
# With its exit status. Of several, a plug-in reports the first in this order.
_PLUGIN_STATES = {"CRITICAL": 2, "WARNING": 1, "UNKNOWN": 3, "OK": 0}


def _add_arguments(parser: ArgumentParser) -> None:
    about = "answer as a plug-in of Nagios or Icinga, with exit statuses 0 to 3"
    parser.add_argument("--nagios", action="store_true", help=about)


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    checks = run_checks(cast(Site, context), parse_scheduled)
    yield _plugin_report(checks) if args.nagios else _report(list(checks))


def _report(checks: Sequence[Check]) -> Report:
    failed = [check for check in checks if check.result == FAILED]
    lines = []
    for check in checks:
        lines.append((f"{_MARKS[check.result]:4}  {_title(check)}", check.detail))
        lines.append(("", check.fix and f"Fix: {check.fix}"))
    first = [f"{_title(check)}: {check.detail}" for check in failed[:1]]
    return Report(_data(checks), [labelled(lines)], first, status=int(bool(failed)))


def _plugin_report(coming: Iterator[Check]) -> Report:
    checks: list[Check] = []
    try:
        checks += coming
    except Exception as error:  # Python's own status, 1, would pass for a mere warning
        checks.append(Check("doctor", WARNING, f"cannot go on: {error!r}", unknown=True))
    order = list(_PLUGIN_STATES)
    wrong = sorted(
        (check for check in checks if check.result != OK),
        key=lambda check: order.index(_plugin_state(check)),
    )
    state = _plugin_state(wrong[0]) if wrong else "OK"
    summary = f"{_title(wrong[0])}: {wrong[0].detail}" if wrong else some(len(checks), "check")
    more = f" (and {len(wrong) - 1} more)" if wrong[1:] else ""
    figures = {name: value for check in checks for name, value in check.figures.items()}
    figures["failed_checks"] = sum(check.result == FAILED for check in checks)
    performance = " ".join(_performance(name, value) for name, value in figures.items())
    lines = [f"ARCSCAN {state} - {_plain(summary, 200)}{more} | {performance}"]
    for check in wrong:
        fix = check.fix and f". Fix: {check.fix}"
        lines.append(_plain(f"{_plugin_state(check)} {_title(check)}: {check.detail}{fix}", 500))
    return Report(_data(checks), ["\n".join(lines)], status=_PLUGIN_STATES[state])


def _plugin_state(check: Check) -> str:
    return "UNKNOWN" if check.unknown else "CRITICAL" if check.result == FAILED else "WARNING"


def _performance(name: str, value: float) -> str:
    return f"{name.removesuffix('_s')}={value:.0f}{'s' if name.endswith('_s') else ''};;;0"


def _plain(text: str, most: int) -> str:
    """A bar would start the performance data."""
    return one_line(text, most).replace("|", "/")


def _title(check: Check) -> str:
    return "records" if check.name == RECORDS else check.name


def _data(checks: Sequence[Check]) -> dict[str, object]:
    is_ok = all(check.result != FAILED for check in checks)
    return {"ok": is_ok, "checks": [check._asdict() for check in checks]}


COMMAND = Command("check that the scanner can do its work here", _add_arguments, _run)
