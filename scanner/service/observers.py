"""Which observers a scanner has."""

from __future__ import annotations

from scanner.history.recorder import Recorder
from scanner.passes.observer import Observer
from scanner.site import Site


def observers_for(site: Site, resident: bool) -> list[Observer]:
    """It opens nothing: an observer does that in idle()."""
    recorder, settings = Recorder(site, resident), site.settings
    asked = settings.metrics_listen, settings.metrics_file, settings.schedule, settings.skipped
    if resident and (any(asked) or settings.on_black_hole):
        from scanner.metrics.monitor import Monitor

        return [recorder, Monitor(site, recorder)]
    return [recorder]
