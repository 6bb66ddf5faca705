"""`arcscan status`."""

from __future__ import annotations

import gc
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any, cast

from backends.base import BackendUnavailable, Job
from backends.commands import Command, Context, Report, Table
from backends.text import ago, duration_argument, some, span
from scanner.cli.tables import labelled
from scanner.history.store import Store
from scanner.history.totals import LastPass
from scanner.passes.standings import STATES, Awaiting, no_records, state_words
from scanner.reports.backlog import untaken_results
from scanner.reports.checks import FAILED
from scanner.reports.concerns import Concern, concerns_in, orphan_concerns
from scanner.reports.daemon_checks import arex_check, own_troubles
from scanner.reports.daemons import is_resident
from scanner.reports.failure_rates import failure_rates
from scanner.reports.orphans import find_orphans
from scanner.reports.status import HoldGroup, current_survey, group_holds
from scanner.site import Site

_MOST_SHOWN = 10
_IDS_SHOWN = 3
_RESIDENT = {True: "resident", False: "no resident scanner runs", None: "only root can tell"}


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--watch", action="store_true", help="keep looking, until Ctrl-C")
    parser.add_argument(
        "--interval",
        metavar="TIME",
        type=duration_argument,
        default=5.0,
        help="with --watch, between two looks (default: 5s)",
    )


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    site = cast(Site, context)
    if not args.watch:
        gc.disable()  # as in a pass, there is no garbage worth looking for
        yield report(site)
    elif args.form or not sys.stdout.isatty():
        yield from _reports(site, args.interval)
    else:
        from scanner.cli.screen import keep_showing

        keep_showing(_reports(site, args.interval))


def _reports(site: Site, interval_s: float) -> Iterator[Report]:
    while True:
        yield report(site)
        time.sleep(interval_s)


def report(site: Site) -> Report:
    control, store = site.controls[0], Store(site)
    site.backend.notes_others = True
    found, resident = current_survey(site), is_resident(control)
    counts = None if found.outage else {**dict.fromkeys(STATES, 0), **found.counts()}
    holds, concerns = group_holds(found.held()), concerns_in(found)
    unanswered = ""
    try:
        concerns += [] if found.outage else orphan_concerns(find_orphans(site))
    except BackendUnavailable as error:
        unanswered = f"cannot look for orphans: {error}"
    waiting = sorted(found.of_kind(Awaiting), key=lambda each: -each.waited_s)
    last_pass, recent = store.last_pass(), store.newest(_MOST_SHOWN)
    # This survey may have needed no record, while the scanner knows that they are away.
    known_outage = last_pass.records_outage if resident and last_pass else ""
    records_outage = "" if found.outage else found.records_outage or known_outage
    arex = arex_check(site, untaken_results(found).values())
    troubles = [each.detail for each in own_troubles(store)] if resident else []
    failing = list(map(str, failure_rates(store).failing))
    data = {
        "lrms": site.backend.name,
        "control_dir": control.path,
        "resident": resident,
        "outage": found.outage or records_outage or None,
        "records_outage": records_outage or None,
        "arex_trouble": arex.detail if arex.result == FAILED else None,
        "scanner_troubles": troubles,
        "failing": failing,
        "attention": list(map(_concern_data, concerns)),
        "tracked": len(found.jobs),
        "jobs": counts,
        "held": [{"reason": each.reason, "jobs": list(map(_ids, each.jobs))} for each in holds],
        "waiting_for_accounting": [
            {**_ids(each.job), "waited_s": each.waited_s} for each in waiting
        ],
        "last_pass": last_pass and last_pass._asdict(),
        "recent_results": [outcome.data() for outcome in recent],
    }

    tracked = some(len(found.jobs), "job") + (" of this user's" if os.geteuid() else "")
    states = [f"{n} {state_words(state)}" for state, n in (counts or {}).items() if n]
    head = [
        ("Site", f"{site.backend.name}, {control.path}"),
        ("Scanner", _RESIDENT[resident]),
        *(("", trouble) for trouble in troubles),
        ("A-REX", arex.detail),
        ("Records", records_outage and f"no answer: {records_outage}"),
        ("Last pass", "unknown" if store.problem else _pass_words(last_pass)),
        ("Tracked", f"{tracked}: {', '.join(states)}" if states else tracked),
        *(("Failing", each) for each in failing[:_MOST_SHOWN]),
    ]
    shown: list[Table | str] = [labelled(head)]
    if concerns:
        shown.append(_attention_text(concerns))
    if holds:
        shown.append(_holds_text(holds))
    if waiting:
        title = f"Waiting for a record, for up to {span(site.settings.accounting_wait)}"
        rows = [
            [each.job.batch_id, span(each.waited_s), each.job.grid_id]
            for each in waiting[:_MOST_SHOWN]
        ]
        shown.append(Table(["Job", "Waited", "Grid id"], rows, title, brief=True))
    if recent:
        results = [[ago(each.written_at or 0), each.batch_id, each.line] for each in recent]
        shown.append(Table(["When", "Job", "Result"], results, "Recent results", brief=True))
    outage = found.complaint or (records_outage and no_records(records_outage))
    warnings = list(filter(None, [outage, unanswered, store.problem]))
    return Report(data, shown, warnings, status=int(bool(outage)))


def _concern_data(concern: Concern) -> dict[str, Any]:
    jobs = [{"grid_id": job.grid_id, "batch_id": job.batch_id or None} for job in concern.jobs]
    return {**concern._asdict(), "kind": concern.kind.value, "jobs": jobs}


def _attention_text(concerns: list[Concern]) -> str:
    lines = []
    for each in concerns[:_MOST_SHOWN]:
        ids = _some_ids([job.batch_id or job.grid_id for job in each.jobs])
        lines += [("-", f"{each.detail} {ids}"), ("", f"Fix: {each.fix}")]
    if rest := concerns[_MOST_SHOWN:]:
        lines.append(("-", f"{len(rest)} more, which --json lists"))
    return f"Needs attention\n{labelled(lines)}"


def _some_ids(ids: list[str]) -> str:
    return f"[{', '.join(ids[:_IDS_SHOWN])}{', ...' * (len(ids) > _IDS_SHOWN)}]" if ids else ""


def _holds_text(holds: list[HoldGroup]) -> str:
    lines = []
    for reason, varies, jobs in holds[:_MOST_SHOWN]:
        ids = _some_ids([job.batch_id for job in jobs])
        lines.append((some(len(jobs), "job"), f"{reason}{' (or similar)' * varies} {ids}"))
    if rest := holds[_MOST_SHOWN:]:
        others = f"for {some(len(rest), 'other reason')}, which --json lists"
        lines.append((some(sum(len(each.jobs) for each in rest), "job"), others))
    return f"Held\n{labelled(lines)}"


def _pass_words(last_pass: LastPass | None) -> str:
    if last_pass is None:
        return "none is on record"
    if not last_pass.outage:
        return f"{ago(last_pass.started_at)}, in {last_pass.duration_s:.2f} s"
    answered = f"; the last answer was {ago(at)}" if (at := last_pass.succeeded_at) else ""
    return f"{ago(last_pass.started_at)}, with no answer ({last_pass.outage}){answered}"


def _ids(job: Job) -> dict[str, Any]:
    return {"grid_id": job.grid_id, "batch_id": job.batch_id}


COMMAND = Command("the tracked jobs, the last pass and recent results", _add_arguments, _run)
