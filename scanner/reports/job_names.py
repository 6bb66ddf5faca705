"""Finds the job that an operator means by a grid id or its beginning, a URL or a batch id."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter

from backends.base import ConfigError
from backends.text import one_line
from scanner.arc import past_jobs
from scanner.arc.control import STATE_DIRS, ControlDir, JobFiles
from scanner.history.store import Store
from scanner.site import Site

_SHORTEST_PREFIX = 8


def find_grid_id(site: Site, store: Store, name: str) -> str:
    """The batch system is not asked. Of the jobs that have had a batch id, the last is taken."""
    control, backend, name = site.controls[0], site.backend, one_line(name)
    grid_id = name.rstrip("/").rpartition("/")[2]
    if grid_id and control.find(grid_id):
        return grid_id
    if batch_id := backend.batch_id(name) or backend.batch_id(name.partition(".")[0]):
        tracked = control.to_ask_about().jobs.values()
        likely = (control.find(job.grid_id) for job in tracked if job.batch_id == batch_id)
        found = _holder(control, batch_id, filter(None, likely))
        found = found or next((each.grid_id for each in store.newest(1, batch_id=batch_id)), "")
        every = (files for each in STATE_DIRS for files in past_jobs.files_in(control, each))
        if found := found or _holder(control, batch_id, every):
            return found
    if store.newest(1, grid_id=grid_id):
        return grid_id
    if len(grid_id) >= _SHORTEST_PREFIX:
        longer = {*past_jobs.ids_beginning(control, grid_id), *store.ids_beginning(grid_id, 2)}
        if len(longer) > 1:
            examples = " and ".join(map(one_line, sorted(longer)[:2]))
            raise ConfigError(f"more than one job's id begins with {grid_id!r}, as do {examples}")
        if longer:
            return longer.pop()
    past = store.problem or "none among the recent results"
    raise ConfigError(f"no job {name[:120]!r} in {control.path}, and {past}")


def _holder(control: ControlDir, batch_id: str, candidates: Iterable[JobFiles]) -> str:
    jobs = map(control.read_local, candidates)
    holders = [job for job in jobs if job and job.batch_id == batch_id]
    return max(holders, key=attrgetter("accepted_at", "grid_id")).grid_id if holders else ""
