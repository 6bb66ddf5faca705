"""Figures as Prometheus text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from backends.commands import Gauge
from backends.text import one_line


def exposition(gauges: Iterable[Gauge]) -> str:
    return generate_latest(_Gauges(gauges)).decode()


class _Gauges(Collector):
    def __init__(self, gauges: Iterable[Gauge]) -> None:
        self._gauges = gauges

    def collect(self) -> Iterator[Metric]:
        for gauge in self._gauges:
            family = Metric(gauge.name, gauge.help, "gauge")
            for labels, value in gauge.samples:
                clean = {name: one_line(text, 200) for name, text in labels.items()}
                family.add_sample(gauge.name, clean, value)
            yield family
