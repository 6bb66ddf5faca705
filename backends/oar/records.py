"""OAR's jobs and resources as plain values, whichever version and interface described them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from backends.base import BackendUnavailable
from backends.text import whole_number

FINAL_STATES = ("Terminated", "Error")
STARTED_STATES = ("toLaunch", "Launching", "Running", "Suspended", "Resuming")
UNFINISHED_STATES = ("Waiting", "Hold", "toAckReservation", *STARTED_STATES, "Finishing", "toError")
# In available_upto, these and 0 are not dates: they tell OAR how to save energy.
_NEVER_WAKE, _ALWAYS, _NEVER_HALT = 1, 2**31 - 2, 2**31 - 1

Fields = Mapping[str, Any]


class Event(NamedTuple):
    type: str
    description: str


class Record(NamedTuple):
    id: int
    state: str
    owner: str = ""  # OAR 3 shows none for a job that ended before it had resources
    queue: str = ""
    wait_status: int | None = None
    submitted_at: int | None = None
    started_at: int | None = None
    stopped_at: int | None = None
    wall_limit_s: int | None = None
    message: str = ""
    hosts: tuple[str, ...] = ()
    slots: tuple[int, ...] = ()  # the ids of its resources
    events: tuple[Event, ...] = ()  # the oldest first
    directory: str = ""


class Resource(NamedTuple):
    id: int
    kind: str  # "host", "vlan", "subnet", or "" for any other
    name: str
    state: str
    withdrawn: str = ""  # "draining" or "maintenance"
    available_until: int | None = None
    asleep: bool = False  # Absent only until a job needs it

    def usable(self, now: float) -> bool:
        if self.withdrawn or (self.available_until or now + 1) <= now:
            return False
        return self.state == "Alive" or self.asleep


class Booking(NamedTuple):
    """The resources that a job has, or that the scheduler means to give it."""

    job_id: int
    state: str
    start: int
    wall_limit_s: int
    slots: tuple[int, ...]
    besteffort: bool


def by_host(resources: Iterable[Resource]) -> dict[str, list[Resource]]:
    hosts: dict[str, list[Resource]] = {}
    for resource in sorted(resources):
        if resource.kind == "host":
            hosts.setdefault(resource.name, []).append(resource)
    return hosts


def parse_json(who: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise BackendUnavailable(f"{who} did not answer in JSON: {text[:80]!r}") from None


def job_id(fields: Fields) -> int | None:
    return number(fields, "Job_Id", "job_id", "id")


def parse_record(fields: Fields) -> Record:
    """Any field may be missing. Times and limits count only once the job has had resources."""
    # OAR 2's REST API lists a waiting job's predicted resources beside the assigned ones.
    nodes, resources = (
        [each for each in objects(fields.get(key)) if each.get("status", "assigned") == "assigned"]
        for key in ("nodes", "resources")
    )
    hosts = [text(node, "network_address") for node in nodes]
    hosts += map(str, _array(fields.get("assigned_network_address")))
    slots = [number(each, "id") for each in resources if each.get("type", "default") == "default"]
    slots += map(_number, _array(fields.get("assigned_resources")))
    events = sorted(objects(fields.get("events")), key=lambda e: number(e, "event_id", "id") or 0)

    def once_started(*keys: str) -> int | None:
        return (number(fields, *keys) or None) if slots or hosts else None

    return Record(
        id=job_id(fields) or 0,
        state=text(fields, "state"),
        owner=text(fields, "owner", "user"),
        queue=text(fields, "queue", "queue_name"),
        wait_status=number(fields, "exit_code"),
        submitted_at=number(fields, "submissionTime", "submission_time") or None,
        started_at=once_started("startTime", "start_time"),
        stopped_at=once_started("stopTime", "stop_time"),
        wall_limit_s=once_started("walltime"),
        message=text(fields, "message"),
        directory=text(fields, "launchingDirectory", "launching_directory"),
        hosts=tuple(sorted(set(filter(None, hosts)))),
        slots=tuple(sorted(filter(None, slots))),
        events=tuple(Event(text(each, "type"), text(each, "description")) for each in events),
    )


def is_whole(fields: Fields) -> bool:
    """OAR 2 asks its database for a job's parts one by one, and shows a failed part as empty."""
    if "wanted_resources" not in fields or fields.get("state") != "Error" or fields.get("events"):
        return True
    had_resources = fields.get("assigned_resources") or fields.get("resources")
    return bool(fields["wanted_resources"]) and not had_resources


def asks_for_other_types(fields: Fields) -> bool:
    """Whether the job's request names licences, VLANs or the like beside its cores."""
    request = text(fields, "wanted_resources", "actual_resources")
    return any(name != "default" for name in re.findall(r"\btype *= *'([^']*)'", request))


def parse_resource(fields: Fields) -> Resource:
    kind = name = withdrawn = ""
    if fields.get("type") == "default":
        name = text(fields, "network_address")
        kind = "host" if name else ""
    elif name := text(fields, "vlan"):
        kind = "vlan"
    elif name := text(fields, "subnet_address"):
        kind = "subnet"
        if prefix := text(fields, "subnet_prefix"):
            name += f"/{prefix}"
    if fields.get("drain") == "YES":
        withdrawn = "draining"
    elif "maintenance" in fields and text(fields, "maintenance").lower() in ("yes", "on"):
        withdrawn = "maintenance"
    until = number(fields, "available_upto") or 0
    state = text(fields, "state")
    return Resource(
        number(fields, "resource_id", "id") or 0,
        kind,
        name,
        state,
        withdrawn,
        until if _NEVER_WAKE < until < _ALWAYS else None,
        state == "Absent" and _NEVER_WAKE < until < _NEVER_HALT,
    )


def parse_resources(who: str, listed: object) -> list[Resource]:
    resources = list(map(parse_resource, objects(listed)))
    if not resources:
        raise BackendUnavailable(f"{who} shows no resources")
    return resources


def parse_booking(fields: Fields) -> Booking | None:
    """None for a job that has no place in the plan."""
    state = text(fields, "state")
    besteffort = "besteffort" in _array(fields.get("types"))
    start = number(fields, "start_time")
    if state not in STARTED_STATES:
        # OAR keeps no place for a waiting best-effort job.
        if state not in ("Waiting", "toAckReservation") or besteffort:
            return None
        start = number(fields, "scheduled_start") or start
    ids = _array(fields.get("resource_id")) or [
        each.get("id") for each in objects(fields.get("resources"))
    ]
    try:
        slots = tuple(map(int, ids))  # a plan can name millions
    except (TypeError, ValueError, OverflowError):
        slots = tuple(filter(None, map(_number, ids)))
    identity, wall_limit_s = job_id(fields), number(fields, "walltime")
    if not (identity and start and wall_limit_s and slots):
        return None
    return Booking(identity, state, start, wall_limit_s, slots, besteffort)


def objects(array: object) -> list[Fields]:
    return [each for each in _array(array) if isinstance(each, dict)]


def text(fields: Fields, *keys: str) -> str:
    for key in keys:
        if isinstance(value := fields.get(key), (str, int)):
            return str(value).strip()
    return ""


def number(fields: Fields, *keys: str) -> int | None:
    for key in keys:
        if (value := _number(fields.get(key))) is not None:
            return value
    return None


def _number(value: object) -> int | None:
    """Perl writes a number as a string when it was last used as one."""
    if isinstance(value, int):
        return value
    return whole_number(value) if isinstance(value, str) else None


def _array(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
