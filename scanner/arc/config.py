"""arc.conf and A-REX's runtime copy of it, read as ARC's own parser reads them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from backends import process
from backends.base import BackendUnavailable, ConfigError
from backends.text import whole_number
from scanner.arc.environment import arc_prefix

DEFAULT_PATH = "/etc/arc.conf"
MOST_CONFIG_BYTES = 16 << 20

_BLOCK = re.compile(r"\[([^\[\]]+)\]")
_OPTION = re.compile(r"([^=\[\]\s#][^=\[\]\s]*)\s*(?:=\s*(.*))?")
_SUBSTITUTIONS = ("$VAR{", "$EXEC{", "$EVAL{")
_OTHER_OPTIONS = ("controldir", "helperlog", "shared_filesystem", "defaultmemory")
# Of these, every value is kept, each on a line.
_REPEATED_OPTIONS = ("vomsless_vo", "sessiondir")

Blocks = dict[str, dict[str, str]]


class ArcConfig(NamedTuple):
    path: str
    blocks: Blocks

    @property
    def lrms(self) -> dict[str, str]:
        return self.blocks.get("lrms", {})

    @property
    def arex(self) -> dict[str, str]:
        return self.blocks.get("arex", {})

    @property
    def lrms_name(self) -> str:
        words = self._value("lrms", "lrms").split()
        if not words:
            raise ConfigError(f"{self.path} names no batch system: [lrms] has no `lrms =` line")
        return words[0]

    @property
    def control_dir(self) -> str:
        return self._value("arex", "controldir") or "/var/spool/arc/jobstatus"

    @property
    def session_roots(self) -> list[str]:
        """`*` stands for .jobs in each owner's home."""
        lines = (self.arex.get("sessiondir") or "/var/spool/arc/sessiondir").split("\n")
        return [re.sub(r"\s+drain$", "", line) for line in lines if line]

    @property
    def helper_log(self) -> str:
        return self._value("arex", "helperlog") or "/var/log/arc/job.helper.errors"

    @property
    def has_shared_filesystem(self) -> bool:
        return self.arex.get("shared_filesystem", "yes") == "yes"

    @property
    def default_memory_mb(self) -> Mapping[str, int]:
        """By queue, and under "" for the others. 0 is none: ARC ignores what is not a number."""
        return {
            block.partition(":")[2]: whole_number(text, 15) or 0
            for block in self.blocks
            if (block == "lrms" or block.startswith("queue:"))
            and (text := self._value(block, "defaultmemory"))
        }

    def _value(self, block: str, option: str) -> str:
        value = self.blocks.get(block, {}).get(option, "")
        if value.startswith(("'", '"')):
            raise ConfigError(f"{self.path}: {option} in [{block}] is in quotes, which ARC refuses")
        return value


def config_path(given: str | None) -> str:
    return os.path.abspath(given or os.environ.get("ARC_CONFIG") or DEFAULT_PATH)


def read_arc_config(path: str) -> ArcConfig:
    blocks = parse_blocks(read_config_text(path))
    for directory, _, names in os.walk(f"{path}.d", followlinks=True):
        for name in sorted(name for name in names if name.endswith(".conf")):
            for block, options in parse_blocks(read_config_text(f"{directory}/{name}")).items():
                blocks.setdefault(block, {}).update(options)
    if "lrms" not in blocks and "arex" not in blocks:
        raise ConfigError(f"{path} is not ARC's configuration: it has no [lrms] or [arex] block")
    _substitute(path, blocks)
    return ArcConfig(path, blocks)


def read_config_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(MOST_CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read the configuration file {path}: {error.strerror}") from None
    if len(text) > MOST_CONFIG_BYTES:
        raise ConfigError(f"{path} is larger than {MOST_CONFIG_BYTES >> 20} MiB")
    if "\0" in text:
        raise ConfigError(f"{path} is not plain text: save it as UTF-8")
    return text


def parse_blocks(text: str) -> Blocks:
    """The last value of each option. As in ARC, a block that is opened again starts afresh."""
    blocks: Blocks = {}
    options: dict[str, str] = {}
    for line in map(str.strip, text.split("\n")):
        if header := _BLOCK.fullmatch(line):
            kind, colon, name = header[1].partition(":")
            options = blocks[kind + colon + name.strip()] = {}
        elif option := _OPTION.fullmatch(line):
            key, value = option[1].lower(), option[2] or ""
            is_repeat = key in _REPEATED_OPTIONS and key in options
            options[key] = f"{options[key]}\n{value}" if is_repeat else value
    return blocks


def _substitute(path: str, blocks: Blocks) -> None:
    """These can refer to ARC's defaults, which only its own parser knows."""
    wanted = [
        (block, option)
        for block, options in blocks.items()
        for option, value in options.items()
        if (block == "lrms" or option in _OTHER_OPTIONS)
        and any(mark in value for mark in _SUBSTITUTIONS)
    ]
    if not wanted:
        return
    _, example = wanted[0]
    import json
    import shutil

    prefix = arc_prefix()
    parser = shutil.which("arcconfig-parser", path=f"{prefix}/libexec/arc:{prefix}/lib/arc")
    try:
        argv = [parser or "arcconfig-parser", "--config", path, "--export", "json"]
        parsed = json.loads(process.run(argv).checked())
    except (BackendUnavailable, ValueError) as error:
        raise ConfigError(f"{path}: {example} needs ARC's own parser: {error}") from None
    for block, option in wanted:
        value = parsed.get(block, {}).get(option, "")
        blocks[block][option] = value[-1] if isinstance(value, list) else value
