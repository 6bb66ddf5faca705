"""A-REX's control directory, in ARC 6's layout and in ARC 7's."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Mapping
from typing import NamedTuple

from backends.base import Backend, ConfigError, Job
from scanner.arc import activity
from scanner.arc.files import oddity
from scanner.arc.overlap import Overlap
from scanner.arc.times import parse_time

# A-REX writes a few kB; the job's arguments make up most of a long one.
MOST_LOCAL_BYTES = 4 << 20
_USUAL_LOCAL_BYTES = 16 << 10

_IS_CANCELLING = {b"INLRMS": False, b"CANCELING": True}
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
STATE_DIRS = ("processing", "finished", "accepting", "restarting")


class JobFiles(NamedTuple):
    """Where one job's control files are."""

    status: str
    stem: str

    def path(self, kind: str) -> str:
        return self.stem + kind

    def has_result(self) -> bool:
        return _exists(self.path("lrms_done"))

    def check_mounted(self) -> None:
        """In a bare mount point every file is missing, and one that is made there is lost."""
        os.lstat(self.path("local"))


class Current(NamedTuple):
    job: Job
    files: JobFiles
    has_result: bool
    local: bytes


class Tracked(NamedTuple):
    jobs: dict[str, Job]
    unreadable: Mapping[str, OSError] = {}
    skipped: Collection[str] = ()


class ControlDir:
    """The jobs of one batch system that we may handle: everybody's for root, else our own.

    A job whose files are missing or odd is not there. An error that may pass is raised.
    """

    def __init__(self, path: str, backend: Backend) -> None:
        self.path = path
        self.processing = f"{path}/processing"
        self.lrms = backend.name
        self.overlap = Overlap()
        self._lrms_value = backend.name.lower().encode()
        self._batch_id = backend.batch_id
        self._only_ids = backend.queue_needs_only_ids
        self._only_uid = os.geteuid()
        self._remembered: dict[str, Job] = {}
        if not os.path.isdir(path):
            raise ConfigError(f"the control directory {path} does not exist")
        if not os.path.isdir(self.processing) and os.listdir(path):
            raise ConfigError(f"unknown layout of the control directory {path}: no processing/")

    def tracked(self) -> dict[str, Job]:
        """The jobs that are INLRMS or CANCELING."""
        jobs = self.overlap.map(self._read, self.status_names()).values()
        return {job.grid_id: job for job in jobs if isinstance(job, Job)}

    def to_ask_about(self, skip: Collection[str] = ()) -> Tracked:
        """The tracked jobs for Backend.queue(), and perhaps some that no longer are.

        One that an earlier call returned is not read again until forget() names it, so confirm
        a job with refresh() before acting on it.
        """
        remembered, jobs, unread, skipped, unreadable = self._remembered, {}, [], set(), {}
        for name in self.status_names():
            grid_id = grid_id_of(name)
            if grid_id in skip:
                skipped.add(grid_id)
            elif job := remembered.get(grid_id):
                jobs[job.grid_id] = job
            else:
                unread.append(name)
        read = self._read_ids if self._only_ids else self._read
        for name, answer in self.overlap.map(read, unread).items():
            if isinstance(answer, Job):
                jobs[answer.grid_id] = answer
            elif answer:
                unreadable[grid_id_of(name)] = answer
        self._remembered = jobs.copy()
        return Tracked(jobs, unreadable, skipped)

    def forget(self, grid_id: str) -> None:
        self._remembered.pop(grid_id, None)

    def refresh(self, grid_id: str, batch_id: str) -> Current | None:
        """The job as it is now, if it is still tracked under this batch id."""
        files = self.find(grid_id, ("processing",))
        if files is None:
            return None
        # In this order: A-REX removes a result only after it has changed the state.
        has_result = files.has_result()
        cancelling = _IS_CANCELLING.get(read_state(files))
        job, local = self._read_local(grid_id, files.stem, bool(cancelling))
        is_tracked = job and cancelling is not None and job.batch_id == batch_id
        return Current(job, files, has_result, local) if job and is_tracked else None

    def awaiting_result(self, job: Job) -> Current | None:
        activity.touch(self.path)
        current = self.refresh(job.grid_id, job.batch_id)
        return None if current and current.has_result else current

    def may_come_back(self, grid_id: str, batch_id: str) -> bool:
        """For a job that a listing has missed: A-REX restarts, or was rewriting its .local."""
        files = self.find(grid_id, ("restarting", "processing", "restarting"))
        if files is None or read_state(files) not in _IS_CANCELLING or files.has_result():
            return False
        job = self.read_local(files)
        return job is None or job.batch_id == batch_id

    def is_cancelling(self, grid_id: str) -> bool:
        return self.cancelling_since(grid_id) is not None

    def cancelling_since(self, grid_id: str) -> float | None:
        for name in _status_names_of(grid_id):
            files = JobFiles(f"{self.processing}/{name}", "")
            if status := _lstat(files.status):
                is_cancelling = may_be_cancelling(status) and _IS_CANCELLING.get(read_state(files))
                return status.st_mtime if is_cancelling else None
        return None

    def find(self, grid_id: str, state_dirs: tuple[str, ...] = STATE_DIRS) -> JobFiles | None:
        """A job's files, whatever its state. The id may be anybody's text."""
        names = _status_names_of(grid_id)
        for state_dir in state_dirs:
            for name in names:
                status = f"{self.path}/{state_dir}/{name}"
                if grid_id_of(name) == grid_id and _exists(status):
                    return JobFiles(status, self._stem(grid_id, name))
        return None

    def status_names(self) -> list[str]:
        try:
            names = os.listdir(self.processing)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and os.path.isdir(self.path):
                return []  # A-REX has not started yet
            raise ConfigError(f"cannot list {self.processing}: {error.strerror}") from None
        known = [name for name in names if name.endswith(".status")]
        if not known:
            # A-REX drafts a status file under a longer name.
            strange = [name for name in names if ".status" not in name and name[0] != "."]
        elif os.path.isdir(f"{self.path}/jobs") or any(name[:4] == "job." for name in known):
            strange = []
        else:
            strange = known
        if strange:
            raise ConfigError(
                f"unknown layout of the control directory {self.path}: "
                f"processing/{strange[0]} fits neither ARC 6's nor ARC 7's"
            )
        return known

    def read_local(self, files: JobFiles) -> Job | None:
        """A submitted job of ours, in any state."""
        job, _ = self._read_local(grid_id_of(os.path.basename(files.status)), files.stem, False)
        return job

    def _stem(self, grid_id: str, status_name: str) -> str:
        if status_name.startswith("job."):
            return f"{self.path}/job.{grid_id}."
        return f"{self.path}/jobs/{grid_id[:3]}/{grid_id[3:6]}/{grid_id[6:9]}/{grid_id[9:]}/"

    def _read(self, status_name: str) -> Job | None:
        grid_id = grid_id_of(status_name)
        files = JobFiles(f"{self.processing}/{status_name}", self._stem(grid_id, status_name))
        cancelling = _IS_CANCELLING.get(read_state(files))
        if cancelling is None:
            return None
        job, _ = self._read_local(grid_id, files.stem, cancelling)
        return job

    def _read_ids(self, status_name: str) -> Job | None:
        """A job's state and owner matter only once the batch system has stopped listing it."""
        grid_id = grid_id_of(status_name)
        local = _read_start(self._stem(grid_id, status_name) + "local", _USUAL_LOCAL_BYTES)
        if len(local) == _USUAL_LOCAL_BYTES:
            return self._read(status_name)
        batch_id = self._batch_id(_value(b"\n" + local, b"\nlocalid=").decode("latin-1"))
        return Job(grid_id, batch_id, -1, -1, "", 0) if batch_id else None

    def _read_local(self, grid_id: str, stem: str, cancelling: bool) -> tuple[Job | None, bytes]:
        try:
            descriptor = os.open(stem + "local", _READ)
            try:
                status = os.fstat(descriptor)
                local = b"\n" + os.read(descriptor, min(status.st_size, MOST_LOCAL_BYTES))
            finally:
                os.close(descriptor)
        except OSError as error:
            error.filename = stem + "local"
            oddity(error)
            return None, b""
        if self._only_uid and status.st_uid != self._only_uid:
            return None, b""
        lrms = _value(local, b"\nlrms=")
        if lrms and lrms.lower() != self._lrms_value:
            return None, b""
        batch_id = self._batch_id(_value(local, b"\nlocalid=").decode("latin-1"))
        session = _value(local, b"\nsessiondir=")
        # The file is rewritten in place. If these are missing, it is being written now.
        if not batch_id or not session.startswith(b"/") or b"\0" in session:
            return None, b""
        root, _, name = os.fsdecode(session).rstrip("/").rpartition("/")
        return Job(
            grid_id,
            batch_id,
            status.st_uid,
            status.st_gid,
            sys.intern(root),
            parse_time(_value(local, b"\nstarttime=")) or 0,
            cancelling,
            status.st_mtime,
            "" if name == grid_id else name,
        ), local[1:]


