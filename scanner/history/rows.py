"""How a job ended, reduced to what is worth keeping."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from backends.base import Cause, Ending, Limit, Limits, Usage
from backends.text import one_line
from scanner.arc.identity import DefaultVo, parse_identity
from scanner.arc.outside_failures import OutsideFailure, Stage
from scanner.arc.past_jobs import ResultLine

if TYPE_CHECKING:
    from scanner.passes.judge import Result
    from scanner.verdict import Verdict

SUCCESS, EXIT_CODE, UNKNOWN = "success", "exit_code", "unknown"
OUTSIDE_CAUSES = tuple(stage.value for stage in Stage)
CAUSES = (
    SUCCESS,
    EXIT_CODE,
    *(f"over_{limit.value}" for limit in Limit),
    *(cause.value for cause in Cause if cause is not Cause.EXITED),
    *OUTSIDE_CAUSES,
)
_OUTSIDE_MESSAGES = {
    Stage.INPUT: "Input staging failed",
    Stage.SUBMISSION: "Submission refused",
    Stage.OUTPUT: "Output staging failed",
}
_MOST_HOSTS = 32
_NO_USAGE = Usage()


class ResultRow(NamedTuple):
    """A row of the store: a result that we wrote, or a failure outside the batch system."""

    written_at: float | None
    grid_id: str
    batch_id: str  # empty if the job never reached the batch system
    code: int | None
    message: str
    cause: str = ""  # one of CAUSES, if we have judged the job
    batch_words: str = ""
    hold_reason: str = ""
    payload_code: int | None = None
    finding: str = ""
    notes: str = ""  # a line for each
    hosts: str = ""  # a line for each
    # What we gave A-REX to account.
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
    # Whose job it is.
    vo: str = ""
    fqan: str = ""
    subject: str = ""
    uid: int | None = None
    user: str = ""  # filled in when the row is stored
    queue: str = ""
    name: str = ""
    # What the batch system recorded.
    batch_wall_s: float | None = None
    batch_cpu_s: float | None = None
    batch_resident_kb: float | None = None
    batch_cores: int | None = None
    batch_nodes: int | None = None
    signal: int | None = None
    # With one of OUTSIDE_CAUSES, the words of whoever refused. A job whose output could not be
    # staged keeps the code, the message and the figures of its result.
    refusal: str = ""

    @property
    def line(self) -> str:
        return str(ResultLine(self.code, self.message))

    @property
    def dated_at(self) -> float:
        """When it ended, as far as is known. A job can write any end into its diag."""
        written_at = self.written_at or 0
        return min(self.ended_at or written_at, written_at)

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


def row_of(
    result: Result, written_at: float | None, default_vos: Sequence[DefaultVo] = ()
) -> ResultRow:
    job, ending, verdict = result.job, result.ending, result.verdict
    usage, limits = verdict.usage, verdict.limits
    recorded = ending.usage if ending else _NO_USAGE
    identity = parse_identity(result.local, default_vos)
    # The job can write any host into its diag, so the batch system's come first.
    hosts = recorded.hosts or usage.hosts
    notes = [one_line(note) for note in result.notes]
    return ResultRow(
        written_at=written_at,
        grid_id=one_line(job.grid_id),
        batch_id=job.batch_id,
        code=verdict.code,
        message=verdict.message,
        cause=cause_of(verdict, identity.success_code),
        batch_words=_batch_words(ending) if ending else "",
        hold_reason=one_line(ending.hold_reason) if ending and ending.hold_reason else "",
        payload_code=verdict.payload_code,
        finding=result.finding and one_line(result.finding),
        notes="\n".join(notes),
        hosts="\n".join([one_line(host, 100) for host in hosts[:_MOST_HOSTS]]),
        cores=usage.cores,
        started_at=usage.started_at,
        ended_at=usage.ended_at,
        wall_s=usage.wall_s,
        cpu_s=usage.cpu_s,
        resident_kb=usage.resident_kb,
        virtual_kb=usage.virtual_kb,
        limit_wall_s=limits.wall_s,
        limit_cpu_s=limits.cpu_s,
        limit_resident_kb=limits.resident_kb,
        limit_virtual_kb=limits.virtual_kb,
        vo=identity.vo,
        fqan=identity.fqan,
        subject=identity.subject,
        uid=job.uid,
        queue=identity.queue,
        name=identity.name,
        batch_wall_s=recorded.wall_s,
        batch_cpu_s=recorded.cpu_s,
        batch_resident_kb=recorded.resident_kb,
        batch_cores=recorded.cores,
        batch_nodes=len(recorded.hosts) or None,
        signal=ending.signal if ending else None,
    )


def row_of_failure(
    failure: OutsideFailure, batch_id: str, written_at: float, default_vos: Sequence[DefaultVo]
) -> ResultRow:
    identity = parse_identity(failure.local, default_vos)
    return ResultRow(
        written_at=written_at,
        grid_id=one_line(failure.grid_id),
        batch_id=batch_id,
        code=None,
        message=_OUTSIDE_MESSAGES[failure.stage],
        cause=failure.stage.value,
        ended_at=failure.failed_at,
        vo=identity.vo,
        fqan=identity.fqan,
        subject=identity.subject,
        uid=failure.uid,
        queue=identity.queue,
        name=identity.name,
        refusal=failure.words,
    )


def cause_of(verdict: Verdict, success_code: int = 0) -> str:
    if verdict.limit:
        return f"over_{verdict.limit.value}"
    if verdict.cause is Cause.EXITED:
        return SUCCESS if verdict.code == success_code else EXIT_CODE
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
