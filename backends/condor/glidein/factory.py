"""`requests` and `groups`: what frontends have told a factory."""

from __future__ import annotations

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from backends.commands import Command, Context, Gauge, Report, Table
from backends.condor.glidein.ads import add_query_arguments, in_order, summarise_ads
from backends.condor.pool.query import number_of, text_of

_REQUEST_ATTRIBUTES = [
    *("FrontendName", "GroupName", "ReqGlidein"),
    *("ReqIdleGlideins", "ReqMaxGlideins", "GlideinParamCONDOR_VERSION"),
]
_GROUP_ATTRIBUTES = {"name": "FrontendName", "group": "GroupName", "version": "GlideinWMSVersion"}


class Request(NamedTuple):
    name: str | None
    group: str | None
    entry: str | None
    pilots_idle: int
    pilots_max: int
    pilot_version: str


def _add_up_requests(ads: list[Any]) -> list[Request]:
    """A frontend divides a request among its credentials, and sends an ad for each."""
    by_entry = defaultdict(list)
    for ad in ads:
        entry = (text_of(ad, "ReqGlidein") or "").partition("@")[0] or None
        by_entry[text_of(ad, "FrontendName"), text_of(ad, "GroupName"), entry].append(ad)
    requests = []
    for key in sorted(by_entry, key=in_order):
        parts = by_entry[key]
        idle = sum(int(number_of(ad, "ReqIdleGlideins")) for ad in parts)
        most = sum(int(number_of(ad, "ReqMaxGlideins")) for ad in parts)
        versions = {text_of(ad, "GlideinParamCONDOR_VERSION") or "default" for ad in parts}
        requests.append(Request(*key, idle, most, ",".join(sorted(versions))))
    return requests


def _requests(args: Namespace, context: Context) -> Iterator[Report]:
    pool, rows = summarise_ads(args, context, "glideclient", _REQUEST_ATTRIBUTES, _add_up_requests)
    labels = [
        {
            "pool": pool,
            "frontend": row.name or "",
            "group": row.group or "",
            "entry": row.entry or "",
        }
        for row in rows
    ]
    gauges = [
        Gauge(
            "arcscan_glidein_requested_idle",
            "Idle pilots that a frontend asks a factory to keep at an entry",
            [(label, row.pilots_idle) for label, row in zip(labels, rows)],
        ),
        Gauge(
            "arcscan_glidein_requested_max",
            "The most pilots that a frontend allows at an entry",
            [(label, row.pilots_max) for label, row in zip(labels, rows)],
        ),
    ]
    table = Table(["Name", "Group", "Entry", "PilotsIdle", "PilotsMax", "PilotVersion"], rows)
    yield Report([row._asdict() for row in rows], [table], gauges=gauges)


def _groups(args: Namespace, context: Context) -> Iterator[Report]:
    attributes = list(_GROUP_ATTRIBUTES.values())

    def distinct(ads: list[Any]) -> list[tuple[str | None, ...]]:
        return sorted({tuple(text_of(ad, each) for each in attributes) for ad in ads}, key=in_order)

    rows = summarise_ads(args, context, "glideclientglobal", attributes, distinct).summary
    data = [dict(zip(_GROUP_ATTRIBUTES, row)) for row in rows]
    yield Report(data, [Table(["Name", "Group", "Version"], rows)])


REQUESTS = Command(
    "what each frontend and group asks of each entry",
    add_query_arguments,
    _requests,
    has_gauges=True,
)
GROUPS = Command("a factory's frontends and their groups", add_query_arguments, _groups)
