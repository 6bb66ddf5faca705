"""`arcscan results`."""

from __future__ import annotations

import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, cast

from backends.base import ConfigError
from backends.chunks import chunks
from backends.commands import Command, Context, Report
from backends.text import one_line
from scanner.cli.export import Plain, csv_pieces, json_pieces
from scanner.cli.progress import progress
from scanner.cli.results_tables import group_parts, heading, job_table, key_label
from scanner.cli.times import FORMS, local_time, time_argument, until_after
from scanner.history.rows import CAUSES, ResultRow
from scanner.history.selection import Selection
from scanner.history.store import Store
from scanner.reports.results import KEYS, Group, Summary, summarise
from scanner.site import Site

_MOST_LISTED = 20
_MOST_VALUES = 200
_PAGE = 1000
_TITLE = "Reading results"
_FIGURES = (
    *("jobs", "share", "failed", "wall_s", "cpu_s"),
    *("core_hours", "core_hours_lost", "cpu_efficiency", "example"),
)


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--since", metavar="TIME", type=time_argument, help=f"jobs that ended from then: {FORMS}")
    add("--until", metavar="TIME", type=time_argument, help="and before then")
    several = partial(add, nargs="+", action="extend", default=[])
    several("--vo", type=one_line, help="jobs of these VOs")
    several("--queue", type=one_line, help="jobs in these queues")
    several("--user", type=one_line, help="jobs of these local users, or with these subjects")
    several("--host", type=one_line, help="jobs that ran on these hosts")
    several("--cause", type=partial(names_among, CAUSES), help=f"any of {', '.join(CAUSES)}")
    add("--failed", action="store_true", help="every cause but success")
    keys = ", ".join(KEYS).replace("_", "-")
    several("--by", metavar="KEY", type=partial(names_among, KEYS), help=f"sum by any of {keys}")
    add("--all", action="store_true", help="show every job or group in the table")
    add("--csv", dest="form", action="store_const", const="csv", help="print CSV")


def names_among(known: Collection[str], text: str) -> list[str]:
    names = text.lower().replace("-", "_").replace(",", " ").split()
    if not names or not set(names) <= set(known):
        raise ArgumentTypeError(f"{text[:60]!r} is not one of {', '.join(known)}")
    return names


def _run(args: Namespace, context: Context) -> Iterator[Report | bytes]:
    if sum(map(len, (args.vo, args.queue, args.user, args.host, args.cause))) > _MOST_VALUES:
        raise ConfigError(f"the filters may have {_MOST_VALUES} values in all")
    selection = Selection(
        since=args.since.instant if args.since else None,
        until=until_after(args.since, args.until),
        vo=args.vo,
        queue=args.queue,
        user=args.user,
        host=args.host,
        cause=list({name for names in args.cause for name in names}),
        failed=args.failed,
    )
    keys = list(dict.fromkeys(name for names in args.by for name in names))
    store = Store(cast(Site, context))
    begins_at = store.begins_at()
    if store.problem:
        raise OSError(store.problem)
    head = {"since": selection.since, "until": selection.until, "store_begins_at": begins_at}
    if args.form and not keys:
        yield from _export_jobs(args.form, head, store, selection)
    else:
        with progress(_TITLE) as update:
            summary = summarise(store, selection, keys, update)
        if args.form:
            yield from _export_groups(args.form, head, keys, summary)
        elif summary.total.jobs and not keys:
            yield Report(None, [heading(selection, summary.total)])
            yield b"\n"
            yield from _job_tables(store, selection, summary.total.jobs, args.all)
        else:
            shown = [heading(selection, summary.total), *group_parts(keys, summary, args.all)]
            yield Report(None, shown)
    # Not a Report, which --json would print.
    if store.problem:
        raise OSError(store.problem)
    if gap := gap_words(store, selection, begins_at):
        sys.stdout.flush()
        print(f"arcscan: {gap}", file=sys.stderr)


def gap_words(store: Store, selection: Selection, begins_at: float | None) -> str:
    if begins_at is None:
        return f"{one_line(store.path)} has no results yet"
    asked_from = selection.until if selection.since is None else selection.since
    if asked_from is not None and asked_from < begins_at:
        return f"the store begins at {local_time(begins_at)}: it has no job that ended earlier"
    return ""


def _export_jobs(
    form: str, head: dict[str, Any], store: Store, selection: Selection
) -> Iterator[bytes]:
    rows = _with_progress(store.select(ResultRow, selection), selection)
    if form == "json":
        return json_pieces(head, "results", map(ResultRow.data, rows))
    first = ["ended_at", "grid_id", "batch_id", "vo", "queue", "user", "name", "cause", "code"]
    return csv_pieces(list(dict.fromkeys([*first, *ResultRow._fields])), map(_job_cells, rows))


def _with_progress(rows: Iterable[ResultRow], selection: Selection) -> Iterator[ResultRow]:
    if sys.stdout.isatty():  # the rows themselves show it
        yield from rows
        return
    first = None
    with progress(_TITLE) as update:
        for page in chunks(rows, _PAGE):
            first = first or page[0].dated_at
            update((page[-1].dated_at - first) / max((selection.until or time.time()) - first, 1))
            yield from page


def _job_cells(row: ResultRow) -> dict[str, Any]:
    times = {"ended_at": row.dated_at, "started_at": row.started_at, "written_at": row.written_at}
    local = {key: at and Plain(local_time(at, zone=False)) for key, at in times.items()}
    batch_id = Plain(row.batch_id) if row.batch_id.isdigit() else row.batch_id
    return {**row.data(), **local, "batch_id": batch_id}


def _export_groups(
    form: str, head: dict[str, Any], keys: Sequence[str], summary: Summary
) -> Iterator[bytes]:
    total = summary.total
    items = ({**dict(zip(keys, each.values)), **_figures(each, total)} for each in summary.groups)
    if form == "json":
        return json_pieces({**head, "total": _figures(total, total)}, "groups", items)
    times = [key for key in keys if key in ("hour", "day")]
    cells = ({**item, **{key: Plain(key_label(key, item[key])) for key in times}} for item in items)
    return csv_pieces([*keys, *_FIGURES], cells)


def _figures(group: Group, total: Group) -> dict[str, Any]:
    efficiency = group.cpu_efficiency
    return {
        "jobs": group.jobs,
        "share": round(group.jobs / total.jobs, 6) if total.jobs else None,
        "failed": group.failed,
        "wall_s": round(group.wall_s, 3),
        "cpu_s": round(group.cpu_s, 3),
        "core_hours": round(group.core_s / 3600, 6),
        "core_hours_lost": round(group.core_s_lost / 3600, 6),
        "cpu_efficiency": efficiency and round(efficiency, 4),
        "example": group.example or None,
    }


def _job_tables(store: Store, selection: Selection, jobs: int, every: bool) -> Iterator[Report]:
    rows: Iterable[ResultRow] = store.select(ResultRow, selection, latest_first=not every)
    rows = _with_progress(rows, selection) if every else list(islice(rows, _MOST_LISTED))[::-1]
    for page in chunks(rows, _PAGE):
        yield Report(None, [job_table(page)])
    if jobs > _MOST_LISTED and not every:
        yield Report(None, [f"\n--all lists the {jobs - _MOST_LISTED:,} earlier ones."])


COMMAND = Command("list and sum past results: what failed, whose, and why", _add_arguments, _run)
