"""What to ask squeue, sacct and sinfo, and how to read their tables."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from backends.base import BackendUnavailable, Node
from backends.slurm import fields

# No job name, comment or path is asked for. A reason can hold a `|`, so it comes last.
_QUEUE_COLUMNS = (
    *("JobID", "State", "PriorityLong", "UserID", "SubmitTime", "exit_code", "StartTime"),
    *("EndTime", "TimeUsed", "TimeLimit", "NumCPUs", "tres-alloc", "NodeList", "Reason"),
)
_ACCOUNTING_COLUMNS = (
    *("JobIDRaw", "State", "Priority", "UID", "Submit", "ExitCode", "Start"),
    *("End", "Elapsed", "Timelimit", "AllocCPUS", "AllocTRES", "NodeList", "Reason"),
    *("User", "UserCPU", "SystemCPU", "MaxRSS", "MaxVMSize", "TRESUsageInTot"),
)
_END_COLUMNS = _ACCOUNTING_COLUMNS[: _ACCOUNTING_COLUMNS.index("End") + 1]
_USABLE_NODE_STATES = ("idle", "mixed", "allocated", "completing", "planned", "reserved", "blocked")

# --all brings hidden partitions. Without --local, a silent member of a federation would leave the
# listing short.
SQUEUE = (
    "squeue",
    "--all",
    "--local",
    "--states=all",
    "--noconvert",
    "--sort=i",
    "--Format=" + ":|,".join(_QUEUE_COLUMNS) + ":",
)
SINFO = ("sinfo", "--all", "--local", "--Node", "--format=%N|%T|%E")
SACCT_ENDS = ("sacct", "--parsable2", "--allocations", "--format=" + ",".join(_END_COLUMNS))


class Row(NamedTuple):
    """A line of squeue's, or of sacct's with its further columns, still as text."""

    batch_id: str  # a step's is followed by `.batch`, `.0` and so on
    state: str
    priority: str
    uid: str
    submitted: str
    exit_status: str
    started: str
    ended: str
    elapsed: str
    time_limit: str
    cores: str
    allocation: str
    node_list: str
    reason: str
    owner: str = ""
    user_cpu: str = ""
    system_cpu: str = ""
    task_resident: str = ""
    task_virtual: str = ""
    all_tasks: str = ""

    @property
    def state_name(self) -> str:
        """Without the `by UID` that can follow CANCELLED."""
        return self.state.partition(" ")[0]

    @property
    def submitted_at(self) -> int:
        return fields.number(self.submitted) or 0

    @property
    def ended_at(self) -> int:
        return fields.number(self.ended) or 0


class Record(NamedTuple):
    """A job's allocation, and its steps if sacct gave it."""

    job: Row
    steps: Sequence[Row] = ()
    columns: Sequence[str] = _QUEUE_COLUMNS
    # Each resizing closes one row and opens another. These are the closed ones, oldest first.
    earlier_parts: Sequence[Row] = ()

    @property
    def parts(self) -> list[Row]:
        return [*self.earlier_parts, self.job]

    @property
    def batch_step(self) -> Row | None:
        return next((step for step in self.steps[::-1] if step.batch_id.endswith(".batch")), None)

    def text(self) -> str:
        rows = (self.columns, *self.parts, *self.steps)
        return "".join("|".join(row[: len(self.columns)]) + "\n" for row in rows)


class Listing(NamedTuple):
    rows: dict[str, Row]  # by batch id
    others: int  # how many more there were


def sacct(*selection: str) -> list[str]:
    columns = ",".join(_ACCOUNTING_COLUMNS)
    # --duplicates brings every row of an id, so that none of a resized job's is left out.
    options = "--parsable2", "--noconvert", "--duplicates", f"--format={columns}"
    return ["sacct", *options, *selection]


def with_ids(batch_ids: Iterable[str]) -> str:
    return "--jobs=" + ",".join(batch_ids)


def parse_queue(text: str, wanted: Collection[str] | None) -> Listing:
    """None wants every job."""
    rows = {}
    lines = table("squeue", text, "JOBID|")
    for line in lines:
        batch_id = line.partition("|")[0]
        if wanted is None or batch_id in wanted:
            cells = line.split("|", len(_QUEUE_COLUMNS) - 1)
            if len(cells) < len(_QUEUE_COLUMNS):
                # It is listed, whatever else is wrong with it.
                cells = [batch_id, "unreadable", *[""] * (len(_QUEUE_COLUMNS) - 2)]
            rows[batch_id] = Row(*cells)
    return Listing(rows, len(lines) - len(rows))


def parse_accounting(text: str) -> dict[str, Record]:
    """By id, the latest attempt. An id's rows come oldest first, each followed by its steps."""
    records: dict[str, Record] = {}
    steps: dict[str, list[Row]] = {}
    for line in table("sacct", text, "JobIDRaw|"):
        cells = line.split("|")
        if len(cells) != len(_ACCOUNTING_COLUMNS):
            continue
        row = Row(*cells)
        batch_id, is_step, _ = row.batch_id.partition(".")
        before = records.get(batch_id)
        if is_step:
            steps.get(batch_id, []).append(row)
        elif before and before.job.state == "RESIZING" and before.job.uid == row.uid:
            records[batch_id] = before._replace(job=row, earlier_parts=before.parts)
        else:
            steps[batch_id] = []
            records[batch_id] = Record(row, steps[batch_id], _ACCOUNTING_COLUMNS)
    return records


def parse_ends(text: str) -> dict[str, int]:
    """By id, when it ended."""
    rows = (line.split("|") for line in table("sacct", text, "JobIDRaw|"))
    last = len(_END_COLUMNS) - 1
    return {cells[0]: fields.number(cells[last]) or 0 for cells in rows if len(cells) > last}


def parse_nodes(text: str) -> dict[str, Node]:
    nodes = {}
    for line in table("sinfo", text, "NODELIST|"):
        if line.count("|") >= 2:
            host, state, reason = line.split("|", 2)
            # These marks are about power saving and planning. The others (*$@^) keep jobs away.
            usable = state.rstrip("~#%!+-") in _USABLE_NODE_STATES
            nodes[host] = Node(usable, state, "" if reason == "none" else reason)
    return nodes


def table(program: str, text: str, header: str) -> list[str]:
    """The header is the proof of an answer: squeue has been known to time out with status 0."""
    _, found, table = f"\n{text}".partition(f"\n{header}")
    if not found or not table.endswith("\n"):
        raise BackendUnavailable(f"{program} printed no complete table: {text[:80]!r}")
    return table.split("\n")[1:-1]
