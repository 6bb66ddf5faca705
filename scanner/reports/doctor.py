"""What `arcscan doctor` checks, in the order in which one thing needs another."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator

from backends import process
from backends.base import BackendUnavailable, ConfigError
from backends.text import some
from scanner.history.store import Store
from scanner.installer.state import InstallState, data_directory, installed_state, scanner_name
from scanner.passes.standings import STATES, Survey
from scanner.reports.backlog import may_write, untaken_results, why_unwritable
from scanner.reports.check_settings import CheckCommand, skipped_lines
from scanner.reports.checks import FAILED, OK, WARNING, Check, for_root
from scanner.reports.concerns import Kind, concerns_in
from scanner.reports.daemon_checks import arex_check, own_troubles, running_check
from scanner.reports.daemons import is_resident
from scanner.reports.failure_rates import failure_rates
from scanner.reports.status import current_survey
from scanner.settings import DEFAULT_PATH
from scanner.site import Site

# The check of the batch system's records has this name in JSON.
RECORDS = "accounting"
_NAMING_DEADLINE_S = 3
_MOST_OF_A_KIND = 5


def run_checks(site: Site, check_command: CheckCommand) -> Iterator[Check]:
    """Those that depend on a failed one are left out."""
    for check in _checks(site, check_command):
        # What the system refuses an ordinary user, it may well allow the scanner.
        is_refused = check.result != OK and os.strerror(errno.EACCES) in check.detail
        yield for_root(check.name, check.detail) if is_refused and os.geteuid() else check


def _checks(site: Site, check_command: CheckCommand) -> Iterator[Check]:
    try:
        _ = site.settings
    except ConfigError as error:
        yield _bad_settings(str(error))
        return
    yield from _settings(site, check_command)
    try:
        lrms, _ = site.backend.name, site.default_memory_mb  # a scanner reads both as it starts
        yield Check("configuration", OK, f"{site.config_path}, for {lrms}")
    except ConfigError as error:
        yield Check("configuration", FAILED, str(error), "Correct it, or name it with --config.")
        return
    try:
        yield _control_directory(site)
    except (ConfigError, OSError) as error:
        fix = "Check `controldir` in [arex]. A-REX makes the directory when it starts."
        yield Check("control directory", FAILED, str(error), fix)
        return
    found = _ask_batch_system(site)
    if isinstance(found, Check):
        yield found
        yield arex_check(site, [])
    else:
        yield _batch_system(site, found)
        yield _records(site, found)
        yield arex_check(site, untaken_results(found).values())
    yield _installed(installed_state(lrms), f"{data_directory()}/{scanner_name(lrms)}")
    store = Store(site)
    troubles = list(own_troubles(store))
    history = _history(store)
    yield running_check(site, store, trusts_history=history.result == OK)
    yield history
    file = site.settings.metrics_file
    if troubles and is_resident(site.controls[0]):
        yield from troubles
    elif file and not os.path.isdir(os.path.dirname(file)):
        fix = "Make the directory, or correct `metrics_file`."
        yield Check("metrics", FAILED, f"{file} has no directory", fix)
    if isinstance(found, Survey):
        yield from _jobs(found)
    if history.result == OK:
        yield from _results(store)


def _settings(site: Site, check_command: CheckCommand) -> Iterator[Check]:
    mistakes = list(skipped_lines(site.settings, check_command))
    yield from map(_bad_settings, mistakes)
    if not mistakes:
        has_file = site.settings_path or os.path.lexists(DEFAULT_PATH)
        yield Check("settings", OK, site.settings_path or DEFAULT_PATH if has_file else "defaults")


def _bad_settings(mistake: str) -> Check:
    return Check("settings", FAILED, mistake, "Correct it. No setting is required.")


def _control_directory(site: Site) -> Check:
    control = site.controls[0]
    control.status_names()
    if reason := why_unwritable(control):
        detail = f"cannot write {control.path}: {reason}"
        return Check("control directory", FAILED, detail, "Make room there, or make it writable.")
    return Check("control directory", OK, f"{control.path}, in a layout that we know")


def _ask_batch_system(site: Site) -> Survey | Check:
    try:
        found = current_survey(site)
        if not (outage := found.outage):
            return found
    except ConfigError as error:
        outage = str(error)
    try:
        name = process.call("it", site.backend.describe, _NAMING_DEADLINE_S)
    except (BackendUnavailable, ConfigError):
        name = site.backend.name
    fix = "Start it, or correct its options in [lrms]. No job is finished until it answers."
    return Check("batch system", FAILED, f"no answer from {name}: {outage}", fix)


def _batch_system(site: Site, found: Survey) -> Check:
    listed, counts = len(found.jobs.keys() & found.listing.keys()), found.counts()
    detail = f"{site.backend.describe()} lists {listed} of {some(len(found.jobs), 'tracked job')}"
    # Another user's counts would be of their own jobs alone.
    figures = {state: counts[state] for state in STATES if may_write(found.control)}
    return Check("batch system", OK, detail, figures=figures)


def _records(site: Site, found: Survey) -> Check:
    fix = "Make them reachable from this host. Jobs that have left the queue wait for them."
    if found.records_outage:
        return Check(RECORDS, FAILED, found.records_outage, fix)
    try:
        source = site.backend.check_accounting()
    except (BackendUnavailable, ConfigError) as error:
        return Check(RECORDS, FAILED, str(error), fix)
    if source:
        return Check(RECORDS, OK, source)
    if site.backend.name == "fork":
        return Check(RECORDS, OK, "fork jobs need none")
    fix = "Have the batch system keep records of its jobs, for true causes and usage."
    return Check(RECORDS, WARNING, "the batch system keeps no records here", fix)


def _jobs(found: Survey) -> Iterator[Check]:
    concerns = concerns_in(found)
    for kind in Kind:
        for each in [each for each in concerns if each.kind is kind][:_MOST_OF_A_KIND]:
            yield Check("jobs", FAILED if kind is Kind.BLOCKED else WARNING, each.detail, each.fix)
    if not may_write(found.control):
        yield for_root("jobs")
    elif not concerns:
        yield Check("jobs", OK, "none needs attention")


def _results(store: Store) -> Iterator[Check]:
    rates = failure_rates(store)
    figures = {"results_last_hour": rates.jobs, "failures_last_hour": rates.failed}
    # One VO's failures may be its own doing.
    result = FAILED if rates.nothing_works else WARNING
    for each in rates.failing[:_MOST_OF_A_KIND]:
        fix = "`arcscan results --failed --since 6h` says why, and `arcscan nodes` where."
        yield Check("results", result, str(each), fix, figures=figures)
    if not rates.failing:
        detail = f"{rates.failed} of {some(rates.jobs, 'job')} failed in the last hour"
        yield Check("results", OK, detail, figures=figures)


def _installed(state: InstallState, path: str) -> Check:
    if state is InstallState.OURS:
        return Check("installed", OK, f"{path} is ours")
    if state is InstallState.NO_ARC:
        fix = "Install A-REX, or set ARC_LOCATION to where it is."
        return Check("installed", FAILED, f"A-REX is not in {os.path.dirname(path)}", fix)
    if state is InstallState.REVERTED:
        detail = f"an update of ARC has put the stock scanner back in {path}"
        return Check("installed", FAILED, detail, "arcscan install")
    return Check("installed", FAILED, f"{path} is not ours", "arcscan install")


def _history(store: Store) -> Check:
    nearest = store.path
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    is_writable = os.access(nearest, os.W_OK)
    if os.geteuid() and not is_writable:
        return for_root("history")
    if store.problem:
        return Check("history", WARNING, store.problem, "Remove the cause, or the file.")
    if not is_writable or (nearest != store.path and not os.path.isdir(nearest)):
        fix = "Set `state_dir`. Jobs are finished without it, but their results are not kept."
        return Check("history", WARNING, f"cannot write {store.path}", fix)
    return Check("history", OK, store.path)
