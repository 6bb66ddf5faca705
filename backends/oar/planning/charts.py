"""A plan as a Gantt chart, in text and in SVG. Times are local."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from html import escape
from itertools import takewhile
from typing import NamedTuple, TypeVar

from backends.oar.planning.plan import Busy, Free, Line
from backends.text import one_line

_Interval = TypeVar("_Interval", bound="Busy | Free")

_BUSY, _FREE, _GONE = "█", "·", " "
_TICK_STEPS_S = (60, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_ROW_PX, _CHART_PX, _LETTER_PX, _AXIS_PX = 16, 1000, 8, 44


class _Bar(NamedTuple):
    interval: Busy | Free
    colour: str
    title: str


def moment(instant: int, form: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    return time.strftime(form, time.localtime(instant))


def as_text(lines: Sequence[Line], now: int, span_s: int, columns: int) -> str:
    """A cell is busy if any part of it is, so that no job is too short to show."""
    labels = [_label(line) for line in lines]
    margin = max(map(len, labels), default=0) + 1
    width = max(columns - margin, 20)
    axis = ""
    for instant, label in _ticks(now, span_s, width // 13):
        axis = axis.ljust((instant - now) * width // span_s) + f"|{label}"
    rows = [f"{_heading(now, span_s)}: {_BUSY} busy, {_FREE} free", " " * margin + axis[:width]]
    for label, line in zip(labels, lines):
        cells = [_GONE] * width
        for mark, intervals in (_FREE, line.free), (_BUSY, line.busy):
            for interval in _within(intervals, now + span_s):
                first, last = _stretch(interval, now, span_s, width)
                count = math.ceil(last) - int(first)
                cells[int(first) : int(first) + count] = mark * count
        rows.append(label.ljust(margin) + "".join(cells).rstrip())
    return "\n".join(rows)


def as_svg(lines: Sequence[Line], now: int, span_s: int) -> str:
    labels = [_label(line) for line in lines]
    margin = (max(map(len, labels), default=0) + 1) * _LETTER_PX
    height = _AXIS_PX + len(lines) * _ROW_PX
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{margin + _CHART_PX}" height="{height}"'
        ' font-family="monospace" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text y="14">{escape(_heading(now, span_s))}: blue is busy, grey is free</text>',
    ]
    for row, (label, line) in enumerate(zip(labels, lines)):
        top = _AXIS_PX + row * _ROW_PX
        parts.append(f'<text y="{top + 12}">{escape(label)}</text>')
        bars = [_Bar(free, "#e4e4e4", "free") for free in _within(line.free, now + span_s)]
        bars += [_Bar(busy, "#3465a4", _title(busy)) for busy in _within(line.busy, now + span_s)]
        for interval, colour, title in bars:
            left, right = _stretch(interval, now, span_s, _CHART_PX)
            parts.append(
                f'<rect x="{margin + left:.1f}" y="{top}" width="{max(right - left, 0.5):.1f}"'
                f' height="{_ROW_PX - 2}" fill="{colour}"><title>{escape(title)}</title></rect>'
            )
    for instant, label in _ticks(now, span_s, 10):
        x = margin + (instant - now) * _CHART_PX // span_s
        parts.append(f'<path d="M{x} 24V{height}" stroke="#888" stroke-width="0.5"/>')
        parts.append(f'<text x="{x + 3}" y="36">{escape(label)}</text>')
    return "\n".join([*parts, "</svg>"])


def _within(intervals: Sequence[_Interval], until: int) -> Iterator[_Interval]:
    return takewhile(lambda interval: interval["start"] < until, intervals)


def _stretch(interval: Busy | Free, now: int, span_s: int, width: int) -> tuple[float, float]:
    """Where it starts and ends on a chart of that width."""
    end_s = min((interval["end"] or math.inf) - now, span_s)
    return (interval["start"] - now) * width / span_s, end_s * width / span_s


def _title(busy: Busy) -> str:
    return f"jobs {' '.join(map(str, busy['jobs']))}, until {moment(busy['end'])}"


def _ticks(now: int, span_s: int, most: int) -> Iterator[tuple[int, str]]:
    least_s = span_s / most
    days_s = math.ceil(least_s / 86400) * 86400
    step_s = next((step for step in _TICK_STEPS_S if step >= least_s), days_s)
    form = "%m-%d" if step_s >= 86400 else "%a %H:%M" if span_s > 43200 else "%H:%M"
    first = now + -(now + time.localtime(now).tm_gmtoff) % min(step_s, 86400)
    return ((instant, moment(instant, form)) for instant in range(first, now + span_s, step_s))


def _heading(now: int, span_s: int) -> str:
    return f"{moment(now, '%Y-%m-%d %H:%M')} to {moment(now + span_s, '%Y-%m-%d %H:%M %Z')}"


def _label(line: Line) -> str:
    return one_line(line.name if line.kind == "host" else f"{line.kind} {line.name}", 100)
