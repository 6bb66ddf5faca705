"""From a job's limits, its ending and its wrapper's diag to its result. Pure."""

from __future__ import annotations

import math
from collections.abc import Iterator
from signal import Signals
from typing import NamedTuple

from backends.base import Cause, Ending, Limit, Limits, Usage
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
}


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
    known = ending or Ending(Cause.KILLED)
    usage = merge_usage(known.usage, wrapper.usage, request.cores)
    limits = Limits(*(enforced or asked for enforced, asked in zip(known.limits, request.limits)))
    payload_code = wrapper.exit_code
    if payload_code is None and known.cause is Cause.EXITED:
        payload_code = known.exit_code

    def result(code: int, cause: Cause | None, *parts: str, limit: Limit | None = None) -> Verdict:
        message = one_line("; ".join(filter(None, parts)), MOST_MESSAGE_CHARACTERS)
        inferred = limit is not None and known.cause is not Cause.OVER_LIMIT
        return Verdict(code, message, cause, limit, inferred, payload_code, usage, limits)

    held = known.hold_reason and f"held: {known.hold_reason}"
    share = _limit_that_fired(request, ending, wrapper, list(shares(usage, limits)))
    if share:
        detail = known.words if known.cause is Cause.OVER_LIMIT else ""
        parts = f"job killed: {share.limit.value}", held or str(share), detail
        return result(OVER_LIMIT_CODE, Cause.OVER_LIMIT, *parts, limit=share.limit)
    if known.cause is Cause.OVER_LIMIT:
        return result(OVER_LIMIT_CODE, known.cause, "job killed: over a limit", known.words, held)
    if known.cause in _PLAIN_WORDS:
        return result(FAILURE_CODE, known.cause, known.words or _PLAIN_WORDS[known.cause], held)
    if request.cancelling and known.cause is Cause.KILLED and not _ended_by_itself(known, wrapper):
        return result(FAILURE_CODE, Cause.CANCELLED, _PLAIN_WORDS[Cause.CANCELLED], held)
    if payload_code is not None:
        failure = f"Job failed with exit code {payload_code}" if payload_code else ""
        return result(payload_code, Cause.EXITED, failure)
    if known.signal:
        name = _signal_name(known.signal)
        words = known.words or f"Job was killed by {name}"
        return result(FAILURE_CODE, known.cause, words, "" if name in words else name, held)
    if known.exit_code:
        return result(known.exit_code, known.cause, f"Job failed with exit code {known.exit_code}")
    return result(FAILURE_CODE, ending and known.cause, known.words or missing_words, held)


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


def _limit_that_fired(
    request: Request, ending: Ending | None, wrapper: Wrapper, candidates: list[Share]
) -> Share | None:
    if ending is None:
        return None
    if ending.cause is Cause.OVER_LIMIT and ending.limit:
        candidates = [share for share in candidates if share.limit is ending.limit]
    elif ending.cause is Cause.OVER_LIMIT:
        candidates = [share for share in candidates if share.ratio]
    elif ending.cause is Cause.KILLED and not (
        request.cancelling or _ended_by_itself(ending, wrapper)
    ):
        candidates = [share for share in candidates if share.ratio > _SUSPECT_SHARE[share.limit]]
    else:
        return None
    return max(candidates, key=lambda share: share.ratio, default=None)


def _ended_by_itself(ending: Ending, wrapper: Wrapper) -> bool:
    """The wrapper saw the payload exit, and it was not the batch system's signal that did it."""
    return wrapper.exit_code is not None and not (ending.signal and wrapper.exit_code > 128)


def _signal_name(number: int) -> str:
    try:
        return Signals(number).name
    except ValueError:
        return f"signal {number}"


def _first_known(first: float | None, second: float | None) -> float | None:
    return second if first is None else first


def _short_name(host: str) -> str:
    return host if host.replace(".", "").isdigit() else host.partition(".")[0].lower()
