"""The names of pool statistics, and what to ask the collector for them."""

from __future__ import annotations

import math
import re
from argparse import ArgumentTypeError
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from fnmatch import translate
from functools import cache
from typing import Any, NamedTuple

from backends.condor.pool.query import collector_ads, column

PREFIX = "/fifemon/htcondor/"
# Each type's AdType. The slowest to answer comes last.
AD_TYPES = {
    "collectors": "Collector",
    "hads": "HAD",
    "masters": "Master",
    "negotiators": "Negotiator",
    "schedds": "Schedd",
    "startds": "Startd",
}

_MOST_STARS = 3

# By statistic, then by daemon.
Statistics = dict[str, dict[str, Any]]


class Pattern(NamedTuple):
    types: Sequence[str]
    name: str = "*"
    stat: str = "*"


class Question(NamedTuple):
    constraints: list[str]
    attributes: list[str]  # none asks for all


def parse_pattern(text: str) -> Pattern:
    """`/fifemon/htcondor/TYPE/NAME/STAT/value` or `TYPE/NAME/STAT`. Parts left off are `*`."""
    parts = text.strip().rstrip("/").split("/")
    if len(parts) > 1 and not parts[0]:
        if not all(_matcher(part)(fixed) for part, fixed in zip(parts[:3], PREFIX.split("/"))):
            raise ArgumentTypeError(f"{text!r} does not start with {PREFIX}")
        parts = parts[3:] or ["*"]
    if len(parts) > 3 and parts[-1] in ("value", "*"):
        parts.pop()
    if len(parts) > 3:  # only a daemon's name can hold a slash
        parts[1:-1] = ["/".join(parts[1:-1])]
    pattern = Pattern(list(filter(_matcher(parts[0]), AD_TYPES)), *parts[1:])
    if not pattern.types:
        raise ArgumentTypeError(f"{parts[0]!r} is not one of {', '.join(AD_TYPES)}")
    if not pattern.name or not re.fullmatch(r"[\w*]+", pattern.stat, re.ASCII):
        raise ArgumentTypeError(f"{text!r} is not {PREFIX}TYPE/NAME/STAT/value")
    return pattern


def fetch(htcondor: Any, pool: str, daemon_type: str, patterns: Sequence[Pattern]) -> Statistics:
    wanted = [pattern for pattern in patterns if daemon_type in pattern.types]
    ads = collector_ads(htcondor, pool, AD_TYPES[daemon_type], **what_to_ask(wanted)._asdict())
    return select(ads, wanted)


def what_to_ask(patterns: Sequence[Pattern]) -> Question:
    """No more than the patterns can match."""
    tests = [_name_test(name) for name in dict.fromkeys(pattern.name for pattern in patterns)]
    stats = [pattern.stat for pattern in patterns]
    constraints = [" || ".join(tests)] if all(tests) else []
    return Question(constraints, [] if "*" in "".join(stats) else ["Name", *stats])


def _name_test(name: str) -> str:
    """A ClassAd expression, or nothing if the collector is to send every name."""
    # Each star multiplies what a mismatch can cost the collector.
    if not re.fullmatch(r"[\w@.:+ *-]+", name, re.ASCII) or name.count("*") > _MOST_STARS:
        return ""
    if "*" not in name:
        return f'Name == "{name}"'
    regex = re.sub(r"[.+]", r"[\g<0>]", name).replace("*", ".*")
    return f'regexp("^{regex}$", Name, "is")' if name.strip("*") else ""


def select(ads: Sequence[Any], patterns: Sequence[Pattern]) -> Statistics:
    named = {name: ad for name, ad in zip(column(ads, "Name"), ads) if isinstance(name, str)}
    found: Statistics = {}
    spellings: dict[str, str] = {}  # attribute names have no case
    for pattern in patterns:
        chosen = named
        if pattern.name != "*":
            chosen = {name: named[name] for name in filter(_matcher(pattern.name), named)}
        holders = _holders(chosen, pattern.stat) if "*" in pattern.stat else {pattern.stat: chosen}
        for stat, its_ads in holders.items():
            if values := _values(its_ads, stat):
                found.setdefault(spellings.setdefault(stat.lower(), stat), {}).update(values)
    return found


def _holders(named: Mapping[str, Any], wildcard: str) -> Mapping[str, Mapping[str, Any]]:
    """For each attribute that matches, the ads that have it."""
    holders: dict[str, dict[str, Any]] = defaultdict(dict)
    is_wanted = cache(_matcher(wildcard))
    for name, ad in named.items():
        for stat in filter(is_wanted, ad):
            holders[stat][name] = ad
    return holders


def _values(named: Mapping[str, Any], stat: str) -> dict[str, Any]:
    values = dict(zip(named, column(named.values(), stat)))
    for name in [name for name, value in values.items() if value is None or type(value) is float]:
        if values[name] is not None:
            if not math.isfinite(values[name]):
                values[name] = str(values[name])  # JSON has no such number
        elif stat in named[name]:
            values[name] = repr(named[name].lookup(stat))  # such as Start, which needs a job
        else:
            del values[name]
    return values


def _matcher(part: str) -> Callable[[str], object]:
    """Only `*` is special."""
    return re.compile(translate(re.sub(r"[?[]", r"[\g<0>]", part)), re.IGNORECASE).match
