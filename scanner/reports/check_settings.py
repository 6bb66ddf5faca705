"""What is wrong with a settings file. It needs no arc.conf, and asks no batch system."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator, Sequence

from backends import registry
from backends.base import ConfigError
from scanner.settings import Settings, read_settings

# Raises ConfigError unless the words can be scheduled. The commands are known only to scanner.cli.
CheckCommand = Callable[[Sequence[str]], object]


def mistakes_in(path: str, check_command: CheckCommand) -> list[str]:
    try:
        settings = read_settings(path)
    except ConfigError as error:
        return [str(error)]
    in_values = [*_refused_by_backends(settings), *_unusable_paths(settings)]
    return [*skipped_lines(settings, check_command), *(f"{path}: {each}" for each in in_values)]


def skipped_lines(settings: Settings, check_command: CheckCommand) -> Iterator[str]:
    """The mistakes that a scanner runs on with, since they cost only some monitoring."""
    yield from settings.skipped
    for line in settings.schedule:
        try:
            check_command(line.words)
        except ConfigError as error:
            yield f"{line.place}: {error}"


def _refused_by_backends(settings: Settings) -> Iterator[str]:
    options = {key: value for key, value in settings.backend_options.items() if value}
    for name in {**registry.BACKENDS, **registry.installed("arcscan.backends")}:
        if any(key.startswith(f"{name}_") for key in options):
            try:
                registry.backend_class(name)(options)
            except ConfigError as error:
                yield str(error)


def _unusable_paths(settings: Settings) -> Iterator[str]:
    if file := settings.metrics_file:
        if os.path.isdir(file):
            yield f"metrics_file: {file} is a directory"
        elif not os.path.isdir(os.path.dirname(file)):
            yield f"metrics_file: {file} has no directory"
    for program in settings.on_black_hole[:1]:
        if not shutil.which(program):
            yield f"on_black_hole: {program} is not a program here"
    nearest = settings.state_dir  # the scanner makes what is missing of it
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest):
        yield f"state_dir: {nearest} is not a directory"
