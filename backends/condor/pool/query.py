"""What the auxiliary commands share. Whatever takes `htcondor` runs in the child that loaded it."""

from __future__ import annotations

import gc
import math
import time
import warnings
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import count
from typing import Any, TypeVar

from backends import process
from backends.base import QUERY_DEADLINE_S, BackendUnavailable, ConfigError
from backends.condor.bindings import load_bindings, prepare_for_own_collector
from backends.text import count_argument, duration_argument, parse_duration

T = TypeVar("T")

_LONGEST_WAIT_S = 86400
_PLAIN_TYPES = frozenset([str, int, float, bool])


def seconds(text: str) -> float:
    duration = duration_argument(text, parse_duration)
    if not 0 < duration <= _LONGEST_WAIT_S:
        raise ArgumentTypeError(f"{text!r} is not between zero and one day")
    return duration


def host(text: str) -> str:
    # The bindings take an empty name for the local pool, and cannot take one that is not UTF-8.
    if not text.strip() or not text.isprintable():
        raise ArgumentTypeError(f"{text!r} is not a host")
    return text.strip()


def add_timeout(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=QUERY_DEADLINE_S,
        metavar="SECONDS",
        help=f"give up after this long (default: {QUERY_DEADLINE_S:g})",
    )


def add_pool(parser: ArgumentParser) -> None:
    parser.add_argument(
        *("-p", "-pool", "--pool"),
        type=host,
        metavar="HOST[:PORT]",
        help="the collector to ask (default: COLLECTOR_HOST)",
    )


def add_repetition(parser: ArgumentParser) -> None:
    parser.add_argument("--interval", type=seconds, metavar="SECONDS", help="ask again this often")
    parser.add_argument(
        "--count", type=count_argument, metavar="N", help="with --interval, stop after N answers"
    )


def rounds(args: Namespace) -> Iterator[int]:
    """Counts from 0, each number when it is due. A slow round is not made up for."""
    for number in count():
        started = time.monotonic()
        yield number
        if not args.interval or number + 1 == args.count:
            return
        time.sleep(max(started + args.interval - time.monotonic(), 0))


def time_left(give_up_at: float) -> float:
    """In tenths of a second, since it ends up in messages."""
    return max(round(give_up_at - time.monotonic(), 1), 0.1)


def asking(
    who: str, question: Callable[[Any], T], options: Mapping[str, str], timeout_s: float
) -> AbstractContextManager[Callable[[], T]]:
    """Start question(htcondor) in a child, as process.calling does."""

    def with_bindings() -> T:
        gc.disable()  # the child is short-lived, and makes an object for every ad
        warnings.simplefilter("ignore")  # release 24 warns on a host with no HTCondor configuration
        htcondor = load_bindings(options)
        htcondor.param["QUERY_TIMEOUT"] = str(math.ceil(timeout_s) + 1)
        return question(htcondor)

    return process.calling(who, with_bindings, timeout_s)


def ask(who: str, question: Callable[[Any], T], options: Mapping[str, str], timeout_s: float) -> T:
    with asking(who, question, options, timeout_s) as answer:
        return answer()


def the_collector(pool: str | None) -> str:
    return f"the collector {pool}" if pool else "the collector"


def pool_name(htcondor: Any, pool: str | None) -> str:
    name = pool or htcondor.param.get("COLLECTOR_HOST")
    if not name:
        raise ConfigError("HTCondor's configuration names no collector: give one with --pool")
    return str(name)


def collector_ads(
    htcondor: Any,
    pool: str | None,
    ad_type: str,
    constraints: Sequence[str] = (),
    attributes: Sequence[str] = (),
) -> list[Any]:
    """The ads that meet every constraint, with only those attributes if any are named."""
    for constraint in constraints:
        if parse_expression(constraint) is None:
            raise ConfigError(f"{constraint[:200]!r} is not a ClassAd expression")
    name = pool_name(htcondor, pool)
    if name == htcondor.param.get("COLLECTOR_HOST"):
        prepare_for_own_collector(htcondor)
    together = " && ".join(f"({each})" for each in constraints) or "true"
    try:
        return list(
            htcondor.Collector(pool).query(htcondor.AdType[ad_type], together, list(attributes))
        )
    except htcondor.HTCondorException as error:
        raise BackendUnavailable(f"cannot query {the_collector(name)}: {error}") from None


def parse_expression(text: str) -> Any:
    """A ClassAd expression as HTCondor's tools and configuration read it, or None."""
    import classad2

    line = text.replace("\n", " ").replace("\r", " ")
    # The parser ignores what follows a whole expression, but no stray end fits both brackets.
    try:
        ad = classad2.parseOne(f"Listed = {{{line}}}\nAlone = ({line})", classad2.Parser.Old)
        return ad.lookup("Alone") if "Listed" in ad else None
    except (KeyError, ValueError, classad2.ClassAdException):
        return None


def value_of(ad: Any, attribute: str) -> Any:
    """An attribute, evaluated, in Python's own types. None if it is absent or has no value."""
    try:
        value = ad[attribute]
        return value if type(value) in _PLAIN_TYPES else _evaluated(ad, attribute)
    except KeyError:
        return None
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")


def column(ads: Collection[Any], attribute: str) -> list[Any]:
    """value_of() for each ad, in half the time if they all have a plain value."""
    with suppress(KeyError, UnicodeDecodeError):
        values = [ad[attribute] for ad in ads]
        if _PLAIN_TYPES.issuperset(map(type, values)):
            return values
    return [value_of(ad, attribute) for ad in ads]


def _evaluated(ad: Any, attribute: str) -> Any:
    import classad2

    try:
        value = ad.eval(attribute)
    except classad2.ClassAdException:  # it refers to itself, or is too deep
        return None
    if isinstance(value, list):
        return [item if type(item) in _PLAIN_TYPES else repr(item) for item in value]
    if isinstance(value, classad2.Value):
        return None
    return value if type(value) in _PLAIN_TYPES else str(value)


def text_of(ad: Any, attribute: str) -> str | None:
    value = value_of(ad, attribute)
    return None if value is None else str(value)


def number_of(ad: Any, attribute: str) -> float:
    """For sums: 0 unless it is a number. glideinWMS publishes some as strings of digits."""
    try:
        number = float(value_of(ad, attribute))
    except (TypeError, ValueError):
        return 0
    return number if abs(number) < 2**63 else 0
