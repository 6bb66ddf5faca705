"""What the other accounts of a job's end add to its result, so that each thing is said once."""

from __future__ import annotations

from signal import Signals, strsignal
from typing import NamedTuple

from backends.base import Cause
from scanner.arc.outside_failures import Stage
from scanner.arc.past_jobs import is_lrms_error
from scanner.history.rows import ResultRow

# A shell exits with this much more than the number of the signal that ended its command.
_SHELL_OFFSET = 128


class Signal(NamedTuple):
    number: int
    name: str
    meaning: str
    exit_code: int | None = None  # if only that suggests the signal


class Remarks(NamedTuple):
    arex_failure: list[str]
    batch_record: str = ""
    hold_reason: str = ""
    signal: Signal | None = None
    payload_code: int | None = None


def signal_of(outcome: ResultRow) -> Signal | None:
    if outcome.signal:
        return _signal(outcome.signal)
    codes = filter(None, (outcome.payload_code, outcome.code))
    return next(filter(None, (_signal(code - _SHELL_OFFSET, code) for code in codes)), None)


def remarks_on(outcome: ResultRow | None, arex_failure: str, hold_reason: str) -> Remarks:
    failures = list(dict.fromkeys(filter(None, map(str.strip, arex_failure.splitlines()))))
    if outcome is None:
        return Remarks(failures, hold_reason=hold_reason)
    said = f"{outcome.line}\n{outcome.refusal}"
    is_refused = outcome.cause == Stage.SUBMISSION.value
    signal = signal_of(outcome)
    return Remarks(
        [each for each in failures if not (is_refused or is_lrms_error(each) or each in said)],
        _batch_record(outcome),
        "" if hold_reason in said else hold_reason,
        None if signal and signal.name in said else signal,
        None if outcome.payload_code == outcome.code else outcome.payload_code,
    )


def _batch_record(outcome: ResultRow) -> str:
    cause, _, words = outcome.batch_words.partition(": ")
    cause = cause.removesuffix(f", signal {outcome.signal}").removesuffix(f", code {outcome.code}")
    if words not in outcome.line:
        return f"{cause}: {words}"
    return "" if words or cause == Cause.EXITED.value else cause


def _signal(number: int, exit_code: int | None = None) -> Signal | None:
    try:
        return Signal(number, Signals(number).name, (strsignal(number) or "").lower(), exit_code)
    except ValueError:
        return None
