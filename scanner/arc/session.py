"""The only module that touches a job's session files, always with its owner's identity.

Any call can hang with its filesystem, so a scanner makes them in a worker (scanner.passes.workers).
"""

from __future__ import annotations

import errno
import os
import pwd
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import NamedTuple

from backends.base import ConfigError, Job
from scanner.arc import diag_file
from scanner.arc.files import excerpt, open_regular

# What is wrong with the file itself, and will stay wrong. Any other error, such as a full disk
# or a failing server, is raised, and the job is tried again.
_ODD_FILE = {
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENXIO,
    errno.EINVAL,
    errno.EACCES,
    errno.EPERM,
    errno.ENAMETOOLONG,
    errno.EFBIG,
    errno.ETXTBSY,
}


class SessionFile(NamedTuple):
    text: str = ""
    written_at: float = 0
    problem: str = ""  # why it could not be read, unless it is just not there


def read(job: Job, *paths: str) -> list[SessionFile]:
    with _as_owner(job):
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
    with _as_owner(job):
        return _read(f"{job.session_dir}.diag", is_diag=True)


def append_to_diag(job: Job, lines: list[str]) -> str:
    """Returns why the file can never take them, or nothing."""
    flags = os.O_RDWR | os.O_CREAT
    try:
        with _as_owner(job), open_regular(f"{job.session_dir}.diag", flags) as (descriptor, status):
            diag_file.complete(descriptor, status, lines)
    except OSError as error:
        return _odd_file_problem(error)
    return ""


def remove_returned_diags(job: Job) -> None:
    with _as_owner(job):
        for path in returned_diag_paths(job):
            with suppress(OSError):
                os.unlink(path)


def stream(job: Job, path: str) -> Iterator[bytes]:
    """A whole file, in pieces, for an operator's command."""
    with ExitStack() as stack:
        try:
            with _as_owner(job):
                descriptor, status = stack.enter_context(open_regular(path))
        except OSError as error:
            raise ConfigError(f"the job's owner cannot read {path}: {error.strerror}") from None
        for offset in range(0, status.st_size, 1 << 20):
            yield os.pread(descriptor, 1 << 20, offset)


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
        return SessionFile(problem=_odd_file_problem(error))


def _odd_file_problem(error: OSError) -> str:
    if error.errno not in _ODD_FILE:
        raise error
    return (
        "Not a regular file" if error.errno in (errno.ELOOP, errno.ENXIO) else str(error.strerror)
    )


@contextmanager
def _as_owner(job: Job) -> Iterator[None]:
    """Only the effective ids change, so that the owner cannot stop or trace this process."""
    if os.geteuid() != 0:
        yield
        return
    our_groups, our_gid = os.getgroups(), os.getegid()
    try:
        os.setgroups(_groups(job.uid, job.gid, minute=int(time.monotonic() // 60)))
        os.setegid(job.gid)
        os.seteuid(job.uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(our_gid)
        os.setgroups(our_groups)


@lru_cache(maxsize=1024)
def _groups(uid: int, gid: int, minute: int) -> list[int]:
    """`minute` lets an answer expire. A pool account may have no entry at all."""
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        return [gid]
    return os.getgrouplist(account.pw_name, account.pw_gid)
