"""A result, reduced to what is worth keeping."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from backends.base import Cause, Ending, Limit, Limits, Usage
from backends.text import one_line

if TYPE_CHECKING:
    from scanner.passes.judge import Result
    from scanner.verdict import Verdict

SUCCESS, EXIT_CODE, UNKNOWN = "success", "exit_code", "unknown"
CAUSES = (
    SUCCESS,
    EXIT_CODE,
    *(f"over_{limit.value}" for limit in Limit),
    *(cause.value for cause in Cause if cause is not Cause.EXITED),
)
_MOST_HOSTS = 32


class ResultRow(NamedTuple):
    """Flat, because it is a row of the store."""

    written_at: float | None
    grid_id: str
    batch_id: str
    code: int | None
    message: str
    cause: str = ""  # one of CAUSES, if we have judged the job
    batch_words: str = ""
    hold_reason: str = ""
    payload_code: int | None = None
    finding: str = ""
    notes: str = ""  # a line for each
    hosts: str = ""  # a line for each
    cores: int | None = None
    started_at: float | None = None
    ended_at: float | None = None
    wall_s: float | None = None
    cpu_s: float | None = None
    resident_kb: float | None = None
    virtual_kb: float | None = None
    limit_wall_s: float | None = None
    limit_cpu_s: float | None = None
    limit_resident_kb: float | None = None
    limit_virtual_kb: float | None = None

    @property
    def line(self) -> str:
        return self.message if self.code is None else f"{self.code} {self.message}".rstrip()

    @property
    def used(self) -> Usage:
        return Usage(self.wall_s, self.cpu_s, None, self.resident_kb, self.virtual_kb)

    @property
    def limits(self) -> Limits:
        return Limits(
            self.limit_wall_s, self.limit_cpu_s, self.limit_resident_kb, self.limit_virtual_kb
        )

    def data(self) -> dict[str, Any]:
        lists = {"notes": self.notes.splitlines(), "hosts": self.hosts.splitlines()}
        return {**self._asdict(), **lists, "line": self.line}


def row_of(result: Result, written_at: float | None) -> ResultRow:
    job, ending, judgement = result.job, result.ending, result.judgement
    verdict, usage = judgement.verdict, judgement.verdict.usage
    # The job can write any host into its diag, so the batch system's come first.
    hosts = (ending and ending.usage.hosts) or usage.hosts
    return ResultRow(
        written_at,
        one_line(job.grid_id),
        job.batch_id,
        verdict.code,
        verdict.message,
        cause_of(verdict),
        _batch_words(ending) if ending else "",
        one_line(ending.hold_reason) if ending and ending.hold_reason else "",
        verdict.payload_code,
        judgement.finding and one_line(judgement.finding),
        "\n".join([one_line(note) for note in judgement.notes if not note.startswith("Finding: ")]),
        "\n".join([one_line(host, 100) for host in hosts[:_MOST_HOSTS]]),
        usage.cores,
        usage.started_at,
        usage.ended_at,
        usage.wall_s,
        usage.cpu_s,
        usage.resident_kb,
        usage.virtual_kb,
        *verdict.limits,
    )


def cause_of(verdict: Verdict) -> str:
    if verdict.limit:
        return f"over_{verdict.limit.value}"
    if verdict.cause is Cause.EXITED:
        return EXIT_CODE if verdict.code else SUCCESS
    return verdict.cause.value if verdict.cause else UNKNOWN


def _batch_words(ending: Ending) -> str:
    if ending.cause is Cause.UNKNOWN and not ending.words:
        return ""
    words = ending.cause.value.replace("_", " ")
    if ending.limit:
        words += f" ({ending.limit.value})"
    if ending.signal:
        words += f", signal {ending.signal}"
    elif ending.exit_code is not None:
        words += f", code {ending.exit_code}"
    return one_line(f"{words}: {ending.words}", 300) if ending.words else words
