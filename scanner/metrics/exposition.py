"""Figures as Prometheus text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Union

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from backends.commands import Gauge
from backends.text import one_line

Figure = Union[Gauge, Metric]


def exposition(figures: Iterable[Figure]) -> str:
    return generate_latest(Families(lambda: figures)).decode()


def families(figures: Iterable[Figure]) -> Iterator[Metric]:
    """Gauges of one name become one family, since a name may be declared only once."""
    merged: dict[str, Metric] = {}
    seen = set()
    for figure in figures:
        if isinstance(figure, Metric):
            merged[figure.name] = figure
            continue
        family = merged.setdefault(figure.name, Metric(figure.name, figure.help, "gauge"))
        for labels, value in figure.samples:
            clean = {name: one_line(text, 200) for name, text in labels.items()}
            # Two texts can become one by cleaning, and node-exporter refuses a repeated series.
            if (series := (figure.name, *clean.values())) not in seen:
                seen.add(series)
                family.add_sample(figure.name, clean, value)
    return (family for family in merged.values() if family.samples)


class Families(Collector):
    """What the library's server asks for its figures."""

    def __init__(self, figures: Callable[[], Iterable[Figure]]) -> None:
        self._figures = figures

    def collect(self) -> Iterator[Metric]:
        return families(self._figures())
