"""Libraries that only some OAR sites need."""

from __future__ import annotations

from importlib.util import find_spec

from backends.base import ConfigError


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ConfigError(f"{module} is missing: install arcscan with its extra, arcscan[{extra}]")
