"""The jobs that are over and still there: results that are not taken, and jobs that are blocked."""

from __future__ import annotations

import errno
import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from scanner.arc.control import ControlDir, read_state
from scanner.passes.ledger import Obstacle, Trouble
from scanner.passes.standings import Due, Survey, Written

# A-REX takes a result within milliseconds, unless it has many.
UNTAKEN_S = 60
# Some filesystems refuse a new file while they still show a few free blocks.
_LEAST_ROOM_BYTES = 64 << 10


class Blockage(NamedTuple):
    place: str  # names no job, so that jobs with the same trouble share it
    reason: str
    example: str  # one job's own place
    grid_ids: list[str]


def untaken_results(found: Survey) -> dict[str, float]:
    return results_written_at(found.control, [each.job.grid_id for each in found.of_kind(Written)])


def results_written_at(control: ControlDir, grid_ids: Collection[str]) -> dict[str, float]:
    """For those of the jobs whose result A-REX has not taken."""

    def written_at(grid_id: str) -> float | None:
        files = control.find(grid_id, ("processing",))
        if files and read_state(files) in (b"INLRMS", b"CANCELING"):
            return os.lstat(files.path("lrms_done")).st_mtime
        return None

    answers = control.overlap.map(written_at, grid_ids)
    return {grid_id: at for grid_id, at in answers.items() if isinstance(at, float)}


def may_write(control: ControlDir) -> bool:
    """Whether this is the user that a scanner runs as, who also sees every job."""
    return os.geteuid() in (0, os.stat(control.path).st_uid)


def why_unwritable(control: ControlDir) -> str:
    room = os.statvfs(control.path)
    is_full = room.f_blocks and room.f_bfree * room.f_frsize < _LEAST_ROOM_BYTES
    if is_full or (room.f_files and not room.f_ffree):
        return os.strerror(errno.ENOSPC)
    if room.f_flag & os.ST_RDONLY:
        return os.strerror(errno.EROFS)
    return "" if os.access(control.path, os.W_OK) else os.strerror(errno.EACCES)


def obstacles_in(found: Survey) -> dict[str, Obstacle]:
    """For a command. A scanner that cannot write a result cannot note that in the ledger either."""
    dues = [due.job.grid_id for due in found.of_kind(Due)]
    reason = why_unwritable(found.control) if dues and may_write(found.control) else ""
    unnoted = Obstacle(Trouble.FAULT, reason, found.control.path)
    return {**dict.fromkeys(dues if reason else (), unnoted), **found.blocked()}


def blockages(found: Survey, obstacles: Mapping[str, Obstacle]) -> list[Blockage]:
    """The largest first."""
    alike: dict[Obstacle, list[str]] = defaultdict(list)
    for grid_id, obstacle in obstacles.items():
        place = _shared_place(obstacle.place, grid_id, found.control)
        alike[Obstacle(Trouble.FAULT, obstacle.reason, place)].append(grid_id)
    groups = [
        Blockage(shared.place, shared.reason, obstacles[min(grid_ids)].place, sorted(grid_ids))
        for shared, grid_ids in alike.items()
    ]
    return sorted(groups, key=lambda group: (-len(group.grid_ids), group))


def _shared_place(path: str, grid_id: str, control: ControlDir) -> str:
    if f"{path}/".startswith(f"{control.path}/"):
        return control.path
    above, is_named, _ = path.partition(grid_id)
    return os.path.dirname(above) if is_named else path
