"""The Compute Element that a command works on: configuration, backend and control directories."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property

from backends import registry
from backends.base import Backend
from scanner.arc.config import DEFAULT_PATH, ArcConfig, config_path, read_arc_config
from scanner.arc.control import ControlDir
from scanner.arc.environment import adopt_site_environment
from scanner.settings import Settings, read_settings, settings_path


class Site:
    """Each part is read when it is first used, and raises ConfigError if it is wrong."""

    def __init__(
        self,
        config: str | None = None,
        settings: str | None = None,
        lrms: str | None = None,
        control_dirs: Sequence[str] = (),
        **overrides: float | None,
    ) -> None:
        self.config_path = config_path(config)
        self.settings_path = settings_path(settings)
        self._lrms = lrms
        self._control_dirs = [os.path.abspath(path) for path in control_dirs]
        self._overrides = {key: value for key, value in overrides.items() if value is not None}

    def reread(self) -> Site:
        """The same site, as its files are now."""
        return Site(
            self.config_path, self.settings_path, self._lrms, self._control_dirs, **self._overrides
        )

    @cached_property
    def arc(self) -> ArcConfig:
        return read_arc_config(self.config_path)

    @cached_property
    def settings(self) -> Settings:
        return read_settings(self.settings_path)._replace(**self._overrides)  # type: ignore[arg-type]

    @cached_property
    def options(self) -> dict[str, str]:
        """What a backend is built from. It has no [lrms] options on a host without ARC."""
        adopt_site_environment()
        without_arc = self.config_path == DEFAULT_PATH and not os.path.lexists(DEFAULT_PATH)
        lrms = {} if without_arc else self.arc.lrms
        given = [*lrms.items(), *self.settings.backend_options.items()]
        return {key: value for key, value in given if value}

    @cached_property
    def backend(self) -> Backend:
        arc = self.arc
        return registry.backend_class(self._lrms or arc.lrms_name)(self.options)

    @cached_property
    def controls(self) -> list[ControlDir]:
        paths = dict.fromkeys(map(os.path.realpath, self._control_dirs or [self.arc.control_dir]))
        return [ControlDir(path, self.backend) for path in paths]

    def control_at(self, path: str) -> ControlDir:
        return next(control for control in self.controls if control.path == path)

    @property
    def interval_s(self) -> float:
        return self.settings.interval or self.backend.interval_s

    @cached_property
    def default_memory_mb(self) -> Mapping[str, int]:
        return self.arc.default_memory_mb
