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
    _Figure(
        "glideins_held", "GlideFactoryMonitorStatusHeld", "Pilots that the factory has on hold"
    ),
]


def _add_arguments(parser: ArgumentParser) -> None:
    ads.add_query_arguments(parser)
    ads.add_entry_arguments(parser, "site")


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    site_attribute = ads.GROUPINGS[args.entries].attribute

    def add_up(entries: list[Any]) -> list[dict[str, Any]]:
        by_site = defaultdict(list)
        for entry in ads.matching(entries, "GlideGroupName", args.group):
            by_site[text_of(entry, site_attribute) or ""].append(entry)
        return [{"name": site or None, **_sums(by_site[site])} for site in sorted(by_site)]

    attributes = [site_attribute, "GlideGroupName", *(each.attribute for each in _FIGURES)]
    pool, rows = ads.summarise_ads(args, context, "glideresource", attributes, add_up)
    keys = ["name", *(each.key for each in _FIGURES)]
    gauges = [
        Gauge(
            f"arcscan_glidein_site_{figure.key}",
            figure.help,
            [({"pool": pool, args.entries: row["name"] or ""}, row[figure.key]) for row in rows],
        )
        for figure in _FIGURES
    ]
    columns = [key.title().replace("_", "") for key in keys]
    yield Report(rows, [Table(columns, [list(row.values()) for row in rows])], gauges=gauges)


def _sums(entries: list[Any]) -> dict[str, int]:
    return {
        each.key: sum(int(number_of(ad, each.attribute)) for ad in entries) for each in _FIGURES
    }


COMMAND = Command("pilots and demand for each site", _add_arguments, _run, has_gauges=True)
