"""Which Grid Engine cell is meant, and how its programs are run."""

from __future__ import annotations

import os
from collections.abc import Mapping

from backends import process
from backends.base import ConfigError
from backends.text import whole_number

# What A-REX fills in where arc.conf says nothing.
_ARC_DEFAULTS = {"sge_root": "/gridware/sge", "sge_cell": "default"}


class Cell:
    """As in ARC's own scripts, an option comes before the variable of the same name."""

    def __init__(self, options: Mapping[str, str]) -> None:
        def chosen(key: str) -> str:
            return options.get(key) or os.environ.get(key.upper()) or _ARC_DEFAULTS.get(key, "")

        self.root, self.name = chosen("sge_root"), chosen("sge_cell")
        self.common = os.path.join(self.root, self.name, "common")
        self._bin_path = chosen("sge_bin_path")
        self._env = {"SGE_ROOT": self.root, "SGE_CELL": self.name}
        for key in "sge_qmaster_port", "sge_execd_port":
            if port := chosen(key):
                if not 0 < (whole_number(port) or 0) < 65536:
                    raise ConfigError(f"{key}: {port[:60]!r} is not a port number")
                self._env[key.upper()] = port

    def run(self, program: str, *arguments: str) -> process.Output:
        return process.run([os.path.join(self._bin_path, program), *arguments], self._env)

    def has(self, program: str) -> bool:
        from shutil import which

        return bool(which(os.path.join(self._bin_path, program), os.F_OK))

    def has_qstat_defaults(self) -> bool:
        """Whether a file adds options to qstat. They can hide jobs, and not all can be undone."""
        import pwd

        def any_exists() -> bool:
            homes = os.path.expanduser("~"), pwd.getpwuid(os.getuid()).pw_dir
            paths = f"{self.common}/sge_qstat", *(f"{home}/.sge_qstat" for home in homes)
            return any(map(os.path.exists, paths))

        return process.call(self.common, any_exists)
