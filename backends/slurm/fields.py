"""The values in Slurm's output. A placeholder such as `None`, `N/A` or `UNLIMITED` gives None."""

from __future__ import annotations

import re
from typing import NamedTuple

from backends.text import whole_number

MOST_HOSTS = 100_000
_UNIT_KB = {"": 1 / 1024, "K": 1, "M": 1 << 10, "G": 1 << 20, "T": 1 << 30, "P": 1 << 40}


class ExitStatus(NamedTuple):
    code: int | None
    signal: int | None


def number(text: str) -> int | None:
    return whole_number(text, 19)


def seconds(text: str) -> float | None:
    """A duration: `MM:SS`, `MM:SS.mmm`, `HH:MM:SS` or `DAYS-HH:MM:SS`."""
    match = re.fullmatch(r"(?:(?:(\d{1,9})-)?(\d\d?):)?(\d\d?):(\d\d(?:\.\d+)?)", text)
    if not match:
        return None
    days, hours, minutes, rest = map(float, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


def kilobytes(text: str) -> float | None:
    """A size, in bytes unless it has a unit. Slurm writes 0 for one that it did not measure."""
    match = re.fullmatch(r"(\d{1,20}(?:\.\d+)?)([KMGTP]?)", text)
    return (float(match[1]) * _UNIT_KB[match[2]] or None) if match else None


def resource(resources: str, name: str) -> str:
    """One value in a list such as `cpu=2,mem=400M`."""
    return f",{resources}".partition(f",{name}=")[2].partition(",")[0]


def code_and_signal(text: str) -> ExitStatus:
    """From `CODE:SIGNAL`, or from the raw wait status that older releases of squeue print."""
    first, colon, second = text.partition(":")
    code, signal = number(first), number(second)
    if code is not None and not colon:
        code, signal = code >> 8 & 0xFF, code & 0x7F
    return ExitStatus(None, signal) if signal else ExitStatus(code, None)


def hosts(node_list: str) -> tuple[str, ...]:
    """The names in `a,n[08-10,12],r[1-2]n[1-2]`, or none if that is not a node list."""
    names: list[str] = []
    pattern = r"(?:[^\s,\[\]()]|\[[0-9,-]+\])+"
    if not re.fullmatch(f"{pattern}(?:,{pattern})*", node_list):
        return ()
    try:
        for group in re.findall(pattern, node_list):
            names += _expand(group, MOST_HOSTS - len(names))
    except ValueError:
        return ()
    return tuple(names)


def _expand(group: str, most: int) -> list[str]:
    first, *bracketed = group.split("[")
    names = [first]
    for part in bracketed:
        ranges, _, suffix = part.partition("]")
        endings: list[str] = []
        for span in ranges.split(","):
            low, _, high = span.partition("-")
            start, stop = int(low), int(high or low) + 1
            if (len(endings) + stop - start) * len(names) > most:
                raise ValueError("too many hosts")
            endings += (f"{index:0{len(low)}}{suffix}" for index in range(start, stop))
        names = [name + ending for name in names for ending in endings]
    return names
