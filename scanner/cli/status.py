"""`arcscan status`."""

from __future__ import annotations

import gc
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any, cast

from backends.base import Job, Listed, NoRecord, State
from backends.commands import Command, Context, Report, Table
from backends.text import ago, duration_argument, some, span
from scanner.cli.tables import labelled
from scanner.history.store import Store
from scanner.history.totals import LastPass
from scanner.passes.ledger import load_ledger
from scanner.passes.look import Survey, no_answer, survey, waited_s
from scanner.reports.daemons import is_resident
from scanner.reports.status import HoldGroup, group_holds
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
    found = survey(site.backend, control)
    counts, resident = found.counts(), is_resident(control)
    holds = group_holds(_held(found)) if counts and counts[State.HELD.value] else []
    ledger = load_ledger(control)
    waiting = [
        (found.jobs[grid_id], waited_s(ledger, found.jobs[grid_id]))
        for grid_id, standing in found.standings.items()
        if standing is NoRecord.NOT_YET
    ]
    waiting.sort(key=lambda each: -(each[1] or 0))
    last_pass, recent = store.last_pass(), store.newest(_MOST_SHOWN)
    data = {
        "lrms": site.backend.name,
        "control_dir": control.path,
        "resident": resident,
        "outage": found.outage or None,
        "tracked": len(found.jobs),
        "jobs": counts,
        "held": [{"reason": each.reason, "jobs": list(map(_ids, each.jobs))} for each in holds],
        "waiting_for_accounting": [{**_ids(job), "waited_s": waited} for job, waited in waiting],
        "last_pass": last_pass and last_pass._asdict(),
        "recent_results": [outcome.data() for outcome in recent],
    }

    tracked = some(len(found.jobs), "job") + (" of this user's" if os.geteuid() else "")
    states = [f"{n} {state.replace('_', ' ')}" for state, n in (counts or {}).items() if n]
    head = [
        ("Site", f"{site.backend.name}, {control.path}"),
        ("Scanner", _RESIDENT[resident]),
        ("Last pass", "unknown" if store.problem else _pass_words(last_pass)),
        ("Tracked", f"{tracked}: {', '.join(states)}" if states else tracked),
    ]
    shown: list[Table | str] = [labelled(head)]
    if holds:
        shown.append(_holds_text(holds))
    if waiting:
        title = f"Waiting for accounting, for up to {span(site.settings.accounting_wait)}"
        rows = [
            [job.batch_id, None if waited is None else span(waited), job.grid_id]
            for job, waited in waiting[:_MOST_SHOWN]
        ]
        shown.append(Table(["Job", "Waited", "Grid id"], rows, title, brief=True))
    if recent:
        results = [[ago(each.written_at or 0), each.batch_id, each.line] for each in recent]
        shown.append(Table(["When", "Job", "Result"], results, "Recent results", brief=True))
    warnings = [found.outage and no_answer(found.outage), store.problem]
    return Report(data, shown, list(filter(None, warnings)), status=int(bool(found.outage)))


def _held(found: Survey) -> Iterator[tuple[Job, str]]:
    for grid_id, standing in found.standings.items():
        if isinstance(standing, Listed) and standing.state is State.HELD:
            yield found.jobs[grid_id], standing.reason


def _holds_text(holds: list[HoldGroup]) -> str:
    lines = []
    for reason, varies, jobs in holds[:_MOST_SHOWN]:
        ids = ", ".join(job.batch_id for job in jobs[:_IDS_SHOWN])
        ids += ", ..." if len(jobs) > _IDS_SHOWN else ""
        lines.append((some(len(jobs), "job"), f"{reason}{' (or similar)' * varies} [{ids}]"))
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
