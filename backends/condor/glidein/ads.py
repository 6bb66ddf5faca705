"""Finds glideinWMS's ads, under the flags that kestrel's tools have in common."""

from __future__ import annotations

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from backends.base import ConfigError
from backends.commands import Context
from backends.condor.pool import query


class Grouping(NamedTuple):
    attribute: str
    plural: str


GROUPINGS = {
    "entry": Grouping("Name", "entries"),
    "site": Grouping("GLIDEIN_ResourceName", "sites"),
    "cms": Grouping("GLIDEIN_CMSSite", "CMS sites"),
}


class Summarised(NamedTuple):
    pool: str
    summary: Any


def regex(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ArgumentTypeError(f"{text[:60]!r} is not a regular expression: {error}") from None


def add_constraint(parser: ArgumentParser) -> None:
    parser.add_argument(
        *("-c", "-const", "--const", "-constraint", "--constraint"),
        dest="constraints",
        action="append",
        default=[],
        metavar="EXPR",
        help="only ads for which this ClassAd expression is true; may be repeated",
    )


def add_query_arguments(parser: ArgumentParser) -> None:
    query.add_pool(parser)
    add_constraint(parser)
    query.add_timeout(parser)


def add_entry_arguments(parser: ArgumentParser, default_grouping: str | None) -> None:
    parser.add_argument(
        "-g", "--group", type=regex, metavar="REGEX", help="only these groups of the frontend"
    )
    parser.add_argument(
        *("-e", "--entries"),
        choices=list(GROUPINGS),
        default=default_grouping,
        help="list by entry, by GLIDEIN_ResourceName (site) or by GLIDEIN_CMSSite (cms)",
    )


def condor_options(context: Context) -> Mapping[str, str]:
    path = os.environ.get("KESTREL_CONFIG")
    if not path:
        return context.options
    if not os.access(path, os.R_OK):
        raise ConfigError(f"cannot read {path}, which KESTREL_CONFIG names")
    return {"condor_config": path}


def ads_of_type(
    htcondor: Any, args: Namespace, my_type: str, attributes: Sequence[str] = ()
) -> list[Any]:
    # These ads are stored under three different types, and Generic finds none of them.
    constraints = [f'MyType =?= "{my_type}"', *args.constraints]
    return query.collector_ads(htcondor, args.pool, "Any", constraints, attributes)


def matching(ads: list[Any], attribute: str, pattern: re.Pattern[str] | None) -> list[Any]:
    return [ad for ad in ads if not pattern or pattern.search(query.text_of(ad, attribute) or "")]


def summarise_ads(
    args: Namespace,
    context: Context,
    my_type: str,
    attributes: Sequence[str],
    summarise: Callable[[list[Any]], object],
) -> Summarised:
    """The ads themselves stay in the child."""

    def question(htcondor: Any) -> Summarised:
        ads = ads_of_type(htcondor, args, my_type, attributes)
        return Summarised(query.pool_name(htcondor, args.pool), summarise(ads))

    who = query.the_collector(args.pool)
    return query.ask(who, question, condor_options(context), args.timeout)


def in_order(row: Sequence[object]) -> list[str]:
    """A sort key for rows in which anything may be missing."""
    return ["" if cell is None else str(cell) for cell in row]
