"""`arcscan condor NAME`."""

from backends.condor.pool import queue, stats

COMMANDS = {"queue": queue.COMMAND, "stats": stats.COMMAND}
