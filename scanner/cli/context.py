"""What a command is told about the Compute Element."""

from __future__ import annotations

from collections.abc import Iterator

from backends.base import ConfigError
from scanner.arc import session
from scanner.arc.grami import read_grami
from scanner.site import Site


class SiteContext(Site):
    """A backends.commands.Context. The scanner's own commands use the whole Site."""

    def job_file(self, job_id: str, grami_key: str) -> Iterator[bytes]:
        control = self.controls[0]
        files = control.find(job_id.rstrip("/").rpartition("/")[2])
        if files is None:
            from scanner.history.store import Store
            from scanner.reports.job_names import find_grid_id

            files = control.find(find_grid_id(self, Store(self), job_id))
        job = files and control.read_local(files)
        if not files or not job:
            raise ConfigError(f"no submitted job {job_id[:120]} in {control.path}")
        path = read_grami(files).get(grami_key)
        if not path or path == "/dev/null":
            raise ConfigError(f"job {job.grid_id} keeps no {grami_key.rpartition('_')[2]}")
        return session.stream(job, path)
