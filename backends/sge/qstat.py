"""Asks qstat, and reads its answers.

They are not given to an XML parser: qstat copies users' control characters into them, so that one
job could make the whole listing unreadable. It does escape `<`, so tags can be trusted.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from backends.base import BackendUnavailable, Description, State
from backends.chunks import chunks
from backends.process import Output
from backends.sge.cell import Cell
from backends.text import one_line

IDS_PER_COMMAND = 1000
# The first group with a letter of the code decides. `hr` runs: its hold is for a later restart.
_STATES = (
    ("d", State.ENDING),
    ("E", State.HELD),
    ("sST", State.SUSPENDED),
    ("x", State.ENDING),
    ("rt", State.RUNNING),
    ("h", State.HELD),
    ("qw", State.WAITING),
)
# Open Cluster Scheduler 9.2 can retain finished jobs, and older versions list them as zombies.
FINISHED = ("f", "z")
_FINISHED_STATUS = "65536"


class Details(NamedTuple):
    uid: int | None
    is_finished: bool
    error_reason: str
    xml: str


def listing(cell: Cell) -> dict[str, str]:
    return parse_listing(_list(cell, "a"))


def host_of(cell: Cell, number: str) -> tuple[str, ...]:
    """Where a job's script runs, which only a listing says."""
    entry = _list(cell, "rs").partition(f"<JB_job_number>{number}<")[2].partition("</job_list>")[0]
    return tuple(re.findall(r"<queue_name>[^<@]*@([^<]+)<", entry))


def details(cell: Cell, numbers: Iterable[str]) -> dict[str, Details]:
    """By number, those of the jobs that qmaster knows."""
    found = {}
    for chunk in chunks(sorted(set(numbers)), IDS_PER_COMMAND):
        found.update(parse_details(_trusted(cell.run("qstat", "-xml", "-j", ",".join(chunk)))))
    return found


def parse_listing(xml: str) -> dict[str, str]:
    """By number, the state code of each job."""
    jobs = re.findall(r"<JB_job_number>(\d+)<(?:[^<]*<)+?state>([^<]*)<", xml)
    if not (
        "<queue_info" in xml
        and _is_whole(xml, "job_info")
        and len(jobs) == xml.count("<job_list ") + xml.count("<job_list>")
    ):
        raise BackendUnavailable(f"qstat's answer is not a whole listing: {_ends_of(xml)}")
    codes: dict[str, str] = {}
    for number, code in jobs:
        # An array job has several entries. The first live one counts, and running ones come first.
        if number not in codes or codes[number] in FINISHED:
            codes[number] = code
    return codes


def parse_details(xml: str) -> dict[str, Details]:
    if not (_is_whole(xml, "detailed_job_info") or "<unknown_jobs" in xml):
        raise BackendUnavailable(f"qstat's answer is not a list of jobs: {_ends_of(xml)}")
    found = {}
    for element in xml.split("<JB_job_number>")[1:]:
        uid = re.search(r"<JB_uid>(\d{1,10})<", element)
        reasons = re.findall(r"<QIM_message>([^<]*)<", element)
        found[element.partition("<")[0]] = Details(
            uid=int(uid[1]) if uid else None,
            is_finished=set(re.findall(r"<JAT_status>(\d+)<", element)) == {_FINISHED_STATUS},
            error_reason=_unescaped(reasons[-1]) if reasons else "",
            xml=element,
        )
    return found


def description_of(number: str, job: Details) -> Description:
    """ARC sends a job's output to a file in its session directory."""

    def texts(tag: str) -> list[str]:
        return list(map(_unescaped, re.findall(f"<{tag}>([^<]+)<", job.xml)))

    submit_host = re.search(r"__O_HOST</VA_variable>\s*<VA_value>([^<]*)<", job.xml)
    started = re.search(r"<JAT_start_time>(\d{10})", job.xml)  # some count in finer units
    return Description(
        number,
        job.uid,
        (*texts("JB_cwd"), *map(os.path.dirname, texts("PN_path"))),
        submit_host[1] if submit_host else "",
        started_at=int(started[1]) if started else None,
    )


def state_of(code: str) -> State:
    if set(code) <= set("dEsSTxrthqwR"):
        for letters, state in _STATES:
            if not set(letters).isdisjoint(code):
                return state
    return State.UNKNOWN


def _list(cell: Cell, states: str) -> str:
    return _trusted(cell.run("qstat", "-u", "*", "-s", states, "-xml"))


def _trusted(output: Output) -> str:
    text = output.checked()
    if re.search(r"^(critical )?error", output.stderr, re.M | re.I):
        raise BackendUnavailable(f"qstat: {one_line(output.stderr)}")
    return text


def _is_whole(xml: str, root: str) -> bool:
    opened = xml.count(f"<{root}") - xml.count(f"<{root}/>")
    return xml[-200:].rstrip().endswith(f"</{root}>") and opened == xml.count(f"</{root}>")


def _ends_of(xml: str) -> str:
    return repr(xml if len(xml) < 160 else f"{xml[:60]} ... {xml[-100:]}")


def _unescaped(text: str) -> str:
    from html import unescape

    return one_line(unescape(text.replace("%lt;", "&lt;")))  # as Son of Grid Engine spells it
