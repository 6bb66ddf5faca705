"""What a resident scanner knows of its own health, beyond what a pass finds."""

from __future__ import annotations

import time
from collections.abc import Iterable

from backends.base import BackendUnavailable, ConfigError
from scanner.passes.finisher import Setback
from scanner.passes.ledger import Obstacle
from scanner.passes.observer import PassSummary
from scanner.passes.standings import Due
from scanner.reports.daemons import why_records_are_away
from scanner.site import Site

_PASSES_FOR_A_CHECK = 5


class Health:
    def __init__(self, site: Site) -> None:
        self.config_problem = ""
        self._site = site
        self._obstacles: dict[str, Obstacle] = {}
        self._records_outage = self._unseen_outage = ""
        self._check_at = 0.0

    def note_setbacks(self, setbacks: Iterable[Setback]) -> None:
        self._obstacles.update({each.due.job.grid_id: each.obstacle for each in setbacks})

    def complete(self, summary: PassSummary, interval_s: float) -> PassSummary:
        self._obstacles = {
            grid_id: obstacle
            for grid_id, obstacle in self._obstacles.items()
            for found in summary.surveys
            if obstacle.is_fault
            and (grid_id in found.queued or isinstance(found.over.get(grid_id), Due))
        }
        has_jobs = any(summary.jobs.values())
        if has_jobs or summary.outage:
            self._unseen_outage = ""
        if summary.records_outage:
            self._records_outage = summary.records_outage
        elif not summary.outage and self._is_time_to_check():
            self._check_at = time.monotonic() + _PASSES_FOR_A_CHECK * interval_s
            self._unseen_outage = "" if has_jobs else self._why_no_answer()
            self._records_outage = "" if self._unseen_outage else why_records_are_away(self._site)
        outage = summary.outage or self._unseen_outage
        return summary._replace(
            outage=outage,
            records_outage="" if outage else self._records_outage,
            interval_s=interval_s,
            config_problem=self.config_problem,
            obstacles=self._obstacles.copy(),
        )

    def _is_time_to_check(self) -> bool:
        """Most passes need no record, so they show neither an outage nor its end."""
        settings = self._site.settings
        is_monitored = settings.metrics_listen or settings.metrics_file
        is_down = self._records_outage or self._unseen_outage
        return bool(is_down or (is_monitored and time.monotonic() >= self._check_at))

    def _why_no_answer(self) -> str:
        """About no jobs, a backend that has had an answer need not ask again. A new one asks."""
        try:
            type(self._site.backend)(self._site.options).queue([])
        except (BackendUnavailable, ConfigError) as error:
            return str(error)
        return ""