def grid_id_of(status_name: str) -> str:
    return status_name.removeprefix("job.").removesuffix(".status")


def _status_names_of(grid_id: str) -> tuple[str, ...]:
    """In ARC 6's layout and in ARC 7's."""
    return (f"job.{grid_id}.status", f"{grid_id}.status") if "/" not in grid_id else ()


def may_be_cancelling(status_file: os.stat_result) -> bool:
    """A size costs less than a reading, and INLRMS is a shorter word."""
    return status_file.st_size >= len("CANCELING")


def read_state(files: JobFiles) -> bytes:
    """A-REX's word for the job's state, or nothing if the job has gone."""
    return _read_start(files.status, 64).strip()


def _read_start(path: str, size: int) -> bytes:
    try:
        descriptor = os.open(path, _READ)
        try:
            return os.read(descriptor, size)
        finally:
            os.close(descriptor)
    except OSError as error:
        error.filename = path
        oddity(error)
        return b""


def _exists(path: str) -> bool:
    return _lstat(path) is not None


def _lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError as error:
        oddity(error)
        return None
    except ValueError:  # a NUL, in an id from outside
        return None


def _value(local: bytes, key: bytes) -> bytes:
    """The last value of a key, if its line is whole and no longer than a path."""
    start = local.rfind(key)
    end = local.find(b"\n", start + 1, start + 4096)
    return local[start + len(key) : end].strip() if start >= 0 and end >= 0 else b""
