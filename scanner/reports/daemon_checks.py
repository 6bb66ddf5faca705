"""Whether A-REX and the resident scanner are doing their work. `doctor` and `status` both say."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress

from backends.text import ago, some, span
from scanner.history.store import Store
from scanner.installer.state import InstallState, data_directory, installed_state, scanner_name
from scanner.reports.backlog import UNTAKEN_S
from scanner.reports.checks import FAILED, OK, Check, for_root
from scanner.reports.daemons import (
    arex_patience_s,
    heartbeat_age_s,
    resident_pid,
    why_arex_is_not_listening,
)
from scanner.site import Site

# A pass in which every question runs into its deadline is shorter.
_LONGEST_PASS_S = 300
# From `install` to our start: the stock scanner's sleep and a short pass, or a very long one.
_USUAL_HANDOVER_S, _LONGEST_HANDOVER_S = 120, 3600


def arex_check(site: Site, written_at: Collection[float]) -> Check:
    """`written_at` has an instant for each result that it has not taken."""
    control, patience_s, now = site.controls[0], arex_patience_s(site), time.time()
    refusal, beat_s = why_arex_is_not_listening(control), heartbeat_age_s(control)
    waited_s = max(now - min(written_at, default=now), 0)
    figures = {"untaken_results": len(written_at), "oldest_untaken_result_s": waited_s}
    figures.update({} if beat_s is None else {"heartbeat_age_s": beat_s})
    if refusal:
        detail = f"not listening ({refusal})"
        return Check("A-REX", FAILED, detail, "systemctl start arc-arex", figures=figures)
    signs = []
    if beat_s and beat_s > patience_s:
        signs.append(f"its heartbeat is {span(beat_s)} old")
    # One that works through a mass of results moves their files, and is given longer.
    if waited_s > patience_s or (
        waited_s > UNTAKEN_S and now - os.stat(control.processing).st_mtime > UNTAKEN_S
    ):
        signs.append(f"it has left {some(len(written_at), 'result')} for up to {span(waited_s)}")
    if signs:
        fix = "Look in its log for the cause. Then: systemctl restart arc-arex"
        return Check("A-REX", FAILED, f"it hangs: {', and '.join(signs)}", fix, figures=figures)
    if refusal is None:
        return for_root("A-REX")
    beat = "" if beat_s is None else f"; its heartbeat is {span(beat_s)} old"
    return Check("A-REX", OK, f"listens on {control.path}/gm.fifo{beat}", figures=figures)


def running_check(site: Site, store: Store, trusts_history: bool) -> Check:
    try:
        pid = resident_pid(site.controls[0])
    except OSError:
        return for_root("running")
    last_pass, log = store.last_pass(), f"{site.arc.helper_log}, or `journalctl -u arcscan`"
    passed_at = last_pass.started_at if last_pass else 0
    passed = f"the last pass was {ago(passed_at)}" if last_pass else "no pass on record"
    figures = {"last_pass_age_s": max(time.time() - passed_at, 0)} if last_pass else {}
    if pid is not None:
        interval_s = (last_pass and last_pass.interval_s) or site.interval_s
        active_at = max(passed_at, _started_at(pid)) or time.time()
        if trusts_history and time.time() - active_at > 2 * interval_s + _LONGEST_PASS_S:
            detail = f"resident, but {passed}"
            return Check("running", FAILED, detail, f"Look in {log}.", figures=figures)
        detail = f"resident, with a pass every {span(interval_s)}; {passed}"
        return Check("running", OK, detail, figures=figures)
    if installed_state(site.backend.name) is not InstallState.OURS:
        fix = "Install it. A-REX starts it when the stock scanner's pass ends."
    elif why_arex_is_not_listening(site.controls[0]):
        fix = "Start A-REX, which starts it."
    elif _is_about_to_start(f"{data_directory()}/{scanner_name(site.backend.name)}", passed_at):
        return Check("running", OK, "about to start: A-REX first lets the scanner before it end")
    else:
        fix = f"A-REX starts it within 10 s. If not, look in {log}."
    return Check("running", FAILED, f"no resident scanner; {passed}", fix, figures=figures)


def own_troubles(store: Store) -> Iterator[Check]:
    """What a resident scanner has reported of itself."""
    last_pass = store.last_pass()
    if last_pass and last_pass.config_problem:
        detail = f"the scanner keeps its old configuration: {last_pass.config_problem}"
        fix = "Correct it; the next pass takes it up. Until then a new scanner could not start."
        yield Check("reload", FAILED, detail, fix)
    for setting, message in store.troubles().items():
        yield Check("metrics", FAILED, message, f"Remove the cause, or change `{setting}`.")


def _started_at(pid: int) -> float:
    """0 if it cannot be seen from here."""
    import psutil

    with suppress(psutil.Error):
        return float(psutil.Process(pid).create_time()) if pid > 0 else 0
    return 0


def _is_about_to_start(path: str, passed_at: float) -> bool:
    import psutil

    # An upgrade leaves the link, and replaces what it leads to.
    installed_at = max(os.lstat(path).st_mtime, os.stat(path).st_mtime)
    age_s = time.time() - installed_at
    if age_s < _USUAL_HANDOVER_S:
        return passed_at < installed_at
    return age_s < _LONGEST_HANDOVER_S and any(
        path in (each.info["cmdline"] or ())[:2] and each.info["create_time"] < installed_at
        for each in psutil.process_iter(["cmdline", "create_time"])
    )
