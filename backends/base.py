"""The seam between the scanner and a batch system.

Units are in field names, instants are seconds since the epoch, and what is unknown is None.
The values are named tuples because a pass makes one for every job, and imports them at each start.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import Enum
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

# How far the batch system's clock may be behind the CE's.
CLOCK_SKEW_S = 300
# The longest that any one question to a batch system may take.
QUERY_DEADLINE_S = 30.0


class BackendUnavailable(Exception):
    """The batch system gave no answer that can be trusted. The text is one line."""


class ConfigError(Exception):
    """An option, a file or an argument is wrong. The text is one line that names it."""


class Job(NamedTuple):
    """A job that A-REX has handed to the batch system.

    Its owner can forge the batch id, the session path and the times, but not grid_id or uid.
    """

    grid_id: str
    batch_id: str  # as Backend.batch_id returned it
    uid: int
    gid: int
    session_root: str
    accepted_at: int  # before it was submitted; 0 if unknown
    cancelling: bool = False
    submitted_by: float | None = None  # after it was submitted
    session_name: str = ""  # only if it is not the grid id, which saves a string for each job

    @property
    def session_dir(self) -> str:
        return f"{self.session_root}/{self.session_name or self.grid_id}"


class State(str, Enum):  # a str hashes quickly, and a pass counts one for every job
    WAITING = "waiting"
    RUNNING = "running"
    SUSPENDED = "suspended"
    HELD = "held"  # will not run until somebody acts
    ENDING = "ending"  # being torn down
    UNKNOWN = "unknown"  # Listed.reason has the batch system's name for it


class Listed(NamedTuple):
    """A job that is still in the batch system."""

    state: State
    reason: str = ""


class Cause(Enum):
    """What happened, as the operator reads and counts it."""

    EXITED = "exited"
    SIGNALLED = "signalled"
    OVER_LIMIT = "over_limit"
    KILLED = "killed"  # for a reason that nobody named
    CANCELLED = "cancelled"
    EVICTED = "evicted"
    NODE_FAILURE = "node_failure"
    NEVER_STARTED = "never_started"
    FAILED = "failed"  # the batch system calls it a failure, and gives no code and no reason
    UNKNOWN = "unknown"  # it is over, and nobody recorded how


class WrapperDecides(Enum):
    """When the exit code that ARC's wrapper recorded outranks the batch system's cause."""

    ALWAYS = "always"
    ON_SUCCESS = "on success"  # only a 0: the script may have run to its end in spite of the cause
    NEVER = "never"


class Limit(Enum):
    """The values are the words that follow `job killed:`."""

    WALL = "wall"
    CPU = "cput"
    MEMORY = "vmem"


class Limits(NamedTuple):
    """What the whole job may use."""

    wall_s: float | None = None
    cpu_s: float | None = None
    resident_kb: float | None = None
    virtual_kb: float | None = None


class Usage(NamedTuple):
    """What the whole job used."""

    wall_s: float | None = None
    user_cpu_s: float | None = None
    system_cpu_s: float | None = None
    resident_kb: float | None = None  # peak
    virtual_kb: float | None = None  # peak
    started_at: float | None = None
    ended_at: float | None = None
    cores: int | None = None
    hosts: tuple[str, ...] = ()

    @property
    def cpu_s(self) -> float | None:
        if self.user_cpu_s is None and self.system_cpu_s is None:
            return None
        return (self.user_cpu_s or 0) + (self.system_cpu_s or 0)


def limit_reached(limits: Limits, usage: Usage, least: Mapping[Limit, float]) -> Limit | None:
    """Of the limits that were used to more than their `least` share, the one used most."""
    found, highest = None, 0.0
    for limit, used, allowed in (
        (Limit.WALL, usage.wall_s, limits.wall_s),
        (Limit.CPU, usage.cpu_s, limits.cpu_s),
        (Limit.MEMORY, usage.resident_kb, limits.resident_kb),
        (Limit.MEMORY, usage.virtual_kb, limits.virtual_kb),
    ):
        if used and allowed and used / allowed > max(highest, least.get(limit, math.inf)):
            found, highest = limit, used / allowed
    return found


class Ending(NamedTuple):
    """How a job ended, according to the batch system."""

    cause: Cause
    # What the user reads after the code; it starts with the stock scanner's phrase where that is
    # true. After OVER_LIMIT it is only a detail, and after EXITED it is not shown.
    words: str = ""
    exit_code: int | None = None
    signal: int | None = None
    # With OVER_LIMIT, None means "whichever limit the usage came near, if any".
    limit: Limit | None = None
    # As the batch system enforced them. They come before the job description's.
    limits: Limits = Limits()
    hold_reason: str = ""
    usage: Usage = Usage()
    record: str = ""  # the whole record, for the errors file
    # None is ALWAYS after EXITED, SIGNALLED, KILLED and UNKNOWN, and NEVER after the others.
    wrapper_decides: WrapperDecides | None = None


class NoRecord(Enum):
    NOT_YET = "not yet"
    NEVER = "never"


class Provisional(NamedTuple):
    """The job is over, and a better account of its end may still come.

    The scanner keeps the ending, also across restarts, and asks accounting() at each pass. It
    uses the ending once the wait is over or no record can come, and drops it if the job is listed
    again.
    """

    ending: Ending | None = None
    wait_s: float | None = None  # from the job's first such answer; `accounting_wait` caps it
    reason: str = ""  # something that the operator should know, for the log


def foreign_record(
    job: Job, uid: int | None, submitted_at: float | None, *, first_attempt: bool = False
) -> Provisional | None:
    """None if a record under the job's batch id is the job's own; else the answer to give.

    Batch ids are used again, and a job's owner can forge one. A later attempt may have been
    submitted at any time after the first.
    """
    if uid != job.uid:
        return Provisional()
    if submitted_at is None:
        return None
    early_s = job.accepted_at - submitted_at
    late_s = submitted_at - job.submitted_by if first_attempt and job.submitted_by else 0
    if max(early_s, late_s) <= CLOCK_SKEW_S:
        return None
    when = "before A-REX accepted" if early_s > late_s else "after A-REX submitted"
    return Provisional(
        reason=f"a record under its id is set aside: it is from {max(early_s, late_s):.0f} s "
        f"{when} the job. The id was used twice, or there is clock skew between the hosts"
    )


class Backend:
    """A batch system. It touches no ARC file and chooses no verdict."""

    # As in `lrms =` and `scan-NAME-job`.
    name: ClassVar[str]
    # The keys of its section of arcscan.conf, which arrive in the options as NAME_KEY.
    settings: ClassVar[Collection[str]] = ()
    # Names Ending.record in the errors file.
    record_title: ClassVar[str] = "accounting record"
    # The message for a job that left neither a record nor an exit code.
    missing_words: ClassVar[str] = "Job failed with unknown exit code"
    # Files of a job that say something about its end.
    evidence: ClassVar[Sequence[EvidenceFile]] = ()
    # Says that queue() reads only a job's two ids, and costs no more for one that has long gone.
    # The scanner then fills in nothing else, and saves itself half of its reading.
    queue_needs_only_ids: ClassVar[bool] = False
    # False if a job that is cancelled before it starts leaves no record, and so no event either.
    records_unstarted_jobs: ClassVar[bool] = True
    # Between full passes, unless the site says otherwise.
    interval_s: float = 60.0
    # Set before queue() by a command that will call Describes.other_ids(), and never by a scanner.
    notes_others: bool = False

    def __init__(self, options: Mapping[str, str]) -> None:
        """Take arc.conf's [lrms] options, without defaults. Ask nothing; may raise ConfigError."""

    def batch_id(self, local_id: str) -> str | None:
        """The id in the one form that this backend uses, or None if the text is not an id."""
        is_number = local_id.isascii() and local_id.isdigit() and len(local_id) < 19
        return (local_id.lstrip("0") or "0") if is_number else None

    def queue(self, jobs: Sequence[Job]) -> Mapping[str, Listed | Ending | Provisional]:
        """By grid id, those of the jobs that are listed. To leave one out says that it is gone."""
        raise NotImplementedError

    def accounting(self, jobs: Sequence[Job]) -> Mapping[str, Ending | Provisional | NoRecord]:
        """By grid id, an answer for each job that queue() has just left out or called provisional.

        If it raises BackendUnavailable, what queue() said still stands.
        """
        raise NotImplementedError

    def describe(self) -> str:
        """Which schedd or cluster this is, once queue() has been called."""
        return self.name

    def check_accounting(self) -> str:
        """Where final records come from, or "" if the site keeps none.

        Called after queue(). Raises BackendUnavailable if they cannot be reached.
        """
        return ""


