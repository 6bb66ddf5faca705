"""`arcscan explain`."""

from __future__ import annotations

import gc
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any, cast

from backends.base import Limit, Usage
from backends.commands import Command, Context, Report, Table
from backends.text import ago, moment, one_line, some
from scanner.arc.outside_failures import Stage
from scanner.cli.tables import labelled, quoted
from scanner.history.rows import ResultRow
from scanner.history.store import Store
from scanner.passes.standings import state_words
from scanner.reports.error_output import ErrorOutput
from scanner.reports.explain import Explanation, explain
from scanner.reports.remarks import Remarks, Signal, remarks_on, signal_of
from scanner.site import Site
from scanner.verdict import Share, shares

Lines = Iterator[tuple[str, object]]


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a grid id, a job's URL or a batch id")


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    gc.disable()  # as in a pass, there is no garbage worth looking for
    site = cast(Site, context)
    store = Store(site)
    known = explain(site, store, args.id)
    used = known.outcome.used if known.outcome else Usage()
    data = _data(known, used)
    shown: list[Table | str] = [labelled([*_identity_lines(known), *_state_lines(known)])]
    if known.error_output:
        shown.append(_error_text(known.error_output))
    figures = [share for share in shares(used, known.limits) if share.allowed or share.used]
    if figures:
        columns = ["Resource", "Requested", "Used", "Share"]
        shown.append(Table(columns, list(map(_share_row, figures)), brief=True))
    if known.files:
        shown.append(labelled([("Session", data["session_dir"]), ("Errors", data["errors_file"])]))
    warnings = list(filter(None, [known.trouble, store.problem]))
    yield Report(data, shown, warnings, status=int(bool(known.trouble)))


def _data(known: Explanation, used: Usage) -> dict[str, Any]:
    outcome, identity = known.outcome, known.identity
    signal = signal_of(outcome) if outcome else None
    texts = {
        "grid_id": known.grid_id,
        "batch_id": known.batch_id,
        "owner": known.owner,
        **{key: getattr(identity, key) for key in ("vo", "fqan", "subject", "queue", "name")},
        "session_dir": known.job and known.job.session_dir,
        "errors_file": known.files and known.files.path("errors"),
        "arex_state": known.arex_state,
        "arex_failure": known.arex_failure,
        "batch_state": known.batch_state,
        "batch_reason": known.batch_reason,
        "hold_reason": known.hold_reason,
        "refusal": outcome and outcome.refusal,
        "next": known.next_step,
    }
    return {
        **{key: text or None for key, text in texts.items()},
        "hosts": known.hosts,
        "started_at": known.started_at,
        "signal": signal and signal._asdict(),
        "error_output": known.error_output and known.error_output._asdict(),
        "requested": known.limits._asdict(),
        "used": {name: getattr(used, name) for name in known.limits._fields},
        "result": outcome and {**outcome.data(), "written": known.is_written},
    }


def _identity_lines(known: Explanation) -> Lines:
    identity = known.identity
    yield "Grid id", known.grid_id
    yield "Batch id", known.batch_id
    yield "Name", identity.name
    says_more = identity.fqan not in ("", f"/{identity.vo}")
    yield "VO", f"{identity.vo} ({identity.fqan})" if says_more else identity.vo
    yield "Subject", identity.subject
    yield "Owner", known.owner
    yield "Queue", identity.queue


def _state_lines(known: Explanation) -> Lines:
    outcome = known.outcome
    remarks = remarks_on(outcome, known.arex_failure, known.hold_reason)
    yield "A-REX", known.arex_state if known.files else "no longer has the job"
    yield "", "; ".join(remarks.arex_failure)
    state = state_words(known.batch_state)
    detail = remarks.batch_record or ("" if known.hold_reason else known.batch_reason)
    yield "Batch system", f"{state} ({detail})" if detail else state
    yield "Hold reason", remarks.hold_reason
    if outcome:
        yield from _result_lines(outcome, known.is_written, remarks)
    cores = f", {some(outcome.cores, 'core')}" if outcome and outcome.cores else ""
    yield "Runs on" if known.running else "Ran on", known.hosts and ", ".join(known.hosts) + cores
    yield "Started", _when(known.started_at)
    if outcome:
        yield "Ended", _when(outcome.ended_at)
        yield "Written", outcome.batch_id and _when(outcome.written_at)
    yield "Next", known.next_step


def _result_lines(outcome: ResultRow, is_written: bool, remarks: Remarks) -> Lines:
    yield "Result" if is_written else "Result to be", outcome.line
    yield "Refusal" if outcome.cause == Stage.SUBMISSION.value else "Staging", outcome.refusal
    yield "Signal", remarks.signal and _signal_words(remarks.signal)
    yield "Finding", outcome.finding
    code = remarks.payload_code
    evidence = ["" if code is None else f"The job exited with {code}.", *outcome.notes.splitlines()]
    for number, text in enumerate(filter(None, evidence)):
        yield "" if number else "Evidence", text


def _signal_words(signal: Signal) -> str:
    words = f"{signal.name} ({signal.meaning})"
    return f"{words}, going by the exit code: 128 + {signal.number}" if signal.exit_code else words


def _when(instant: float | None) -> str:
    return f"{moment(instant)}, {ago(instant)}" if instant else ""


def _error_text(output: ErrorOutput) -> str:
    path = one_line(output.path)
    if output.problem:
        return f"Its error output cannot be read: {path}: {one_line(output.problem)}"
    return "\n".join([f"The end of {path}", *quoted(output.lines)])


def _share_row(share: Share) -> list[object]:
    scale, unit = (1024, "MB") if share.limit is Limit.MEMORY else (1, "s")
    figures = (share.allowed, share.used)
    cells = [None if each is None else f"{math.ceil(each / scale)} {unit}" for each in figures]
    return [share.title, *cells, f"{share.ratio:.0%}" if share.ratio else None]


COMMAND = Command("one job's state, verdict and evidence", _add_arguments, _run)
