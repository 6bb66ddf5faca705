"""arcscan's own settings. They cannot be in arc.conf, where ARC rejects what it does not know."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from backends import registry
from backends.base import ConfigError
from backends.text import parse_duration, positive_duration
from scanner.arc.config import read_config_text

DEFAULT_PATH = "/etc/arcscan.conf"
_QUOTED = "'[^']*'|\"[^\"]*\""


class Settings(NamedTuple):
    interval: float | None = None  # None leaves it to the backend
    accounting_wait: float = 600.0
    remove_held_after: float | None = None
    state_dir: str = "/var/lib/arcscan"
    metrics_listen: str = ""
    metrics_file: str = ""
    # (NAME_KEY, value) for each line of a section that is named after a backend.
    backend_options: tuple[tuple[str, str], ...] = ()
    # (name, value, "file, line N") for each line of [schedule].
    schedule: tuple[tuple[str, str, str], ...] = ()


def _absolute_path(text: str) -> str:
    if not os.path.isabs(text):
        raise ConfigError(f"{text!r} is not an absolute path")
    return text


_SCANNER_KEYS: dict[str, Callable[[str], Any]] = {
    "interval": positive_duration,
    "accounting_wait": parse_duration,
    "remove_held_after": positive_duration,
    "state_dir": _absolute_path,
    "metrics_listen": str,
    "metrics_file": _absolute_path,
}


def settings_path(given: str | None) -> str | None:
    """None means the default file, which alone may be missing."""
    named = given or os.environ.get("ARCSCAN_CONFIG")
    return os.path.abspath(named) if named else None


def read_settings(path: str | None) -> Settings:
    if path is None and not os.path.lexists(DEFAULT_PATH):
        return Settings()
    return parse_settings(read_config_text(path or DEFAULT_PATH), path or DEFAULT_PATH)


def parse_settings(text: str, path: str) -> Settings:
    values: dict[str, Any] = {}
    backend_options, schedule = [], []
    for place, section, key, value in _assignments(text, path):
        try:
            if section == "schedule":
                schedule.append((key, value, place))
            elif section == "scanner":
                _check_known("setting", key, _SCANNER_KEYS)
                if value:
                    values[key] = _SCANNER_KEYS[key](value)
            else:
                _check_known("setting", key, registry.backend_class(section).settings)
                backend_options.append((f"{section}_{key}", value))
        except ConfigError as error:
            raise ConfigError(f"{place}: {error}") from None
    return Settings(**values, backend_options=tuple(backend_options), schedule=tuple(schedule))


def _assignments(text: str, path: str) -> Iterator[tuple[str, str, str, str]]:
    section = "scanner"
    seen = set()
    for number, raw in enumerate(text.split("\n"), 1):
        place = f"{path}, line {number}"
        line = _without_comment(raw.replace("\N{NO-BREAK SPACE}", " ")).strip()
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1].strip().lower()
            _check_section(section, place)
        elif line:
            key, equals, value = (part.strip() for part in line.partition("="))
            key = key.lower().replace("-", "_")
            if not equals or not key:
                raise ConfigError(f"{place}: expected `name = value`, found {line[:60]!r}")
            if (section, key) in seen:
                raise ConfigError(f"{place}: {key} is set twice")
            seen.add((section, key))
            yield place, section, key, value[1:-1] if re.fullmatch(_QUOTED, value) else value


def _without_comment(line: str) -> str:
    return re.sub(rf"({_QUOTED})|(?<!\S)[#;].*", lambda found: found[1] or "", line)


def _check_section(section: str, place: str) -> None:
    known = ["scanner", "schedule", *registry.BACKENDS]
    if section not in known:
        _check_known("section", section, [*known, *registry.installed("arcscan.backends")], place)


def _check_known(kind: str, name: str, known: Collection[str], place: str = "") -> None:
    if name not in known:
        from difflib import get_close_matches

        hints = [f"; did you mean {near}?" for near in get_close_matches(name[:60], known, 1)]
        where = f"{place}: " if place else ""
        raise ConfigError(f"{where}unknown {kind} {name[:60]!r}{''.join(hints)}")
