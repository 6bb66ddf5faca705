"""`arcscan metrics`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import cast

from backends.commands import Command, Context, Report
from scanner.site import Site


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    from scanner.history.store import Store
    from scanner.metrics import series
    from scanner.metrics.black_holes import BlackHoles
    from scanner.metrics.exposition import exposition, families
    from scanner.passes.standings import no_records
    from scanner.reports.backlog import blockages, obstacles_in, untaken_results
    from scanner.reports.daemons import is_resident, why_records_are_away
    from scanner.reports.status import current_survey

    site = cast(Site, context)
    store, found = Store(site), current_survey(site)
    scheduled = {line.name for line in site.settings.schedule}
    last_pass, resident = store.last_pass(), is_resident(found.control)
    no_record = "" if found.outage else found.records_outage or why_records_are_away(site)
    blocked = blockages(found, obstacles_in(found))
    gauges = [
        *series.queue_figures(None if found.outage else found.counts(), no_record),
        *(() if found.outage else series.backlog_figures(untaken_results(found).values(), blocked)),
        *series.pass_figures(last_pass),
        *series.setup_figures(site, last_pass if resident else None, store.troubles()),
        *series.site_figures(site),
        *series.scheduled_figures([run for run in store.runs() if run.name in scheduled]),
    ]
    black_holes = BlackHoles(site)
    gauges += black_holes.gauges() if black_holes.update() else ()
    counts = store.counts()
    # Totals that cannot be read are left out: zeros would look like a reset.
    every = list(families([*gauges, *(() if store.problem else series.result_figures(counts))]))
    data: dict[str, list[object]] = {}
    for sample in (sample for family in every for sample in family.samples):
        data.setdefault(sample.name, []).append(
            {"labels": sample.labels, "value": float(sample.value)}
        )
    outage = found.complaint or (no_record and no_records(no_record))
    warnings = list(filter(None, [outage, store.problem]))
    yield Report(data, [exposition(every)], warnings, status=int(bool(outage)))


COMMAND = Command("the scanner's figures as Prometheus text", lambda parser: None, _run)
