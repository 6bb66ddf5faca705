"""One try at a job's files, and which troubles it still waits out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from scanner.arc import activity, session
from scanner.passes.ledger import Obstacle, Trouble
from scanner.passes.standings import Due
from scanner.site import Site

# How long a job that is known to be over waits for records or a session root that are away.
OUTAGE_WAIT_S = 86400.0
DIAG_WAIT_S = 30.0


class Blocked(Exception):
    def __init__(self, obstacle: Obstacle) -> None:
        super().__init__(obstacle)
        self.obstacle = obstacle


class Attempt(NamedTuple):
    control_path: str
    due: Due
    groups: list[int] | None = None  # the owner's
    check_root: bool = False  # first, since something in it has hung
    avoid: tuple[str, ...] = ()  # paths that have hung for too long
    stranded: int = 0  # children of earlier tries that hang on a mount which has been replaced


def wait_left_s(site: Site, due: Due, trouble: Trouble) -> float:
    """Until the job is finished in spite of the trouble."""
    longest_s, earlier = site.settings.accounting_wait, due.obstacle and due.obstacle.trouble
    if trouble is Trouble.LATE_RECORD:
        return longest_s - due.waited_s
    if trouble is Trouble.LATE_DIAG:
        return min(longest_s, DIAG_WAIT_S) - due.waited_s
    # This bounds all faults together, which could otherwise take turns for ever.
    left_in_all_s = max(OUTAGE_WAIT_S, longest_s) - due.waited_s
    if trouble is Trouble.SESSION_ROOT_AWAY:
        return left_in_all_s
    return min(longest_s - (due.blocked_s if trouble is earlier else 0), left_in_all_s)


def obstacle_of(error: Exception) -> Obstacle:
    if isinstance(error, Blocked):
        return error.obstacle
    if not isinstance(error, OSError):
        return Obstacle(Trouble.FAULT, repr(error))
    trouble = Trouble.SESSION_ROOT_AWAY if isinstance(error, session.RootAway) else Trouble.FAULT
    place = str(error.filename or activity.last_touched())
    return Obstacle(trouble, error.strerror or str(error), place)


class Waits:
    """Raises Blocked while a trouble may still pass. After that it notes what is missing."""

    def __init__(self, site: Site, due: Due) -> None:
        self.notes: list[str] = []
        self._site, self._due = site, due

    def wait_for(self, obstacle: Obstacle, note: str) -> None:
        # A job that is finished early must lack nothing.
        if self._due.only_if or wait_left_s(self._site, self._due, obstacle.trouble) > 0:
            raise Blocked(obstacle)
        self.notes.append(note)

    @contextmanager
    def needing(self, what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            obstacle = obstacle_of(error)
            if f"{obstacle.place}/".startswith(f"{self._due.job.session_root}/"):
                try:
                    session.check_root(self._due.job)
                except session.RootAway as away:
                    obstacle = obstacle_of(away)
            self.wait_for(obstacle, f"{what} is missing from this result ({obstacle}).")
