"""From a job's limits, its ending and its wrapper's diag to its result. Pure."""

from __future__ import annotations

import math
from collections.abc import Iterator
from signal import Signals
from typing import NamedTuple

from backends.base import Cause, Ending, Limit, Limits, Usage, WrapperDecides
from backends.text import one_line

OVER_LIMIT_CODE = 271
FAILURE_CODE = -1
MOST_MESSAGE_CHARACTERS = 600
# The share of a limit above which an unexplained kill is put down to it. CPU is recorded low.
_SUSPECT_SHARE = {Limit.WALL: 0.95, Limit.CPU: 0.80, Limit.MEMORY: 0.95}
_PLAIN_WORDS = {
    Cause.CANCELLED: "Job was cancelled",
    Cause.EVICTED: "Job was evicted",
    Cause.NODE_FAILURE: "Node fail",
    Cause.NEVER_STARTED: "Job never started",
    Cause.FAILED: "Job failed",
}
_WRAPPER_DECIDES_AFTER = {Cause.EXITED, Cause.SIGNALLED, Cause.KILLED, Cause.UNKNOWN}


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
    usage = merge_usage(known.usage, wrapper.usage, request.cores)
    limits = Limits(*(enforced or asked for enforced, asked in zip(known.limits, request.limits)))
    payload_code = wrapper.exit_code
    if payload_code is None and known.cause is Cause.EXITED:
        payload_code = known.exit_code
    notes: list[str] = []

    def result(code: int, cause: Cause | None, *parts: str, limit: Limit | None = None) -> Verdict:
        message = one_line("; ".join(filter(None, parts)), MOST_MESSAGE_CHARACTERS)
        inferred = limit is not None and known.cause is not Cause.OVER_LIMIT
        return Verdict(
            code, message, cause, limit, inferred, payload_code, usage, limits, tuple(notes)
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
    share = _limit_that_fired(request, known, list(shares(usage, limits)))
    if share:
        detail = known.words if known.cause is Cause.OVER_LIMIT else ""
        parts = f"job killed: {share.limit.value}", held or str(share), detail
        return result(OVER_LIMIT_CODE, Cause.OVER_LIMIT, *parts, limit=share.limit)
    if known.cause is Cause.OVER_LIMIT:
        return result(OVER_LIMIT_CODE, known.cause, "job killed: over a limit", known.words, held)
    if request.cancelling and known.cause in (Cause.KILLED, Cause.UNKNOWN):
        return result(FAILURE_CODE, Cause.CANCELLED, _PLAIN_WORDS[Cause.CANCELLED], held)
    if known.cause in _PLAIN_WORDS:
        return result(FAILURE_CODE, known.cause, known.words or _PLAIN_WORDS[known.cause], held)
    if own_code is not None:
        return exited(own_code)
    if known.cause is Cause.EXITED and known.exit_code is not None:
        return exited(known.exit_code)
    if known.signal:
        name = _signal_name(known.signal)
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


def merge_usage(batch: Usage, wrapper: Usage, requested_cores: int | None) -> Usage:
    """The better of each figure. A zero or a gap never replaces a measurement."""
    wall_s = batch.wall_s or wrapper.wall_s or _first_known(batch.wall_s, wrapper.wall_s)
    cores = batch.cores or wrapper.cores or requested_cores
    # Wall time is recorded in whole seconds, and the job could have written its own Processors.
    most_cpu_s = ((wall_s or 0) + 1) * (batch.cores or requested_cores or cores or 1)
    user_cpu_s, system_cpu_s = _cpu_to_account(batch, wrapper, most_cpu_s)
    named = {_short_name(host) for host in wrapper.hosts}
    return Usage(
        wall_s=wall_s,
        user_cpu_s=user_cpu_s,
        system_cpu_s=system_cpu_s,
        resident_kb=max(batch.resident_kb or 0, wrapper.resident_kb or 0) or None,
        virtual_kb=max(batch.virtual_kb or 0, wrapper.virtual_kb or 0) or None,
        started_at=batch.started_at or wrapper.started_at,
        ended_at=batch.ended_at or wrapper.ended_at,
        cores=cores,
        hosts=wrapper.hosts + tuple(each for each in batch.hosts if _short_name(each) not in named),
    )


def _cpu_to_account(
    batch: Usage, wrapper: Usage, most_s: float
) -> tuple[float | None, float | None]:
    """Sites are paid by this figure, so the wrapper's must be possible to be believed."""
    batch_s, wrapper_s = batch.cpu_s, wrapper.cpu_s
    if wrapper_s is None:
        return batch.user_cpu_s, batch.system_cpu_s
    user_s, system_s = wrapper.user_cpu_s or 0, wrapper.system_cpu_s or 0
    if batch_s is None or batch_s < wrapper_s <= most_s:
        return user_s, system_s
    if not batch_s and wrapper_s:
        system_s = math.floor(system_s * most_s / wrapper_s)
        return math.floor(most_s) - system_s, system_s
    # Both are written, so that neither of the wrapper's lines stays in force.
    return batch.user_cpu_s or 0, batch.system_cpu_s or 0


def _limit_that_fired(request: Request, ending: Ending, candidates: list[Share]) -> Share | None:
    if ending.cause is Cause.OVER_LIMIT and ending.limit:
        candidates = [share for share in candidates if share.limit is ending.limit]
    elif ending.cause is Cause.OVER_LIMIT:
        candidates = [share for share in candidates if share.ratio]
    elif ending.cause is Cause.KILLED and not request.cancelling:
        candidates = [share for share in candidates if share.ratio > _SUSPECT_SHARE[share.limit]]
    else:
        return None
    return max(candidates, key=lambda share: share.ratio, default=None)


def _signal_name(number: int) -> str:
    try:
        return Signals(number).name
    except ValueError:
        return f"signal {number}"


def _first_known(first: float | None, second: float | None) -> float | None:
    return second if first is None else first


def _short_name(host: str) -> str:
    return host if host.replace(".", "").isdigit() else host.partition(".")[0].lower()
