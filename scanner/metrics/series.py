"""The scanner's metrics. `arcscan metrics` and a resident scanner give the same ones."""

from __future__ import annotations

import json
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

from prometheus_client.metrics_core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from backends.commands import Gauge
from scanner import __version__
from scanner.history.rows import CAUSES
from scanner.history.store import Run
from scanner.history.totals import (
    DELAY_BOUNDS_S,
    DELAY_SUM,
    NO_VO,
    LastPass,
    cause_key,
    delay_key,
    totals_by_vo,
)
from scanner.installer.state import InstallState, installed_state
from scanner.passes.standings import STATES
from scanner.reports.backlog import Blockage
from scanner.reports.daemons import (
    arex_patience_s,
    heartbeat_age_s,
    is_resident,
    why_arex_is_not_listening,
)
from scanner.site import Site

LISTEN, FILE = "metrics_listen", "metrics_file"
_MOST_BLOCKAGES = 10


def queue_figures(jobs: Mapping[str, int] | None, records_outage: str) -> Iterator[Gauge]:
    """`jobs` is None if the batch system gave no answer: the counts are then unknown, not 0."""
    yield _one("backend_up", "Whether the batch system answered", jobs is not None)
    if jobs is not None:
        samples = [({"state": state}, jobs.get(state, 0)) for state in STATES]
        yield Gauge("arcscan_jobs", "Tracked jobs by their state in the batch system", samples)
        yield _one("records_up", "Whether the batch system's records answered", not records_outage)


def backlog_figures(written_at: Collection[float], blocked: Sequence[Blockage]) -> Iterator[Gauge]:
    """`written_at` has an instant for each result that A-REX has not taken."""
    now = time.time()
    yield _one("untaken_results", "Results that A-REX has not taken", len(written_at))
    age_s = max(now - min(written_at, default=now), 0)
    yield _one("oldest_untaken_result_age_seconds", "How long the oldest has waited", age_s)
    total = sum(len(each.grid_ids) for each in blocked)
    yield _one("blocked_jobs", "Jobs that a fault keeps from being finished", total)
    samples = [
        ({"place": each.place, "reason": each.reason}, len(each.grid_ids))
        for each in blocked[:_MOST_BLOCKAGES]
    ]
    yield Gauge("arcscan_blockage_jobs", "Blocked jobs, by where and why", samples)


def setup_figures(
    site: Site, last_pass: LastPass | None, troubles: Mapping[str, str]
) -> Iterator[Gauge]:
    """`last_pass` is the resident scanner's, and `troubles` are its exporter's."""
    settings = site.settings
    interval_s = (last_pass and last_pass.interval_s) or site.interval_s
    yield _one("pass_interval_seconds", "The time between full passes", interval_s)
    is_refused = settings.skipped or (last_pass and last_pass.config_problem)
    yield _one("configuration_ok", "Whether all of the configuration is in use", not is_refused)
    ways = {LISTEN: settings.metrics_listen, FILE: settings.metrics_file}
    samples = [({"setting": way}, way not in troubles) for way in ways if ways[way]]
    yield Gauge("arcscan_export_ok", "Whether the metrics get out by this setting", samples)


def pass_figures(last_pass: LastPass | None) -> Iterator[Gauge]:
    if last_pass is None:
        return
    started_at, duration_s = last_pass.started_at, last_pass.duration_s
    yield _one("pass_duration_seconds", "How long the last full pass took", duration_s)
    yield _one("last_pass_timestamp_seconds", "When the last full pass started", started_at)
    if succeeded_at := last_pass.succeeded_at:
        about = "When the last full pass that got an answer started"
        yield _one("last_success_timestamp_seconds", about, succeeded_at)


def result_figures(counts: Mapping[str, float]) -> Iterator[Metric]:
    results = CounterMetricFamily("arcscan_results", "Results written, by cause", labels=["cause"])
    for cause in CAUSES:
        results.add_metric([cause], counts.get(cause_key(cause), 0))
    yield results
    about = "Results written, by VO and cause"
    by_vo = CounterMetricFamily("arcscan_vo_results", about, labels=["vo", "cause"])
    for vo, totals in {NO_VO: {}, **totals_by_vo(counts)}.items():
        # With the zeros, since Prometheus misses the rise that a series begins with.
        for cause in CAUSES:
            by_vo.add_metric([vo, cause], totals.get(cause, 0))
    yield by_vo
    within = accumulate(counts.get(delay_key(bound), 0) for bound in DELAY_BOUNDS_S)
    yield HistogramMetricFamily(
        "arcscan_result_delay_seconds",
        "From a job's end to its result",
        buckets=list(zip(map(floatToGoString, DELAY_BOUNDS_S), within)),
        sum_value=counts.get(DELAY_SUM, 0),
    )


def site_figures(site: Site) -> Iterator[Gauge]:
    lrms, state = site.backend.name, installed_state(site.backend.name)
    labels = {"version": __version__, "lrms": lrms}
    yield Gauge("arcscan_info", "Our version, and the batch system", [(labels, 1)])
    samples = [({"state": each.value}, each is state) for each in InstallState]
    yield Gauge("arcscan_installed", "Whose scanner A-REX would start", samples)
    residents = [is_resident(control) for control in site.controls]
    if None not in residents:
        yield _one("resident", "Whether a resident scanner runs", all(residents))
    failures = [why_arex_is_not_listening(control) for control in site.controls]
    if None not in failures:
        yield _one("arex_listening", "Whether A-REX can be told of a result", not any(failures))
    # Ages and not instants, so that a file that is no longer written cannot blame A-REX.
    age_s = heartbeat_age_s(site.controls[0])
    if age_s is not None:
        yield _one("arex_heartbeat_age_seconds", "Since A-REX last touched gm-heartbeat", age_s)
    yield _one("arex_patience_seconds", "How long a healthy A-REX can take", arex_patience_s(site))


def scheduled_figures(runs: Sequence[Run]) -> Iterator[Gauge]:
    for run in runs:
        own = {"schedule": run.name}
        for name, about, value in (
            ("exit_status", "The exit status of its last run", run.status),
            ("duration_seconds", "How long its last run took", run.duration_s),
            ("timestamp_seconds", "When its last run ended", run.ended_at),
        ):
            yield Gauge(f"arcscan_scheduled_{name}", about, [(own, value)])
        for name, about, samples in json.loads(run.gauges):
            yield Gauge(name, about, [({**labels, **own}, value) for labels, value in samples])


def _one(name: str, about: str, value: float) -> Gauge:
    return Gauge(f"arcscan_{name}", about, [({}, value)])
