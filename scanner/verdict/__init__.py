"""From a job's limits, its ending and its wrapper's diag to its result. Pure."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from backends.base import Cause, Ending, Limit, Limits, Usage, WrapperDecides
from backends.text import one_line, signal_name
from scanner.verdict.usage import account

OVER_LIMIT_CODE = 271
FAILURE_CODE = -1
MOST_MESSAGE_CHARACTERS = 600
# The share of a limit above which a kill that names none is put down to it.
# CPU time is recorded low.
_SUSPECT_SHARE = {Limit.WALL: 0.95, Limit.CPU: 0.80, Limit.MEMORY: 0.95}
_PLAIN_WORDS = {
    Cause.CANCELLED: "Job was cancelled",
    Cause.EVICTED: "Job was evicted",
    Cause.NODE_FAILURE: "Node fail",
    Cause.NEVER_STARTED: "Job never started",
    Cause.FAILED: "Job failed",
}
_UNEXPLAINED = {Cause.KILLED, Cause.UNKNOWN}
_WRAPPER_DECIDES_AFTER = {Cause.EXITED, Cause.SIGNALLED, *_UNEXPLAINED}


class Wrapper(NamedTuple):
    """What the job's wrapper wrote in the diag."""

    exit_code: int | None = None
    usage: Usage = Usage()
    benchmark: str = ""
    has_peak_virtual: bool = False


class Request(NamedTuple):
    """What A-REX knows of the job."""

    limits: Limits = Limits()
    cores: int | None = None
    cancelling: bool = False
    age_s: float | None = None  # since A-REX accepted it


class Verdict(NamedTuple):
    code: int
    message: str
    cause: Cause | None  # None if nothing is known
    limit: Limit | None
    inferred: bool  # the limit is our guess
    payload_code: int | None
    usage: Usage
    limits: Limits
    notes: tuple[str, ...] = ()  # for the errors file

    @property
    def line(self) -> str:
        return f"{self.code} {self.message}".rstrip()


class Share(NamedTuple):
    """How much of one limit was used."""

    limit: Limit
    title: str
    used: float | None
    allowed: float | None

    @property
    def ratio(self) -> float:
        return self.used / self.allowed if self.used and self.allowed else 0

    def __str__(self) -> str:
        scale, unit = (1024, "MB") if self.limit is Limit.MEMORY else (1, "s")
        figures = ("used", self.used), ("requested", self.allowed)
        return ", ".join(
            f"{word} {math.ceil(figure / scale)} {unit}"
            for word, figure in figures
            if figure is not None
        )


def shares(usage: Usage, limits: Limits) -> Iterator[Share]:
    yield Share(Limit.WALL, "Wall time", usage.wall_s, limits.wall_s)
    yield Share(Limit.CPU, "CPU time", usage.cpu_s, limits.cpu_s)
    yield Share(Limit.MEMORY, "Resident memory", usage.resident_kb, limits.resident_kb)
    yield Share(Limit.MEMORY, "Virtual memory", usage.virtual_kb, limits.virtual_kb)


def decide(
    request: Request,
    ending: Ending | None,
    wrapper: Wrapper,
    missing_words: str = "Job failed with unknown exit code",
) -> Verdict:
    """The first rule that matches wins. `ending` is None if the batch system has no record."""
    known = ending or Ending(Cause.UNKNOWN)
    accounted = account(known.usage, wrapper.usage, request.cores, request.age_s)
    usage, notes = accounted.usage, list(accounted.notes)
    enforced = {name: value for name, value in known.limits._asdict().items() if value}
    limits = request.limits._replace(**enforced)
    payload_code = wrapper.exit_code
    if payload_code is None and known.cause is Cause.EXITED:
        payload_code = known.exit_code

    def result(code: int, cause: Cause | None, *parts: str, limit: Limit | None = None) -> Verdict:
        message = one_line("; ".join(filter(None, parts)), MOST_MESSAGE_CHARACTERS)
        return Verdict(
            code=code,
            message=message,
            cause=cause,
            limit=limit,
            inferred=limit is not None and known.cause is not Cause.OVER_LIMIT,
            payload_code=payload_code,
            usage=usage,
            limits=limits,
            notes=tuple(notes),
        )

    def exited(code: int) -> Verdict:
        return result(code, Cause.EXITED, f"Job failed with exit code {code}" if code else "")

    held = known.hold_reason and f"held: {known.hold_reason}"
    own_code = _deciding_code(request, known, wrapper)
    # A payload that died of the batch system's signal says nothing of why it was sent.
    if own_code is not None and not (known.signal and own_code > 128):
        if own_code == 0 and known.cause not in (Cause.EXITED, Cause.UNKNOWN):
            said = known.words or (
                f"over {known.limit.value}" if known.limit else known.cause.value
            )
            notes.append(f"The job ran to its end and succeeded. The batch system said: {said}")
        return exited(own_code)
    if ending and (share := _limit_that_fired(request, ending, list(shares(usage, limits)))):
        detail = known.words if known.cause is Cause.OVER_LIMIT else ""
        parts = f"job killed: {share.limit.value}", held or str(share), detail
        return result(OVER_LIMIT_CODE, Cause.OVER_LIMIT, *parts, limit=share.limit)
    if known.cause is Cause.OVER_LIMIT:
        return result(OVER_LIMIT_CODE, known.cause, "job killed: over a limit", known.words, held)
    if request.cancelling and known.cause in _UNEXPLAINED:
        return result(FAILURE_CODE, Cause.CANCELLED, _PLAIN_WORDS[Cause.CANCELLED], held)
    if known.cause in _PLAIN_WORDS:
        return result(FAILURE_CODE, known.cause, known.words or _PLAIN_WORDS[known.cause], held)
    if own_code is not None:
        return exited(own_code)
    if known.cause is Cause.EXITED and known.exit_code is not None:
        return exited(known.exit_code)
    if known.signal:
        name = signal_name(known.signal)
        words = known.words or f"Job was killed by {name}"
        return result(FAILURE_CODE, known.cause, words, "" if name in words else name, held)
    if known.exit_code:
        return result(known.exit_code, known.cause, f"Job failed with exit code {known.exit_code}")
    return result(FAILURE_CODE, ending and known.cause, known.words or missing_words, held)


def _deciding_code(request: Request, ending: Ending, wrapper: Wrapper) -> int | None:
    """The wrapper's exit code, if it outranks the batch system's cause."""
    rule = ending.wrapper_decides
    if ending.cause is Cause.CANCELLED:
        return None
    if rule is WrapperDecides.ALWAYS or (rule is None and ending.cause in _WRAPPER_DECIDES_AFTER):
        return wrapper.exit_code
    if rule is WrapperDecides.ON_SUCCESS and wrapper.exit_code == 0 and not request.cancelling:
        return 0
    return None


def _limit_that_fired(request: Request, ending: Ending, candidates: list[Share]) -> Share | None:
    if ending.cause is Cause.OVER_LIMIT and ending.limit:
        candidates = [share for share in candidates if share.limit is ending.limit]
    elif ending.cause is Cause.OVER_LIMIT or (
        ending.cause in _UNEXPLAINED and not request.cancelling
    ):
        candidates = [share for share in candidates if share.ratio > _SUSPECT_SHARE[share.limit]]
    else:
        return None
    return max(candidates, key=lambda share: share.ratio, default=None)
