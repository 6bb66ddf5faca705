"""Which of the store's rows a question is about."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from scanner.history.rows import SUCCESS


class Selection(NamedTuple):
    """A row must meet every field that is given, and match any one of a field's values."""

    since: float | None = None  # a job's end
    until: float | None = None  # not included
    vo: Sequence[str] = ()
    queue: Sequence[str] = ()
    user: Sequence[str] = ()  # a local user's name, or a subject
    host: Sequence[str] = ()  # any of the job's, with or without its domain
    cause: Sequence[str] = ()
    failed: bool = False


class Condition(NamedTuple):
    sql: str
    values: list[object]


def condition_of(selection: Selection) -> Condition:
    """Every value is bound, and none becomes SQL or a pattern."""
    clauses = ["1"]
    values: list[object] = []

    def any_of(test: str, wanted: Sequence[object]) -> None:
        if wanted:
            numbers = range(len(values) + 1, len(values) + len(wanted) + 1)
            clauses.append("(" + " OR ".join(test.replace("?", f"?{n}") for n in numbers) + ")")
            values.extend(wanted)

    any_of("dated_at >= ?", [] if selection.since is None else [selection.since])
    any_of("dated_at < ?", [] if selection.until is None else [selection.until])
    any_of("vo = ?", selection.vo)
    any_of("queue = ?", selection.queue)
    any_of("user = ? OR subject = ?", selection.user)
    any_of("cause = ?", selection.cause)
    any_of("cause != ?", [SUCCESS] if selection.failed else [])
    any_of("instr(char(10) || lower(hosts) || char(10), ?)", _host_lines(selection.host))
    return Condition(" AND ".join(clauses), values)


def _host_lines(hosts: Sequence[str]) -> list[str]:
    """What to look for among the lines of `hosts`: batch systems differ in keeping the domain."""
    lines = []
    for host in map(str.lower, hosts):
        short, dot, _ = host.partition(".")
        lines += [f"\n{host}\n", f"\n{short}\n" if dot else f"\n{host}."]
    return lines
