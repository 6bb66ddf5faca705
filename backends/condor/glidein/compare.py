"""`compare`: the glideins that each of two HA collectors knows."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

from backends.commands import Command, Context, Gauge, Report, Table
from backends.condor.glidein.ads import add_constraint, condor_options
from backends.condor.pool import query


class Glideins(NamedTuple):
    glideins: set[str]
    claimed: set[str]
    unclaimed: set[str]


class _Allowance(NamedTuple):
    amount: float
    unit: str  # "%" or ""


def _one_collector(text: str) -> str:
    # The bindings would take a list, and answer from whichever member is up.
    if re.search(r"[,;\s]", text.strip()):
        raise ArgumentTypeError(f"{text!r} is a list; name one collector")
    return query.host(text)


def _allowance(text: str) -> _Allowance:
    found = re.fullmatch(r"(\d{1,12})|(\d{1,3}(?:\.\d{1,6})?) ?%", text.strip(), re.ASCII)
    if not found:
        raise ArgumentTypeError(f"{text!r} is neither a number of glideins nor a percentage")
    return _Allowance(int(found[1]), "") if found[1] else _Allowance(float(found[2]), "%")


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("first", type=_one_collector, metavar="COLLECTOR1")
    parser.add_argument("second", type=_one_collector, metavar="COLLECTOR2")
    add_constraint(parser)
    parser.add_argument(
        "--max-difference",
        type=_allowance,
        metavar="N[%]",
        help="exit with 1 if more glideins than this are in only one collector",
    )
    query.add_timeout(parser)


def glideins_in(slots: list[Any]) -> Glideins:
    """A glidein is claimed if any of its slots is. The list is emptied, to save memory."""
    found = Glideins(set(), set(), set())
    by_state = {"Claimed": found.claimed, "Unclaimed": found.unclaimed}
    while slots:
        slot = slots.pop()
        name = query.value_of(slot, "Name")
        if not isinstance(name, str):
            continue
        # slot1_2@glidein_123_456@host, or glidein_123_456@host for a lone static slot.
        first, _, rest = name.partition("@")
        glidein = rest if "@" in rest or (rest and first.startswith("slot")) else name
        found.glideins.add(glidein)
        by_state.get(str(query.value_of(slot, "State")), found.glideins).add(glidein)
    found.unclaimed.difference_update(found.claimed)
    return found


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    def question(pool: str, htcondor: Any) -> Glideins:
        attributes = ["Name", "State"]
        return glideins_in(
            query.collector_ads(htcondor, pool, "Startd", args.constraints, attributes)
        )

    def asking(pool: str) -> AbstractContextManager[Callable[[], Glideins]]:
        who = query.the_collector(pool)
        return query.asking(who, partial(question, pool), condor_options(context), args.timeout)

    with asking(args.first) as first, asking(args.second) as second:
        report = _report(first(), second(), args)
    yield report


def _report(first: Glideins, second: Glideins, args: Namespace) -> Report:
    sets = {
        "first": first,
        "second": second,
        "either": Glideins(*map(set.union, first, second)),
        "both": Glideins(*map(set.intersection, first, second)),
    }
    counts = {
        where: {state: len(names) for state, names in found._asdict().items()}
        for where, found in sets.items()
    }
    difference = counts["either"]["glideins"] - counts["both"]["glideins"]
    percent = 100 * difference / max(counts["either"]["glideins"], 1)
    verdict = f"In only one collector: {difference} ({percent:.1f}%)"
    allowed = args.max_difference
    too_many = bool(allowed) and (percent if allowed.unit else difference) > allowed.amount
    if too_many:
        verdict += f", which is more than {allowed.amount:g}{allowed.unit}"

    pair = {"first": args.first, "second": args.second}
    data = {"collectors": pair, **counts, "difference": difference}
    rows = [[pair.get(where, where), *row.values()] for where, row in counts.items()]
    gauges = [
        Gauge(
            f"arcscan_glidein_collector_{state}",
            f"{state.title()} in the first or second of two collectors, in either and in both",
            [({**pair, "in": where}, row[state]) for where, row in counts.items()],
        )
        for state in Glideins._fields
    ]
    gauges.append(
        Gauge(
            "arcscan_glidein_collector_difference",
            "Glideins in only one of two collectors",
            [(pair, difference)],
        )
    )
    table = Table(["Collector", *map(str.title, Glideins._fields)], rows)
    return Report(data, [table, verdict], status=int(too_many), gauges=gauges)


COMMAND = Command("the glideins in each of two collectors", _add_arguments, _run, has_gauges=True)
