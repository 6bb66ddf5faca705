"""What `arcscan doctor` checks, in the order in which one thing needs another."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from backends import process
from backends.base import BackendUnavailable, ConfigError
from backends.text import ago, some
from scanner.arc.control import ControlDir
from scanner.history.store import Store
from scanner.history.totals import LastPass
from scanner.installer.state import InstallState, data_directory, installed_state, scanner_name
from scanner.reports.daemons import is_resident, why_arex_is_deaf
from scanner.settings import DEFAULT_PATH
from scanner.site import Site

OK, WARNING, FAILED = "ok", "warning", "failed"
# A pass in which every question runs into its deadline is shorter.
_LONGEST_PASS_S = 300
_NAMING_DEADLINE_S = 3


class Check(NamedTuple):
    name: str
    result: str
    detail: str
    fix: str = ""


def run_checks(site: Site, check_command: Callable[[Sequence[str]], object]) -> Iterator[Check]:
    """Those that depend on a failed one are left out.

    `check_command` raises ConfigError for words that cannot be scheduled.
    """
    try:
        settings = site.settings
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
        control = site.controls[0]
        yield _control_directory(site)
    except (ConfigError, OSError) as error:
        fix = "Check `controldir` in [arex]. A-REX makes the directory when it starts."
        yield Check("control directory", FAILED, str(error), fix)
        return
    yield from _batch_system(site)
    yield _arex(control)
    state = installed_state(lrms)
    yield _installed(state, f"{data_directory()}/{scanner_name(lrms)}")
    store = Store(site)
    last_pass = store.last_pass()
    history = _history(store)
    yield _running(site, state, last_pass, trusts_history=history.result == OK)
    yield history
    if settings.metrics_file and not os.path.isdir(os.path.dirname(settings.metrics_file)):
        fix = "Make the directory, or correct `metrics_file`."
        yield Check("metrics", FAILED, f"{settings.metrics_file} has no directory", fix)


def _settings(site: Site, check_command: Callable[[Sequence[str]], object]) -> Iterator[Check]:
    mistakes = list(site.settings.skipped)
    for line in site.settings.schedule:
        try:
            check_command(line.words)
        except ConfigError as error:
            mistakes.append(f"{line.place}: {error}")
    yield from map(_bad_settings, mistakes)
    if not mistakes:
        has_file = site.settings_path or os.path.lexists(DEFAULT_PATH)
        yield Check("settings", OK, site.settings_path or DEFAULT_PATH if has_file else "defaults")


def _bad_settings(mistake: str) -> Check:
    return Check("settings", FAILED, mistake, "Correct it. No setting is required.")


def _control_directory(site: Site) -> Check:
    control = site.controls[0]
    control.status_names()
    if not os.access(control.path, os.W_OK):
        fix = "Run as root, as the scanner does, and check that the filesystem is writable."
        return Check("control directory", FAILED, f"cannot write {control.path}", fix)
    room = os.statvfs(control.path)
    if (room.f_blocks and not room.f_bfree) or (room.f_files and not room.f_ffree):
        return Check("control directory", FAILED, f"{control.path} is full", "Make room there.")
    return Check("control directory", OK, f"{control.path}, in a layout that we know")


def _batch_system(site: Site) -> Iterator[Check]:
    backend, jobs = site.backend, list(site.controls[0].tracked().values())
    try:
        listed = backend.queue(jobs)
    except (BackendUnavailable, ConfigError) as error:
        try:
            name = process.call("it", backend.describe, _NAMING_DEADLINE_S)
        except (BackendUnavailable, ConfigError):
            name = backend.name
        fix = "Start it, or correct its options in [lrms]. No job is finished until it answers."
        yield Check("batch system", FAILED, f"no answer from {name}: {error}", fix)
        return
    detail = f"{backend.describe()} lists {len(listed)} of {some(len(jobs), 'tracked job')}"
    yield Check("batch system", OK, detail)
    try:
        source = backend.check_accounting()
    except (BackendUnavailable, ConfigError) as error:
        fix = "Make it reachable from this host. Jobs that have left the queue wait for it."
        yield Check("accounting", FAILED, str(error), fix)
        return
    if source:
        yield Check("accounting", OK, source)
    elif backend.name == "fork":
        yield Check("accounting", OK, "fork jobs need none")
    else:
        fix = "Turn on the batch system's history or accounting, for true causes and usage."
        yield Check("accounting", WARNING, "the batch system keeps no records here", fix)


def _arex(control: ControlDir) -> Check:
    failure = why_arex_is_deaf(control)
    if failure is None:
        return _for_root("A-REX")
    if failure:
        return Check("A-REX", FAILED, f"not listening ({failure})", "systemctl start arc-arex")
    return Check("A-REX", OK, f"listens on {control.path}/gm.fifo")


def _for_root(name: str) -> Check:
    return Check(name, WARNING, "only root can tell", "Run as root.")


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


def _running(
    site: Site, state: InstallState, last_pass: LastPass | None, trusts_history: bool
) -> Check:
    resident = is_resident(site.controls[0])
    passed = f"the last pass was {ago(last_pass.started_at)}" if last_pass else "no pass on record"
    age_s = time.time() - last_pass.started_at if last_pass else 0
    is_overdue = age_s > 2 * site.interval_s + _LONGEST_PASS_S
    log = f"{site.arc.helper_log}, or `journalctl -u arcscan`"
    if resident is None:
        return _for_root("running")
    if resident and is_overdue and trusts_history:
        return Check("running", FAILED, f"resident, but {passed}", f"Look in {log}.")
    if resident:
        return Check("running", OK, f"resident; {passed}")
    fix = f"A-REX starts it within 10 s. If not, look in {log}."
    if state is not InstallState.OURS:
        fix = "Install it. A-REX starts it when the stock scanner's pass ends."
    return Check("running", FAILED, f"no resident scanner; {passed}", fix)


def _history(store: Store) -> Check:
    if store.problem:
        return Check("history", WARNING, store.problem, "Run as root, or remove the file.")
    nearest = store.path
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.access(nearest, os.W_OK) or (nearest != store.path and not os.path.isdir(nearest)):
        fix = "Set `state_dir`. Jobs are finished without it, but their results are not kept."
        return Check("history", WARNING, f"cannot write {store.path}", fix)
    return Check("history", OK, store.path)
