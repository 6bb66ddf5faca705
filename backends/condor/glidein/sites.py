"""`sites`: a VO's pilots and demand for each site."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from backends.commands import Command, Context, Gauge, Report, Table
from backends.condor.glidein import ads
from backends.condor.pool.query import number_of, text_of


class _Figure(NamedTuple):
    key: str
    attribute: str
    help: str


_FIGURES = [
    _Figure("glideins_running", "GlideFactoryMonitorStatusRunning", "Running pilots"),
    _Figure("glideins_idle", "GlideFactoryMonitorStatusIdle", "Pilots in the site's queue"),
    _Figure("glideins_requested_idle", "GlideFactoryMonitorRequestedIdle", "Idle pilots asked for"),
    _Figure("pressure", "GlideClientMonitorJobsIdleMatching", "Idle jobs that match the site"),
    _Figure("jobs_running", "GlideClientMonitorJobsRunningHere", "Jobs running at the site"),
]


def _add_arguments(parser: ArgumentParser) -> None:
    ads.add_query_arguments(parser)
    ads.add_entry_arguments(parser, "site")


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    site_attribute = ads.GROUPINGS[args.entries].attribute

    def add_up(entries: list[Any]) -> list[list[Any]]:
        by_site = defaultdict(list)
        for entry in ads.matching(entries, "GlideGroupName", args.group):
            by_site[text_of(entry, site_attribute) or None].append(entry)
        rows = [
            [site, *(sum(int(number_of(ad, each.attribute)) for ad in here) for each in _FIGURES)]
            for site, here in by_site.items()
        ]
        return sorted(rows, key=ads.in_order)

    attributes = [site_attribute, "GlideGroupName", *(each.attribute for each in _FIGURES)]
    pool, rows = ads.summarise_ads(args, context, "glideresource", attributes, add_up)
    keys = ["name", *(each.key for each in _FIGURES)]
    gauges = [
        Gauge(
            f"arcscan_glidein_site_{figure.key}",
            figure.help,
            [({"pool": pool, args.entries: row[0] or ""}, row[column]) for row in rows],
        )
        for column, figure in enumerate(_FIGURES, 1)
    ]
    table = Table([key.title().replace("_", "") for key in keys], rows)
    yield Report([dict(zip(keys, row)) for row in rows], [table], gauges=gauges)


COMMAND = Command("pilots and demand for each site", _add_arguments, _run, has_gauges=True)
