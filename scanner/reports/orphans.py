"""Jobs that this CE submitted and the batch system still has, but A-REX no longer tracks."""

from __future__ import annotations

import os
import pwd
from collections.abc import Collection
from contextlib import suppress

from backends import process
from backends.base import BackendUnavailable, Describes, Description
from backends.text import one_line
from scanner.arc import past_jobs
from scanner.arc.control import ControlDir
from scanner.passes.ledger import Key
from scanner.site import Site
from scanner.verdict.usage import short_name


def find_orphans(site: Site) -> list[Key]:
    """Follows a survey that was made with the backend's `notes_others` set.

    Raises BackendUnavailable.
    """
    backend = site.backend
    if not isinstance(backend, Describes) or not (batch_ids := backend.other_ids()):
        return []
    others = backend.describe_jobs(batch_ids).values()
    roots, control = _session_roots(site), site.controls[0]
    our_names = {os.uname().nodename, site.arc.blocks.get("common", {}).get("hostname", "")}
    orphans = []
    for other in (each for each in others if os.geteuid() in (0, each.uid)):
        # Another CE may use the same path, and a job's payload may submit jobs of its own.
        is_from_here = short_name(other.submit_host) in {"", *map(short_name, our_names)}
        if grid_id := _session_name(other, roots):
            with suppress(OSError):  # what cannot be read for now is not called an orphan
                orphans.append(_orphan(control, other.batch_id, grid_id, is_from_here))
    found = {each.batch_id: each for each in orphans if each}
    # One may have ended, and A-REX finished it, since it was described.
    still_there = backend.describe_jobs(found) if found else {}
    return [found[each] for each in sorted(still_there, key=lambda each: (len(each), each))]


def _orphan(control: ControlDir, batch_id: str, grid_id: str, is_from_here: bool) -> Key | None:
    # Twice, since a restart moves the status file between the directories that are searched.
    files = control.find(grid_id) or control.find(grid_id)
    if files is None:
        return Key(one_line(grid_id, 100), batch_id) if is_from_here else None
    state, job = past_jobs.state_in(files), control.read_local(files)
    is_its_id = job is not None and job.batch_id == batch_id
    if state in past_jobs.PAST_BATCH_SYSTEM:
        is_orphan = is_its_id or is_from_here
    else:
        # A submission that seemed to fail is repeated, and A-REX follows only the last.
        is_orphan = (
            state in past_jobs.IN_BATCH_SYSTEM and bool(job) and not is_its_id and is_from_here
        )
    return Key(grid_id, batch_id) if is_orphan else None


def _session_roots(site: Site) -> set[str]:
    """With their links resolved too, as a batch system learns a working directory."""
    roots = set(map(os.path.normpath, site.arc.session_roots))
    with suppress(BackendUnavailable):  # a mount that hangs
        roots |= process.call("the session roots", lambda: set(map(os.path.realpath, roots)), 3)
    return roots


def _session_name(job: Description, roots: Collection[str]) -> str:
    for directory in job.directories:
        root, name = os.path.split(os.path.normpath(directory))
        if root in roots or ("*" in roots and root == _private_root(job.uid)):
            return name
    return ""


def _private_root(uid: int | None) -> str | None:
    try:
        return None if uid is None else os.path.normpath(f"{pwd.getpwuid(uid).pw_dir}/.jobs")
    except KeyError:
        return None
