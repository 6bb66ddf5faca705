"""`arcscan condor stats`: the statistics that a pool's daemons advertise."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from backends.base import BackendUnavailable
from backends.commands import Command, Context, Gauge, Lines, Report, Table
from backends.condor.pool import query
from backends.condor.pool.patterns import AD_TYPES, PREFIX, Statistics, fetch, parse_pattern
from backends.text import count_argument


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "patterns",
        nargs="*",
        type=parse_pattern,
        default=[parse_pattern("*")],
        metavar="PATTERN",
        help=f"{PREFIX}TYPE/NAME/STAT/value or TYPE/NAME/STAT, with * for any part; "
        f"the types are {', '.join(AD_TYPES)}",
    )
    query.add_pool(parser)
    parser.add_argument(
        *("--retries", "--max-retries"),
        type=count_argument,
        default=1,
        metavar="N",
        help="repeat a failed query this many times, within the timeout (default: 1)",
    )
    parser.add_argument(
        "--retry-delay",
        type=query.seconds,
        default=1.0,
        metavar="SECONDS",
        help="wait this long before each retry (default: 1)",
    )
    query.add_repetition(parser)
    query.add_timeout(parser)


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    pool = args.pool or query.ask(
        "HTCondor's configuration",
        partial(query.pool_name, pool=None),
        context.options,
        args.timeout,
    )
    for _ in query.rounds(args):
        answers, failures = _collect(pool, args, context.options)
        warnings = [
            f"{', '.join(each for each in failures if failures[each] == cause)}: {cause}"
            for cause in dict.fromkeys(failures.values())
        ]
        if not failures and not any(answers.values()):
            warnings.append(f"no statistic in {pool} matches")
        common = {"timestamp": round(time.time(), 3), "tags": {"pool": pool}}
        # A pool may have millions of figures, so only the form that is used is made.
        yield Report(
            Lines(["metric", "value"], _metrics(answers), common),
            _tables(pool, answers),
            gauges=_gauges(pool, answers, failures),
        )
        summary = {"answered": sorted(answers), "failed": failures, **common}
        yield Report(summary, warnings=warnings, status=int(bool(failures)))


def _collect(
    pool: str, args: Namespace, options: Mapping[str, str]
) -> tuple[dict[str, Statistics], dict[str, str]]:
    """By type: the statistics, and why the last query failed for those that have none."""
    give_up_at = time.monotonic() + args.timeout
    pending = [each for each in AD_TYPES if any(each in pattern.types for pattern in args.patterns)]
    answers: dict[str, Statistics] = {}
    retries = 0
    while True:
        failures = {}
        timeout_s = query.time_left(give_up_at)
        with ExitStack() as stack:
            asked = {}
            for each in pending:
                question = partial(fetch, pool=pool, daemon_type=each, patterns=args.patterns)
                asked[each] = stack.enter_context(
                    query.asking(query.the_collector(pool), question, options, timeout_s)
                )
            for each, answer in asked.items():
                try:
                    answers[each] = answer()
                except BackendUnavailable as error:
                    failures[each] = str(error)
        out_of_time = time.monotonic() + args.retry_delay >= give_up_at - 0.5
        if not failures or retries == args.retries or out_of_time:
            tried = f" (tried {retries + 1} times)" if retries else ""
            return answers, {each: cause + tried for each, cause in failures.items()}
        time.sleep(args.retry_delay)
        pending, retries = list(failures), retries + 1


def _metrics(answers: Mapping[str, Statistics]) -> Iterator[tuple[str, Any]]:
    """Each metric's name and value."""
    for daemon_type in sorted(answers):
        for stat, values in sorted(answers[daemon_type].items()):
            names = sorted(values)
            before, after = f"{PREFIX}{daemon_type}/", f"/{stat}/value"
            yield from zip([f"{before}{name}{after}" for name in names], map(values.get, names))


def _tables(pool: str, answers: Mapping[str, Statistics]) -> Iterator[Table]:
    if any(answers.values()):
        title = f"Pool {pool} at {time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())}"
        yield Table(["Metric", "Value"], _metrics(answers), title)


def _gauges(
    pool: str, answers: Mapping[str, Statistics], failures: Mapping[str, str]
) -> Iterator[Gauge]:
    figures = [
        ({"pool": pool, "type": daemon_type, "name": name, "stat": stat}, value)
        for daemon_type, statistics in answers.items()
        for stat, values in statistics.items()
        for name, value in values.items()
        if isinstance(value, (int, float))
    ]
    yield Gauge("arcscan_condor_stat", "A number in the ad of an HTCondor daemon", figures)
    up = [({"pool": pool, "type": each}, int(each in answers)) for each in [*answers, *failures]]
    yield Gauge("arcscan_condor_stats_up", "Whether the collector gave ads of this type", up)


COMMAND = Command("the statistics of a pool's daemons", _add_arguments, _run, has_gauges=True)
