"""The only module that touches a job's session files, always with its owner's identity.

Any call can hang with its filesystem, so a scanner makes them in a worker (scanner.passes.workers).
An error that may pass is raised; one that will stay is returned as a problem.
"""

from __future__ import annotations

import errno
import os
import pwd
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from backends.base import CLOCK_SKEW_S, ConfigError, Job
from scanner.arc import activity, diag_file
from scanner.arc.files import excerpt, oddity, open_regular

# By uid. A worker is told them, so that the directory service is asked once for all workers.
_groups: dict[int, list[int] | None] = {}


class RootAway(OSError):
    """The whole session root is not mounted, or its server fails."""


class SessionFile(NamedTuple):
    text: str = ""
    written_at: float = 0
    problem: str = ""  # why it could not be read, unless it is just not there


def read(job: Job, *paths: str) -> list[SessionFile]:
    with as_owner(job):
        return [_read(path) for path in paths]


def comment_paths(job: Job) -> tuple[str, ...]:
    """The wrapper's output. Grid Engine puts it inside the session directory."""
    return f"{job.session_dir}.comment", f"{job.session_dir}/.comment"


def may_have_output(job: Job) -> bool:
    """The file beside the session directory is there, empty, from the job's submission on."""
    beside, inside = read(job, *comment_paths(job))
    return bool(beside.text or beside.problem) or inside != SessionFile()


def returned_diag_paths(job: Job) -> tuple[str, ...]:
    """Where the diag comes back from Grid Engine, and without a shared filesystem."""
    return f"{job.session_dir}/.diag", f"{job.session_dir}/{os.path.basename(job.session_dir)}.diag"


def read_diag(job: Job) -> SessionFile:
    """Without any block of ours."""
    with as_owner(job):
        return _read(f"{job.session_dir}.diag", is_diag=True)


def append_to_diag(job: Job, lines: list[str], was_there: bool) -> str:
    """Returns why the file can never take them, or nothing."""
    flags = os.O_RDWR if was_there else os.O_RDWR | os.O_CREAT
    try:
        with as_owner(job), open_regular(f"{job.session_dir}.diag", flags) as (descriptor, status):
            diag_file.complete(descriptor, status, lines)
    except OSError as error:
        if was_there and isinstance(error, FileNotFoundError):
            raise  # its filesystem has been unmounted since
        return oddity(error)
    return ""


def remove_returned_diags(job: Job) -> None:
    with as_owner(job):
        for path in returned_diag_paths(job):
            with suppress(OSError):
                activity.touch(path)
                os.unlink(path)


def check_directory(job: Job) -> None:
    """A-REX keeps a job's directory until the result: if we cannot see it, that may pass."""
    with as_owner(job):
        activity.touch(job.session_dir)
        os.lstat(job.session_dir)


def check_root(job: Job) -> None:
    root = job.session_root or "/"
    try:
        with as_owner(job):
            activity.touch(root)
            os.statvfs(root)  # unlike stat, it is not answered from a cache
            activity.touch(job.session_dir)
            if os.path.lexists(job.session_dir) or _has_older_entries(job, root):
                return
    except PermissionError:
        return
    except OSError as error:
        raise RootAway(error.errno, error.strerror, root) from None
    raise RootAway(errno.ENOENT, "it holds nothing from the job's time; is it mounted?", root)


def look_up_groups(job: Job) -> list[int] | None:
    """None for an account without an entry: a pool's, or the directory service is down."""
    try:
        account = pwd.getpwuid(job.uid)
    except KeyError:
        return None
    return os.getgrouplist(account.pw_name, account.pw_gid)


def use_groups(job: Job, groups: list[int] | None) -> None:
    _groups[job.uid] = groups


def stream(job: Job, path: str) -> Iterator[bytes]:
    """A whole file, in pieces, for an operator's command."""
    with ExitStack() as stack:
        try:
            with as_owner(job):
                descriptor, status = stack.enter_context(open_regular(path))
        except OSError as error:
            raise ConfigError(f"the job's owner cannot read {path}: {error.strerror}") from None
        for offset in range(0, status.st_size, 1 << 20):
            yield os.pread(descriptor, 1 << 20, offset)


def _has_older_entries(job: Job, root: str) -> bool:
    """A-REX goes on making new jobs' directories in a bare mount point."""
    with os.scandir(root) as entries:
        for entry in entries:
            activity.touch(root)
            with suppress(FileNotFoundError):
                changed_at = entry.stat(follow_symlinks=False).st_mtime
                if changed_at < (job.submitted_by or job.accepted_at) + CLOCK_SKEW_S:
                    return True
    return False


def _read(path: str, is_diag: bool = False) -> SessionFile:
    try:
        with open_regular(path) as (descriptor, status):
            if is_diag:
                found = diag_file.read(descriptor, status)
                return SessionFile(found.text, found.written_at)
            return SessionFile(excerpt(descriptor, status.st_size), status.st_mtime)
    except FileNotFoundError:
        return SessionFile()
    except OSError as error:
        return SessionFile(problem=oddity(error))


@contextmanager
def as_owner(job: Job) -> Iterator[None]:
    """Only the effective ids change, so that the owner cannot stop or trace this process."""
    if os.geteuid() != 0:
        yield
        return
    our_groups, our_gid = os.getgroups(), os.getegid()
    try:
        os.setgroups(_groups.get(job.uid) or look_up_groups(job) or [job.gid])
        os.setegid(job.gid)
        os.seteuid(job.uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(our_gid)
        os.setgroups(our_groups)
