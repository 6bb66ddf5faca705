"""`arcscan explain`."""

from __future__ import annotations

import gc
import math
import pwd
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import cast

from backends.base import Limit, Listed, State, Usage
from backends.commands import Command, Context, Report, Table
from backends.text import ago, moment, some, span
from scanner.arc import past_jobs
from scanner.cli.tables import labelled
from scanner.history.rows import ResultRow
from scanner.history.store import Store
from scanner.passes.attempt import wait_left_s
from scanner.passes.standings import ENDED, Awaiting, Due, Written, state_of, state_words
from scanner.reports.daemons import is_resident
from scanner.reports.explain import Explanation, explain
from scanner.site import Site
from scanner.verdict import Share, shares


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a grid id, a job's URL or a batch id")


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    gc.disable()  # as in a pass, there is no garbage worth looking for
    site = cast(Site, context)
    store = Store(site)
    known = explain(site, store, args.id)
    job, files, standing, outcome = known.job, known.files, known.standing, known.outcome
    listed = standing if isinstance(standing, Listed) else None
    is_held = listed and listed.state is State.HELD
    batch_state = state_of(standing) if standing else outcome and ENDED
    hold_reason = listed.reason if listed and is_held else outcome and outcome.hold_reason
    failure = past_jobs.read(files, "failed").strip() if files else ""
    used = outcome.used if outcome else Usage()
    data = {
        "grid_id": known.grid_id,
        "batch_id": job.batch_id if job else outcome and outcome.batch_id,
        "owner": job and _user_name(job.uid),
        "session_dir": job and job.session_dir,
        "errors_file": files and files.path("errors"),
        "arex_state": known.arex_state or None,
        "arex_failure": failure or None,
        "batch_state": batch_state,
        "batch_reason": (listed and listed.reason) or None,
        "hold_reason": hold_reason or None,
        "requested": known.limits._asdict(),
        "used": {name: getattr(used, name) for name in known.limits._fields},
        "result": outcome and {**outcome.data(), "written": known.is_written},
        "next": _next(site, known) or None,
    }

    shown_state = batch_state and state_words(batch_state)
    if listed and listed.reason and not is_held:
        shown_state = f"{shown_state} ({listed.reason})"
    head = [
        ("Grid id", known.grid_id),
        ("Batch id", data["batch_id"]),
        ("Owner", data["owner"]),
        ("A-REX", known.arex_state if files else "no longer has the job"),
        ("", failure),
        ("Batch system", shown_state),
        ("Hold reason", hold_reason),
        *(_verdict_lines(outcome, known.is_written) if outcome else []),
        ("Next", data["next"]),
    ]
    shown: list[Table | str] = [labelled(head)]
    rows = [_share_row(share) for share in shares(used, known.limits) if any(share[2:])]
    if rows:
        shown.append(Table(["Resource", "Requested", "Used", "Share"], rows, brief=True))
    if files:
        shown.append(labelled([("Session", data["session_dir"]), ("Errors", data["errors_file"])]))
    warnings = list(filter(None, [known.trouble, store.problem]))
    yield Report(data, shown, warnings, status=int(bool(known.trouble)))


def _verdict_lines(outcome: ResultRow, is_written: bool) -> Iterator[tuple[str, object]]:
    yield "Result" if is_written else "Result to be", outcome.line
    yield "Finding", outcome.finding
    code = outcome.payload_code
    evidence = [
        outcome.batch_words and f"The batch system's record: {outcome.batch_words}",
        "" if code is None else f"The job exited with {code}.",
        *outcome.notes.splitlines(),
    ]
    for number, text in enumerate(filter(None, evidence)):
        yield "" if number else "Evidence", text
    hosts = ", ".join(outcome.hosts.splitlines())
    yield "Ran on", hosts and hosts + (f", {some(outcome.cores, 'core')}" if outcome.cores else "")
    times = {
        "Started": outcome.started_at,
        "Ended": outcome.ended_at,
        "Written": outcome.written_at,
    }
    for label, instant in times.items():
        yield label, instant and f"{moment(instant)}, {ago(instant)}"


def _next(site: Site, known: Explanation) -> str:
    """What the job is waiting for."""
    job, standing, control, settings = known.job, known.standing, site.controls[0], site.settings
    if (
        job is None
        or known.arex_state not in past_jobs.IN_BATCH_SYSTEM
        or not (standing or known.outcome)
    ):
        return ""
    if isinstance(standing, Listed):
        if standing.state is not State.HELD:
            return ""
        since = known.memo.held_since or time.monotonic()
        seen = f"Seen held for {span(time.monotonic() - since)}. "
        if longest_s := settings.remove_held_after:
            return f"{seen}The scanner removes it once it has been held for {span(longest_s)}."
        return f"{seen}It stays until somebody releases or removes it."
    if standing is None or isinstance(standing, Written):
        return "A-REX has yet to take the result. If that lasts, run `arcscan doctor`."
    if isinstance(standing, Due) and standing.obstacle:
        left = span(wait_left_s(site, standing, standing.obstacle.trouble))
        return f"It waits ({standing.obstacle}). In {left} it is finished from what is known."
    if is_resident(control) is False:
        return "A scanner's pass finishes it, but no resident one runs. Run `arcscan doctor`."
    if isinstance(standing, Awaiting):
        return (
            f"It has left the queue, and has waited {span(standing.waited_s)} for its record. "
            f"In {span(standing.left_s or 0)} it is finished from what is known."
            + (standing.reason and f" Note: {standing.reason}.")
        )
    return "The next pass writes the result. If that lasts, the scanner's log says why."


def _share_row(share: Share) -> list[object]:
    scale, unit = (1024, "MB") if share.limit is Limit.MEMORY else (1, "s")
    figures = (share.allowed, share.used)
    cells = [None if each is None else f"{math.ceil(each / scale)} {unit}" for each in figures]
    return [share.title, *cells, f"{share.ratio:.0%}" if share.ratio else None]


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


COMMAND = Command("one job's state, verdict and evidence", _add_arguments, _run)
