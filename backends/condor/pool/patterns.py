"""The names of pool statistics, and what to ask the collector for them."""

from __future__ import annotations

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable, Sequence
from fnmatch import translate
from typing import Any, NamedTuple

from backends.condor.pool.query import collector_ads, value_of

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

# By statistic, then by daemon.
Statistics = dict[str, dict[str, Any]]


class Pattern(NamedTuple):
    types: Sequence[str]
    name: str = "*"
    stat: str = "*"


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
    ads = collector_ads(htcondor, pool, AD_TYPES[daemon_type], *what_to_ask(wanted))
    return select(ads, wanted)


def what_to_ask(patterns: Sequence[Pattern]) -> tuple[list[str], list[str]]:
    """The constraints and the attributes: no more than the patterns can match."""
    names = [pattern.name for pattern in patterns]
    stats = [pattern.stat for pattern in patterns]
    constraints = []
    if all(re.fullmatch(r"[\w@.:+ -]+", name, re.ASCII) for name in names):
        constraints.append(" || ".join(f'Name == "{name}"' for name in dict.fromkeys(names)))
    return constraints, [] if "*" in "".join(stats) else ["Name", *stats]


def select(ads: Iterable[Any], patterns: Sequence[Pattern]) -> Statistics:
    named = {name: ad for ad in ads if isinstance(name := value_of(ad, "Name"), str)}
    found: Statistics = {}
    # Attribute names have no case, so the first spelling stands for the others.
    spellings: dict[str, dict[str, Any]] = {}

    def values_of(stat: str) -> dict[str, Any]:
        return spellings.setdefault(stat.lower(), found.setdefault(stat, {}))

    for pattern in patterns:
        names = named if pattern.name == "*" else filter(_matcher(pattern.name), named)
        is_wanted = _matcher(pattern.stat)
        only = None if "*" in pattern.stat else [(pattern.stat, values_of(pattern.stat))]
        for name in names:
            ad = named[name]
            for stat, values in only or [(key, values_of(key)) for key in ad if is_wanted(key)]:
                value = value_of(ad, stat)
                if value is None and stat in ad:
                    value = repr(ad.lookup(stat))  # such as Start, which needs a job
                elif type(value) is float and not math.isfinite(value):
                    value = str(value)  # JSON has no such number
                if value is not None:
                    values[name] = value
    return {stat: values for stat, values in found.items() if values}


def _matcher(part: str) -> Callable[[str], object]:
    """Only `*` is special."""
    return re.compile(translate(re.sub(r"[?[]", r"[\g<0>]", part)), re.IGNORECASE).match
