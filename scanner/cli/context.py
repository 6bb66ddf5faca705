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
        grid_id = job_id.rstrip("/").rpartition("/")[2]
        for control in self.controls:
            files = control.find(grid_id)
            job = files and control.read_local(files)
            if files and job:
                path = read_grami(files).get(grami_key)
                if not path or path == "/dev/null":
                    raise ConfigError(f"job {grid_id} keeps no {grami_key.rpartition('_')[2]}")
                return session.stream(job, path)
        raise ConfigError(f"no submitted job {grid_id} in {self.arc.control_dir}")
