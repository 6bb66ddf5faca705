"""What one of a frontend's expressions says of a job and an entry."""

from __future__ import annotations

from typing import NamedTuple

MATCHES, CANNOT_TELL, EXCLUDED = "matches", "cannot tell", "excluded"


class Outcome(NamedTuple):
    verdict: str
    clause: str = ""  # the part of the expression that decided
    detail: str = ""  # the values in it, or why there is no telling
    check: str = ""  # which of the frontend's tests it is of, such as "job query"
