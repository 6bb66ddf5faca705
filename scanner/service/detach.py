"""`--daemon` and `--pidfile`."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import psutil
from daemon import DaemonContext
from daemon.pidfile import TimeoutPIDLockFile

from backends.base import ConfigError


def detached(log_path: str | None, pidfile: str | None) -> AbstractContextManager[Any]:
    """A context that holds the pid file and, given a log, runs in the background."""
    lock = _pid_lock(os.path.abspath(pidfile)) if pidfile else None
    if log_path is None:
        return lock or nullcontext()
    try:
        log = open(log_path, "a")  # noqa: SIM115
    except OSError as error:
        raise ConfigError(f"cannot write the log {log_path}: {error.strerror}") from None
    context: AbstractContextManager[Any] = DaemonContext(
        detach_process=True, umask=0o077, pidfile=lock, stderr=log, signal_map={}
    )
    return context


def _pid_lock(path: str) -> Any:
    """What can go wrong is found here, while the caller can still be told."""
    if not os.access(os.path.dirname(path), os.W_OK):
        raise ConfigError(f"cannot write the pid file {path}")
    lock = TimeoutPIDLockFile(path, acquire_timeout=-1)
    if lock.is_locked():
        pid = lock.read_pid()
        if pid is None and os.path.getsize(path):
            raise ConfigError(f"{path} exists and is not a pid file")
        if pid and _was_running_at(pid, os.path.getmtime(path)):
            raise ConfigError(f"{path} belongs to process {pid}, which is running")
        lock.break_lock()
    return lock


def _was_running_at(pid: int, instant: float) -> bool:
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < instant + 2
    except (psutil.Error, ValueError, OverflowError):
        return False
