"""arcscan's own settings. They cannot be in arc.conf, where ARC rejects what it does not know."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from backends import registry
from backends.base import ConfigError
from backends.text import parse_duration, positive_duration, whole_number
from scanner.arc.config import read_config_text

DEFAULT_PATH = "/etc/arcscan.conf"
_QUOTED = "'[^']*'|\"[^\"]*\""
_SECTIONS = ["scanner", "schedule", *registry.BACKENDS]
_SHORTEST_DEADLINE_S, _LONGEST_DEADLINE_S = 60, 600


class Address(NamedTuple):
    host: str
    port: int


class Scheduled(NamedTuple):
    """A line of [schedule]: `NAME = TIME COMMAND`."""

    name: str
    period_s: float
    words: tuple[str, ...]  # what follows `arcscan`
    place: str  # the file and the line

    @property
    def deadline_s(self) -> float:
        return min(max(self.period_s, _SHORTEST_DEADLINE_S), _LONGEST_DEADLINE_S)


class Settings(NamedTuple):
    interval: float | None = None  # None leaves it to the backend
    look_between_passes: bool = True
    accounting_wait: float = 600.0
    remove_held_after: float | None = None
    state_dir: str = "/var/lib/arcscan"
    keep_results: float = 45 * 86400.0
    metrics_listen: Address | None = None
    metrics_file: str = ""
    on_black_hole: tuple[str, ...] = ()
    black_holes_per_day: int = 3
    # By NAME_KEY, each line of a section that is named after a backend.
    backend_options: Mapping[str, str] = {}
    schedule: tuple[Scheduled, ...] = ()
    # What is wrong with each monitoring line that was left out. None may stop the scanner.
    skipped: tuple[str, ...] = ()


def _yes_or_no(text: str) -> bool:
    answer = text.lower()
    if answer not in ("yes", "true", "on", "no", "false", "off"):
        raise ConfigError(f"{text[:60]!r} is neither yes nor no")
    return answer in ("yes", "true", "on")


def _absolute_path(text: str) -> str:
    if not os.path.isabs(text):
        raise ConfigError(f"{text!r} is not an absolute path")
    return text


def _command(text: str) -> tuple[str, ...]:
    import shlex

    try:
        program, *arguments = shlex.split(text)
    except ValueError as error:
        raise ConfigError(f"{text[:60]!r} is not a command: {error}") from None
    return program, *arguments


def _count(text: str) -> int:
    if whole_number(text, 6) is None:
        raise ConfigError(f"{text[:60]!r} is not a whole number")
    return int(text)


def listen_address(text: str) -> Address:
    """From PORT, HOST:PORT or [IPv6]:PORT. Without a host, it is loopback."""
    host, _, port = (part.strip() for part in text.rpartition(":"))
    bracketed = host.startswith("[") and host.endswith("]")
    is_port = 0 < (whole_number(port, 5) or 0) < 65536
    if not is_port or set(host) & set(" /" if bracketed else " /:[]"):
        raise ConfigError(f"metrics_listen: {text[:60]!r} is neither PORT nor HOST:PORT")
    return Address(host.strip("[]") or "127.0.0.1", int(port))


_SCANNER_KEYS: dict[str, Callable[[str], Any]] = {
    "interval": positive_duration,
    "look_between_passes": _yes_or_no,
    "accounting_wait": parse_duration,
    "remove_held_after": positive_duration,
    "state_dir": _absolute_path,
    "keep_results": positive_duration,
    "metrics_listen": listen_address,
    "metrics_file": _absolute_path,
    "on_black_hole": _command,
    "black_holes_per_day": _count,
}
# A mistake in one of these, even in its name, costs only that line.
_MONITORING_KEYS = ["metrics_listen", "metrics_file", "on_black_hole", "black_holes_per_day"]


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
    backend_options, schedule, skipped = {}, [], []
    section, seen = "scanner", set[tuple[str, str]]()
    for number, raw in enumerate(text.split("\n"), 1):
        place = f"{path}, line {number}"
        line = _without_comment(raw.replace("\N{NO-BREAK SPACE}", " ")).strip()
        if not line:
            continue
        try:
            if line.startswith("["):
                section = line.strip("[] \t").lower()
                _check_section(line, section)
                continue
            key, value = _assignment(line)
            if (section, key) in seen:
                raise ConfigError(f"{key} is set twice")
            seen.add((section, key))
            if section == "schedule":
                schedule.append(_scheduled(key, value, place))
            elif section == "scanner":
                _check_known("setting", key, _SCANNER_KEYS)
                if value:
                    values[key] = _SCANNER_KEYS[key](value)
            else:
                _check_known("setting", key, registry.backend_class(section).settings)
                backend_options[f"{section}_{key}"] = value
        except ConfigError as error:
            if line.startswith("[") and _nearest(section, _SECTIONS) == "schedule":
                section = "schedule"
            key = re.split(r"[\s=:]", line.lower())[0]
            if section != "schedule" and _nearest(key, _SCANNER_KEYS) not in _MONITORING_KEYS:
                raise ConfigError(f"{place}: {error}") from None
            skipped.append(f"{place}: {error}")
    return Settings(
        **values,
        backend_options=backend_options,
        schedule=tuple(schedule),
        skipped=tuple(skipped),
    )


def _assignment(line: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in line.partition("="))
    if not equals or not key:
        raise ConfigError(f"expected `name = value`, found {line[:60]!r}")
    return key.lower().replace("-", "_"), value[1:-1] if re.fullmatch(_QUOTED, value) else value


def _scheduled(name: str, value: str, place: str) -> Scheduled:
    import shlex

    if not name.isprintable() or len(name) > 60:
        raise ConfigError(f"{name[:60]!r} cannot name a scheduled command")
    try:
        words = shlex.split(value)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    # A time may be several words, as in `1h 30m` or `5 minutes`.
    length = max((n for n in range(1, min(len(words), 8) + 1) if _is_time(words[:n])), default=1)
    period_s = positive_duration(" ".join(words[:length]))
    words = words[length + (words[length : length + 1] == ["arcscan"]) :]
    if not words:
        raise ConfigError("expected `NAME = TIME COMMAND`, found no command")
    if period_s < 1:
        raise ConfigError("a command cannot be run more often than once a second")
    return Scheduled(name, period_s, tuple(words), place)


def _is_time(words: list[str]) -> bool:
    try:
        return bool(positive_duration(" ".join(words)))
    except ConfigError:
        return False


def _without_comment(line: str) -> str:
    return re.sub(rf"({_QUOTED})|(?<!\S)[#;].*", lambda found: found[1] or "", line)


def _check_section(line: str, section: str) -> None:
    if not line.endswith("]"):
        raise ConfigError(f"expected `[section]`, found {line[:60]!r}")
    if section not in _SECTIONS:
        _check_known("section", section, [*_SECTIONS, *registry.installed("arcscan.backends")])


def _check_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        near = _nearest(name, known)
        raise ConfigError(f"unknown {kind} {name[:60]!r}{near and f'; did you mean {near}?'}")


def _nearest(name: str, known: Collection[str]) -> str:
    """The known name that was probably meant, if any."""
    from difflib import get_close_matches

    return "".join(get_close_matches(name[:60], known, 1))
