"""Reads qstat's output. Its JSON is never asked for: one job named `nan` makes it invalid."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime

from backends.base import BackendUnavailable
from backends.pbs.records import Record, epoch, integer, limits_of, usage_of
from backends.text import one_line

FINAL_STATES = "F", "C"

# The id may be cut short, and the queue's name ends the line.
_ROW = re.compile(r"^(\d+)[^\n]* ([A-Z]) +\S+ *$", re.M | re.ASCII)
_ATTRIBUTE = re.compile(r"^    ([\w.]+) = ([^\n]*)", re.M | re.ASCII)
_ELEMENT = re.compile(r"<([\w.]+)>([^<]*)</\1>", re.ASCII)
_GROUP = re.compile(r"<(resources_used|Resource_List)>(.*?)</\1>", re.S)
_DELETED_BY = re.compile(r" and terminated by (\S+)$")
_DELETED_SUBSTATE = "91"
_FINISHED_SUBSTATES = _DELETED_SUBSTATE, "92", "93"


def parse_listing(text: str) -> dict[str, str]:
    """Each job's state, by number."""
    rows = _ROW.findall(text)
    if not rows and text.strip() and not re.search(r"^Job id +Name", text, re.M | re.I):
        raise BackendUnavailable(f"qstat printed no listing, but {one_line(text, 100)!r}")
    # Jobs that came from another server can share a number. One that is live counts.
    return {**dict(rows), **{number: state for number, state in rows if state not in FINAL_STATES}}


def parse_full(text: str) -> dict[str, Record]:
    """By number, from OpenPBS's `qstat -f -w`, run in UTC."""
    before, *jobs = re.split(r"^Job Id: (?=\d)", text.replace("\n\t", ""), flags=re.M)
    if not jobs and before.strip():
        raise BackendUnavailable(f"qstat printed no records, but {one_line(before, 100)!r}")
    records: dict[str, Record] = {}
    for job in jobs:
        pairs = _ATTRIBUTE.findall(job)
        # Old releases print the newlines in a job's variables. The owner and the state come
        # before those, and the exit status after them.
        attributes = dict(reversed(pairs))
        attributes.update((key, value) for key, value in pairs if key == "Exit_status")
        name = job.partition("\n")[0]
        records.setdefault(_number(name), _record({"Job_Id": name, **attributes}))
    return records


def parse_xml(text: str) -> dict[str, Record]:
    """By number, from Torque's `qstat -x`.

    No XML parser will do: there is a document for each id, and a job's variables can hold bytes
    that make one ill-formed.
    """
    jobs = text.split("<Job>")[1:]
    if text.strip() and not text.rstrip().endswith("</Data>"):
        raise BackendUnavailable(f"qstat's XML is not whole: {one_line(text[-100:])!r}")
    records: dict[str, Record] = {}
    for job in jobs:
        attributes = elements(_GROUP.sub("", job))
        for group, inside in _GROUP.findall(job):
            attributes.update({f"{group}.{key}": value for key, value in elements(inside).items()})
        records.setdefault(_number(attributes.get("Job_Id", "")), _record(attributes))
    return records


def elements(xml: str) -> dict[str, str]:
    """The text of each element that has only text. The first of a name counts."""
    from html import unescape

    first = dict(reversed(_ELEMENT.findall(xml)))
    return {name: unescape(text) for name, text in first.items() if name != "Variable_List"}


def _number(job_id: str) -> str:
    return re.split(r"\D", job_id, maxsplit=1)[0]


def _record(attributes: Mapping[str, str]) -> Record:
    def instant(*keys: str) -> float | None:
        return next(filter(None, (_instant(attributes.get(key, "")) for key in keys)), None)

    state, substate = attributes.get("job_state", ""), attributes.get("substate")
    if not state:
        raise BackendUnavailable(
            f"qstat gave no state for {one_line(attributes.get('Job_Id', ''))}"
        )
    if state == "M" and substate in _FINISHED_SUBSTATES:
        state = "F"  # on the server that it was moved to
    status = integer(attributes.get("Exit_status") or attributes.get("exit_status", ""))
    started_at = instant("stime", "start_time")
    comment = attributes.get("comment", "")
    deleted_by = None
    if state == "F" and substate == _DELETED_SUBSTATE:
        deleted_by = found[1] if (found := _DELETED_BY.search(comment)) else ""
    elif state == "C" and not started_at and status in (None, 271):
        deleted_by = ""
    ended_at = instant("obittime", "comp_time", "history_timestamp", "mtime")
    paths = attributes.get("Output_Path", ""), attributes.get("Error_Path", "")
    return Record(
        owner=attributes.get("Job_Owner", "").partition("@")[0],
        submit_host=attributes.get("Job_Owner", "").partition("@")[2],
        submitted_at=instant("ctime"),
        state=state,
        status=status,
        deleted_by=deleted_by,
        # A job keeps an attempt's status while it is queued again.
        is_requeued=deleted_by is not None and not comment.startswith("Job run at "),
        holds=attributes.get("Hold_Types", ""),
        comment=comment,
        comment_files=tuple(path.partition(":")[2] for path in paths if path.endswith(".comment")),
        limits=limits_of(attributes),
        usage=usage_of(attributes, started_at, ended_at),
        text="\n".join(
            f"{key} = {value}"
            for key, value in sorted(attributes.items())
            if key != "Variable_List"
        ),
    )


def _instant(text: str) -> float | None:
    """From Torque's seconds since the epoch, or OpenPBS's `Mon Jan  4 14:45:01 2027`."""
    if not text[:1].isalpha():
        return epoch(text)
    try:
        return datetime.strptime(f"{text} +0000", "%a %b %d %H:%M:%S %Y %z").timestamp()
    except ValueError:
        return None
