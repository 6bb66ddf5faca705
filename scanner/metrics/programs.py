"""Monitoring runs as programs of its own, since a scanner's threads make forking it unsafe."""

from __future__ import annotations

import sys


def command_line(module: str) -> list[str]:
    """Runs the module's main(), found where our own code is and never in the current directory."""
    path = [entry for entry in sys.path if entry.startswith("/")]
    code = f"import sys; sys.path[:] = {path!a}; from {module} import main; sys.exit(main())"
    return [sys.executable, "-I", "-c", code]
