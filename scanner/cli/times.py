"""What every command's --since and --until take."""

from __future__ import annotations

import re
import time
from argparse import ArgumentTypeError
from datetime import date, datetime, timedelta, timezone
from datetime import time as TimeOfDay
from typing import NamedTuple

from backends.base import ConfigError
from backends.text import parse_duration, span

FORMS = "2h (ago), 02:00, yesterday, 2027-01-04 or 2027-01-04T02:00Z"

_DAY = r"(?P<year>\d{4})-?(?P<month>\d\d)-?(?P<day>\d\d)|(?P<named>today|yesterday)"
_CLOCK = r"(?P<hour>\d\d?)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,]\d+)?)?)?"
_ZONE = r"(?P<zone>[a-z]{1,5})|(?P<sign>[+-])(?P<zone_hours>\d\d)(?::?(?P<zone_minutes>[0-5]\d))?"
_MOMENT = rf"(?:{_DAY})?(?:(?:^|t| +){_CLOCK} *(?:{_ZONE})?)?"


class When(NamedTuple):
    instant: float
    ago_s: float | None = None  # if it was given as a duration
    time_of_day: TimeOfDay | None = None  # if it was given as that alone

    @property
    def words(self) -> str:
        """For the time from then until now."""
        if self.ago_s is None:
            return f"since {local_time(self.instant)}"
        return f"in the last {span(self.ago_s)}"


def time_argument(text: str) -> When:
    """For argparse's `type`. A time of day is the latest one that has come; no zone is local."""
    words = " ".join(text[:80].lower().split())
    try:
        ago_s = parse_duration("0" if words == "now" else words.removesuffix(" ago"))
        return When(time.time() - ago_s, ago_s)
    except ConfigError:
        parts = re.fullmatch(_MOMENT, words, re.ASCII) if words else None
    try:
        if parts and (parts["year"] or parts["named"] or ":" in words):
            return _moment(parts)
    except (ValueError, OverflowError) as error:
        raise ArgumentTypeError(f"{text[:60]!r} is not a time: {error}") from None
    raise ArgumentTypeError(f"{text[:60]!r} is not a time, such as {FORMS}")


def until_after(since: When | None, until: When | None) -> float | None:
    """The end of a period. In `--since 22:00 --until 04:00`, 04:00 is the one after 22:00."""
    if since is None or until is None:
        return until.instant if until else None
    end = until.instant
    if until.time_of_day is not None and since.ago_s is None:
        end = min(
            each for each in _around(until.time_of_day, since.instant) if each > since.instant
        )
    if end <= since.instant:
        raise ConfigError(
            f"--until ({local_time(end)}) is not after --since ({local_time(since.instant)})"
        )
    return end


def local_time(instant: float, zone: bool = True) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S" + (" %Z" if zone else ""), time.localtime(instant))


def _moment(parts: re.Match[str]) -> When:
    def number(name: str) -> int:
        return int(parts[name] or 0)

    zone = _named_zone(parts["zone"]) if parts["zone"] else None
    if parts["sign"]:
        offset = timedelta(hours=number("zone_hours"), minutes=number("zone_minutes"))
        zone = timezone(-offset if parts["sign"] == "-" else offset)
    clock = TimeOfDay(number("hour"), number("minute"), number("second"), tzinfo=zone)
    now = time.time()
    if parts["year"]:
        day = date(number("year"), number("month"), number("day"))
    elif parts["named"]:
        day = datetime.fromtimestamp(now, zone).date() - timedelta(parts["named"] == "yesterday")
    else:
        return When(max(each for each in _around(clock, now) if each <= now), time_of_day=clock)
    return When(datetime.combine(day, clock).timestamp())


def _named_zone(name: str) -> timezone:
    """UTC, or the local one as local_time() prints it."""
    standard, summer = map(str.lower, time.tzname)
    west_s = {summer: time.altzone, standard: time.timezone, "utc": 0, "z": 0}
    if name not in west_s:
        raise ValueError(f"give the zone {name.upper()} as an offset, such as +01:00")
    return timezone(timedelta(seconds=-west_s[name]))


def _around(clock: TimeOfDay, instant: float) -> list[float]:
    """That time of day on the day of the instant, and on the days before and after."""
    day = datetime.fromtimestamp(instant, clock.tzinfo).date()
    return [datetime.combine(day + timedelta(days), clock).timestamp() for days in (-1, 0, 1)]
