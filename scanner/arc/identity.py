"""Whose a job is, from the bytes of its .local. Pure. The job's owner can write any of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from backends.text import one_line, whole_number
from scanner.arc.config import ArcConfig

_LINE = re.compile(rb"\n(voms|auth|subject|queue|jobname|argscode)=([^\n]{1,2000})")
_MOST_VO_CHARACTERS = 64
_MOST_CHARACTERS = 250


class Identity(NamedTuple):
    """Each text is one printable line, and empty if it is not known."""

    vo: str = ""
    fqan: str = ""
    subject: str = ""
    queue: str = ""
    name: str = ""
    success_code: int = 0  # the exit code that A-REX takes for this job's success


class DefaultVo(NamedTuple):
    """A `vomsless_vo` line of arc.conf."""

    authgroup: str  # empty for every job
    vo: str


def default_vos(arc: ArcConfig) -> list[DefaultVo]:
    """In the order in which A-REX tries them: those for an authgroup, then the last other one.

    Each line is `[authgroup ]vo[#issuer]`, and an issuer may have spaces.
    """
    lines = arc.blocks.get("arex/jura", {}).get("vomsless_vo", "").split("\n")
    worded = (line.partition("#")[0].split() for line in lines)
    every = [DefaultVo(" ".join(words[:-1]), words[-1]) for words in worded if words]
    general = [each for each in every if not each.authgroup]
    return [each for each in every if each.authgroup] + general[-1:]


def parse_identity(local: bytes, defaults: Sequence[DefaultVo] = ()) -> Identity:
    """As in A-REX's accounting: the first FQAN names the VO, and of other keys the last counts."""
    lines = _LINE.findall(b"\n" + local)
    last = dict(lines)
    fqan = _text(next(value for key, value in lines if key == b"voms")) if b"voms" in last else ""
    vo = fqan.removeprefix("/").partition("/")[0]
    if defaults and not vo:
        groups = {"", *(_text(value) for key, value in lines if key == b"auth")}
        vo = next((each.vo for each in defaults if each.authgroup in groups), "")
    return Identity(
        vo=vo[:_MOST_VO_CHARACTERS],
        fqan=fqan,
        subject=_text(last.get(b"subject")),
        queue=_text(last.get(b"queue")),
        name=_text(last.get(b"jobname")),
        success_code=whole_number(_text(last.get(b"argscode")), 9) or 0,
    )


def _text(value: bytes | None) -> str:
    return one_line(value.decode(errors="replace"), _MOST_CHARACTERS) if value else ""
