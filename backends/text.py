"""Text that people typed, and text that is shown to them."""

from __future__ import annotations

import re
import time
from argparse import ArgumentTypeError
from collections.abc import Callable
from signal import Signals

from backends.base import ConfigError

_UNIT_S = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_LONGEST_S = 10 * 365 * 86400
# C0 and C1 controls except tab and newline, line separators, and overrides of text direction.
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"


def parse_duration(text: str) -> float:
    """Seconds in `90`, `90s`, `10m`, `1h 30m` or `2 days`."""
    part = (
        r"(\d+(?:\.\d+)?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
    )
    words = text.strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", words, re.ASCII):
        words += "s"
    if len(words) > 60 or not re.fullmatch(f"(?:{part})+", words, re.ASCII):
        raise ConfigError(f"{text[:60]!r} is not a duration, such as 90s, 10m or 2h")
    seconds = sum(float(count) * _UNIT_S[unit[0]] for count, unit in re.findall(part, words))
    if seconds > _LONGEST_S:
        raise ConfigError(f"{text!r} is longer than ten years")
    return seconds


def positive_duration(text: str) -> float:
    seconds = parse_duration(text)
    if not seconds:
        raise ConfigError(f"{text!r} must be longer than zero")
    return seconds


def duration_argument(text: str, parse: Callable[[str], float] = positive_duration) -> float:
    """For argparse's `type`."""
    try:
        return parse(text)
    except ConfigError as error:
        raise ArgumentTypeError(str(error)) from None


def whole_number(text: str, most_digits: int = 18) -> int | None:
    """None unless it is only ASCII digits. int() also takes signs, spaces and any length."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= most_digits else None


def count_argument(text: str, above_zero: bool = False) -> int:
    """For argparse's `type`."""
    count = whole_number(text)
    if count is None or (above_zero and not count):
        raise ArgumentTypeError(f"{text[:60]!r} is not a whole number{' above zero' * above_zero}")
    return count


def span(seconds: float) -> str:
    for unit_s, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * unit_s or (seconds and not seconds % unit_s):
            return f"{seconds // unit_s:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def ago(instant: float) -> str:
    return f"{span(time.time() - instant)} ago"


def moment(instant: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(instant))


def some(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """The text with its lines and tabs, but nothing that a terminal would obey."""
    if text.replace("\n", "").replace("\t", "").isprintable():
        return text
    return re.sub(_CONTROLS, "?", text.replace("\r\n", "\n")).encode(errors="replace").decode()


def one_line(text: str, most: int = 500) -> str:
    line = printable(" ".join(text[: most * 4].split()))
    return line if len(line) <= most else line[: most - 3] + "..."


def signal_name(number: int) -> str:
    try:
        return Signals(number).name
    except ValueError:
        return f"signal {number}"


def natural(name: str) -> str:
    """A sort key that puts node2 before node10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(12), name)
