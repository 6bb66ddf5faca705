"""arc.conf and A-REX's runtime copy of it, read as ARC's own parser reads them."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from backends.base import ConfigError

DEFAULT_PATH = "/etc/arc.conf"
MOST_CONFIG_BYTES = 16 << 20

_BLOCK = re.compile(r"\[([^\[\]]+)\]")
_OPTION = re.compile(r"([^=\[\]\s#][^=\[\]\s]*)\s*(?:=\s*(.*))?")


class ArcConfig(NamedTuple):
    path: str
    lrms: dict[str, str]
    arex: dict[str, str]

    @property
    def lrms_name(self) -> str:
        words = self.lrms.get("lrms", "").split()
        if not words:
            raise ConfigError(f"{self.path} names no batch system: [lrms] has no `lrms =` line")
        return words[0]

    @property
    def control_dir(self) -> str:
        return self.arex.get("controldir") or "/var/spool/arc/jobstatus"

    @property
    def helper_log(self) -> str:
        return self.arex.get("helperlog") or "/var/log/arc/job.helper.errors"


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
    return ArcConfig(path, blocks.get("lrms", {}), blocks.get("arex", {}))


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


def parse_blocks(text: str) -> dict[str, dict[str, str]]:
    """The last value of each option. As in ARC, a block that is opened again starts afresh."""
    blocks: dict[str, dict[str, str]] = {}
    options: dict[str, str] = {}
    for line in map(str.strip, text.split("\n")):
        if header := _BLOCK.fullmatch(line):
            options = blocks[header[1].strip().lower()] = {}
        elif option := _OPTION.fullmatch(line):
            options[option[1].lower()] = option[2] or ""
    return blocks
