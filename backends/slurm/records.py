"""What to ask squeue, sacct and sinfo, and how to read their tables."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from backends.base import BackendUnavailable, Limits, Node, Usage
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
_USABLE_NODE_STATES = ("idle", "mixed", "allocated", "completing", "planned", "reserved", "blocked")

# No ids are named, because squeue fails on a lone id that it has forgotten. --all brings hidden
# partitions; without --local, a silent member of a federation would leave the listing short.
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


class Record(NamedTuple):
    """A job's allocation, and its steps if sacct gave it."""

    job: Row
    steps: Sequence[Row] = ()
    columns: Sequence[str] = _QUEUE_COLUMNS

    @property
    def batch_step(self) -> Row | None:
        return next((step for step in self.steps if step.batch_id.endswith(".batch")), None)

    def text(self) -> str:
        rows = (self.columns, self.job, *self.steps)
        return "".join("|".join(row[: len(self.columns)]) + "\n" for row in rows)

    def limits(self) -> Limits:
        memory = fields.resource(self.job.allocation, "mem")
        return Limits(
            wall_s=fields.seconds(self.job.time_limit) or None,
            resident_kb=fields.kilobytes(memory + "M" if memory.isdigit() else memory),
        )

    def usage(self) -> Usage:
        job = self.job
        ended_at = fields.number(job.ended) or None
        hosts = fields.hosts(job.node_list)
        # A job that never ran can have a start time, but it has no nodes.
        if not hosts:
            return Usage(ended_at=ended_at)
        cpu_s = fields.seconds(job.user_cpu), fields.seconds(job.system_cpu)
        user_cpu_s, system_cpu_s = cpu_s if any(cpu_s) else (None, None)
        return Usage(
            wall_s=fields.seconds(job.elapsed),
            user_cpu_s=user_cpu_s,
            system_cpu_s=system_cpu_s,
            resident_kb=self._peak_kb("mem", [step.task_resident for step in self.steps]),
            virtual_kb=self._peak_kb("vmem", [step.task_virtual for step in self.steps]),
            started_at=fields.number(job.started) or None,
            ended_at=ended_at,
            cores=fields.number(job.cores) or None,
            hosts=hosts,
        )

    def _peak_kb(self, resource: str, largest_tasks: list[str]) -> float | None:
        """The largest step's. MaxRSS alone would be one task of a parallel job."""
        totals = [fields.resource(step.all_tasks, resource) for step in self.steps]
        return max(filter(None, map(fields.kilobytes, largest_tasks + totals)), default=None)


def sacct(batch_ids: Sequence[str]) -> list[str]:
    columns = ",".join(_ACCOUNTING_COLUMNS)
    jobs = ",".join(batch_ids)
    return ["sacct", "--parsable2", "--noconvert", f"--format={columns}", f"--jobs={jobs}"]


def parse_queue(text: str, wanted: Collection[str]) -> dict[str, Row]:
    rows = {}
    for line in _lines("squeue", text, "JOBID|"):
        batch_id = line.partition("|")[0]
        if batch_id in wanted:
            cells = line.split("|", len(_QUEUE_COLUMNS) - 1)
            if len(cells) < len(_QUEUE_COLUMNS):
                # It is listed, whatever else is wrong with it.
                cells = [batch_id, "unreadable", *[""] * (len(_QUEUE_COLUMNS) - 2)]
            rows[batch_id] = Row(*cells)
    return rows


def parse_accounting(text: str) -> dict[str, Record]:
    """By id, the latest record. Its steps follow it."""
    records = {}
    steps: dict[str, list[Row]] = {}
    for line in _lines("sacct", text, "JobIDRaw|"):
        cells = line.split("|")
        if len(cells) != len(_ACCOUNTING_COLUMNS):
            continue
        row = Row(*cells)
        batch_id, is_step, _ = row.batch_id.partition(".")
        if not is_step:
            steps[batch_id] = []
            records[batch_id] = Record(row, steps[batch_id], _ACCOUNTING_COLUMNS)
        elif batch_id in steps:
            steps[batch_id].append(row)
    return records


def parse_nodes(text: str) -> dict[str, Node]:
    nodes = {}
    for line in _lines("sinfo", text, "NODELIST|"):
        if line.count("|") >= 2:
            host, state, reason = line.split("|", 2)
            # These marks are about power saving and planning. The others (*$@^) keep jobs away.
            usable = state.rstrip("~#%!+-") in _USABLE_NODE_STATES
            nodes[host] = Node(usable, state, "" if reason == "none" else reason)
    return nodes


def _lines(program: str, text: str, header: str) -> list[str]:
    """The header is the proof of an answer: squeue has been known to time out with status 0."""
    _, found, table = f"\n{text}".partition(f"\n{header}")
    if not found or not table.endswith("\n"):
        raise BackendUnavailable(f"{program} printed no complete table: {text[:80]!r}")
    return table.split("\n")[1:-1]
