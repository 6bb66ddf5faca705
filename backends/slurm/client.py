"""Runs Slurm's programs as arc.conf says."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from backends import process
from backends.base import BackendUnavailable, ConfigError
from backends.slurm import fields

T = TypeVar("T")

IDS_PER_COMMAND = 500
RETRY_PAUSE_S = 2
# They would hide jobs, change the output, or ask a cluster that A-REX does not submit to.
_UNWANTED_VARIABLES = ("SQUEUE_", "SACCT_", "SCANCEL_", "SINFO_", "SCONTROL_", "SLURM_CLUSTERS")
# Other errors prove nothing: a client prints one for each outdated line of slurm.conf.
_FAILED_QUERY = ("slurm_load_jobs error", "DBD_GET_JOBS_COND failure")


class NoAccounting(BackendUnavailable):
    """slurm.conf names no accounting storage."""


class UnknownJob(BackendUnavailable):
    """squeue was asked about a lone id that the controller has forgotten."""


class Client:
    def __init__(self, options: Mapping[str, str]) -> None:
        self._directory = options.get("slurm_bin_path") or "/usr/bin"
        if not os.path.isdir(self._directory):
            raise ConfigError(f"slurm_bin_path: {self._directory!r} is not a directory")
        text = options.get("slurm_query_retries") or "1"
        retries = fields.number(text)
        if retries is None:
            raise ConfigError(f"slurm_query_retries: {text!r} is not a whole number from 0 up")
        self._retries = retries

    def ask(self, argv: Sequence[str], parse: Callable[[str], T]) -> T:
        """The parsed answer to a question, which is put again after a failure."""
        for _ in range(self._retries):
            try:
                return parse(self.run(argv))
            except (NoAccounting, UnknownJob):
                raise
            except BackendUnavailable:
                time.sleep(RETRY_PAUSE_S)
        return parse(self.run(argv))

    def run(self, argv: Sequence[str]) -> str:
        unwanted = dict.fromkeys(
            name for name in os.environ if name.startswith(_UNWANTED_VARIABLES)
        )
        # Without TZ, the C library looks at /etc/localtime again for every time that is printed.
        env = {**unwanted, "SLURM_TIME_FORMAT": "%s", "TZ": "UTC0"}
        output = process.run([os.path.join(self._directory, argv[0]), *argv[1:]], env)
        if output.status and "accounting storage is disabled" in output.stderr:
            raise NoAccounting("Slurm's accounting storage is disabled")
        if output.status and "Invalid job id specified" in output.stderr and argv[0] == "squeue":
            raise UnknownJob("squeue does not know the job")
        if any(words in output.stderr for words in _FAILED_QUERY):
            output = output._replace(status=output.status or 1)
        return output.checked()
