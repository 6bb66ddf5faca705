"""The grami: what the job asked for. It is shell syntax, which is parsed and never run."""

from __future__ import annotations

import re
from collections.abc import Mapping

from backends.base import Limits
from backends.text import whole_number
from scanner.arc.control import JobFiles
from scanner.arc.files import read_excerpt

# A quoted value may span lines, and what is inside it is not an assignment.
_ASSIGNMENT = re.compile(r"""^(\w+)=((?:'[^']*'|"[^"\n]*"|\\.|[^'\n])*)""", re.MULTILINE | re.ASCII)
_QUOTING = re.compile(r"""'([^']*)'|"([^"\n]*)"|\\(.)""")


def read_grami(files: JobFiles) -> dict[str, str]:
    return parse_grami(read_excerpt(files.path("grami")))


def parse_grami(text: str) -> dict[str, str]:
    return {name: _unquote(value.rstrip()) for name, value in _ASSIGNMENT.findall(text)}


def requested_cores(grami: Mapping[str, str]) -> int | None:
    """None only if the grami is lost: ARC's default is one."""
    return _count(grami, "joboption_count") or (1 if grami else None)


def requested_limits(grami: Mapping[str, str], default_memory_mb: Mapping[str, int]) -> Limits:
    """For the whole job. The grami gives memory for each core."""
    cores = requested_cores(grami) or 1
    cpu_s = _count(grami, "joboption_cputime")
    default_mb = default_memory_mb.get(grami.get("joboption_queue", ""), default_memory_mb.get(""))
    resident_mb = _count(grami, "joboption_memory") or default_mb
    virtual_mb = _count(grami, "joboption_virtualmemory")
    return Limits(
        # As ARC's submit scripts do.
        wall_s=_count(grami, "joboption_walltime") or (cpu_s and cpu_s // cores) or None,
        cpu_s=cpu_s,
        resident_kb=resident_mb * cores * 1024 if resident_mb else None,
        virtual_kb=virtual_mb * cores * 1024 if virtual_mb else None,
    )


def _unquote(value: str) -> str:
    if value.count("'") == 2 and value[0] == value[-1] == "'":
        return value[1:-1]
    return _QUOTING.sub(lambda part: part[part.lastindex or 0], value)


def _count(grami: Mapping[str, str], key: str) -> int | None:
    return whole_number(grami.get(key, ""), 15) or None
