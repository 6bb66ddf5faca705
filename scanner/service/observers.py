"""Which observers a scanner has."""

from __future__ import annotations

from scanner.history.recorder import Recorder
from scanner.passes.observer import Observer
from scanner.site import Site


def observers_for(site: Site, resident: bool) -> list[Observer]:
    """Raises ConfigError for a bad setting. It opens nothing: an observer does that in idle()."""
    recorder, settings = Recorder(site), site.settings
    if resident and (settings.metrics_listen or settings.metrics_file or settings.schedule):
        from scanner.metrics.monitor import Monitor

        return [recorder, Monitor(site, recorder)]
    return [recorder]