class Evidence(NamedTuple):
    ending: Ending | None = None  # used only if the batch system has no record
    finding: str = ""  # why the payload failed, in one line; it never changes the result


class EvidenceFile(NamedTuple):
    """A file that the scanner reads as the job's owner: its head and tail, if it is long."""

    grami_key: str  # whose value is its path
    # (job, text, when the file was last written). Pure, and at module level: a child runs it.
    parse: Callable[[Job, str, float], Evidence]
    title: str = ""  # with one, the text is copied into the errors file
    only_after_failure: bool = False
    # The batch system notes every end in it. A job that it shows no end of waits as for a record.
    records_end: bool = False
    suffix: str = ""  # added to the grami key's value


class Ended(NamedTuple):
    """A final record, and the job that it says it belongs to."""

    grid_id: str
    batch_id: str
    ending: Ending


class News(NamedTuple):
    # It may be lazy: the scanner takes from it no faster than it gets results written.
    ended: Iterable[Ended] = ()
    look_now: bool = False  # asks for a full pass; the scanner spaces those out


@runtime_checkable
class Watches(Protocol):
    def watched_paths(self) -> Sequence[str]:
        """Files that grow, or directories that gain a file, when a job ends. Asked after a pass."""

    def news(self, changed: Sequence[str]) -> News:
        """What has happened since the last call. It is cheap and asks no daemon.

        Called when one of the paths changes, with the files that did, and twice a second besides,
        since a network filesystem sends no events. Another thread may be in queue() meanwhile.
        """


