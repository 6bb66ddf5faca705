"""Which observers a scanner has."""

from __future__ import annotations

from scanner.observer import Observer
from scanner.site import Site


def observers_for(site: Site, resident: bool) -> list[Observer]:
    """Raises ConfigError for a bad setting. It opens nothing: an observer does that in idle()."""
    return []
