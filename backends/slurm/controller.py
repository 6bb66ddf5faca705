"""Asks slurmctld, at a cost that follows our own jobs and not the whole cluster's."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Mapping, Sequence

from backends.base import Job
from backends.slurm import records
from backends.slurm.client import Client, UnknownJob
from backends.slurm.records import Row

# One more query costs about as much as this many more rows.
_ROWS_PER_QUERY = 400
# Other users' jobs, until a listing of the whole cluster has counted them.
_ASSUMED_OTHERS = 4000
_FIRST_COUNT_AFTER_S, _COUNT_EVERY_S = 300, 7200
_KEEP_CONFIG_S = 3600


class Controller:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.last_queries = 1  # for a listing
        self._others = _ASSUMED_OTHERS
        self._count_at = time.monotonic() + _FIRST_COUNT_AFTER_S
        self._config: Mapping[str, str] = {}
        self._config_until = 0.0

    def rows(self, jobs: Sequence[Job]) -> dict[str, Row]:
        """By batch id, those of the jobs that it lists."""
        wanted = {job.batch_id for job in jobs}
        uids = {job.uid for job in jobs} or {os.geteuid()}
        by_account = len(uids) == 1 or self._has_many_others(len(uids))
        self.last_queries = len(uids) if by_account else 1
        if not by_account:
            return self._rows_of_everybody(wanted)
        rows: dict[str, Row] = {}
        # The controller picks out one user's jobs. Given several users or ids, it sends them all.
        for uid in sorted(uids):
            found = self.rows_of_account(uid, wanted)
            # The uid may be one that squeue cannot look up, or the site may submit under another.
            if jobs and not found:
                return self._rows_of_everybody(wanted)
            rows.update(found)
        return rows

    def rows_of_account(self, uid: int, wanted: Collection[str]) -> dict[str, Row]:
        return self._listing(wanted, f"--user={uid}").rows

    def every_row(self) -> dict[str, Row]:
        return self._listing(None).rows

    def row(self, batch_id: str) -> Row | None:
        try:
            return self._listing({batch_id}, records.with_ids([batch_id])).rows.get(batch_id)
        except UnknownJob:
            return None

    def config(self) -> Mapping[str, str]:
        """slurm.conf, as the controller has it."""
        if time.monotonic() >= self._config_until:
            text = self._client.run(["scontrol", "show", "config"])
            self._config = dict(re.findall(r"^(\w+) *= (\S+)", text, re.MULTILINE))
            self._config_until = time.monotonic() + _KEEP_CONFIG_S
        return self._config

    def may_hide_jobs(self) -> bool:
        uid = os.geteuid()
        if uid == 0:
            return False
        # Not from memory: on an outdated answer, jobs that have just been hidden would be lost.
        self._config_until = 0
        config = self.config()
        is_slurm_user = config.get("SlurmUser", "").endswith(f"({uid})")
        return "jobs" in config.get("PrivateData", "jobs").lower() and not is_slurm_user

    def requeues_by_exit_code(self) -> bool:
        config = self.config()
        return any(config.get(key) != "(null)" for key in ("RequeueExit", "RequeueExitHold"))

    def _has_many_others(self, accounts: int) -> bool:
        """Whether a query for each account is known to be cheaper than one for the cluster."""
        is_known = time.monotonic() < self._count_at
        return is_known and (accounts - 1) * _ROWS_PER_QUERY <= self._others

    def _rows_of_everybody(self, wanted: Collection[str]) -> dict[str, Row]:
        listing = self._listing(wanted)
        self._others, self._count_at = listing.others, time.monotonic() + _COUNT_EVERY_S
        return listing.rows

    def _listing(self, wanted: Collection[str] | None, *selection: str) -> records.Listing:
        argv = [*records.SQUEUE, *selection]
        return self._client.ask(argv, lambda text: records.parse_queue(text, wanted))