@runtime_checkable
class Polls(Protocol):
    """For a batch system that writes no file to watch, but can be asked cheaply what has ended."""

    @property
    def poll_s(self) -> float | None:
        """From the last look to the next, while the answers are quick. None asks for no looks."""

    @property
    def quiet_interval_s(self) -> float:
        """Between full passes, once no job has been submitted, started or ended for ten minutes."""

    def poll(self, jobs: Sequence[Job]) -> Sequence[Ended]:
        """Those of the tracked jobs that are now known to be over for good.

        It may miss any, since a pass finds them. It may raise BackendUnavailable, and another
        thread may be in queue() meanwhile.
        """


@runtime_checkable
class Removes(Protocol):
    def remove_held(self, jobs: Sequence[Job], held_for_s: float) -> Collection[Job] | None:
        """Remove those that are still held and that the batch system confirms to be these jobs.

        Returns the others, if there are any.
        """


class Description(NamedTuple):
    """A job that the batch system has, and is not ending."""

    batch_id: str  # of its latest attempt, where each has its own
    uid: int | None
    # Where it starts, or sends its output. For ARC's job, one is the session directory.
    directories: tuple[str, ...]
    submit_host: str = ""
    hosts: tuple[str, ...] = ()  # these two mean something only while it runs
    started_at: float | None = None

    def is_of(self, job: Job) -> bool:
        """By the two things that the job's owner cannot forge."""
        is_named = any(job.grid_id in path.split("/") for path in self.directories)
        return is_named and self.uid in (job.uid, None)


@runtime_checkable
class Describes(Protocol):
    """An ordinary pass calls neither."""

    def describe_jobs(self, batch_ids: Collection[str]) -> Mapping[str, Description]:
        """By the id that was asked about, whoever's job it is."""

    def other_ids(self) -> Collection[str]:
        """Of everybody's jobs that are not over, those that queue() was not just asked about."""


@runtime_checkable
class Cancels(Describes, Protocol):
    def cancel(self, batch_ids: Collection[str]) -> None:
        """The scanner has just confirmed each by its description."""


class Node(NamedTuple):
    usable: bool
    state: str  # in the batch system's words
    reason: str = ""


@runtime_checkable
class KnowsNodes(Protocol):
    def node_states(self) -> Mapping[str, Node]:
        """By host name, as in Usage.hosts."""
