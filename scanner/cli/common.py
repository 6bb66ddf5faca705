"""What the scanners' command lines and arcscan's share."""

from __future__ import annotations

import os
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Callable

from backends.base import BackendUnavailable, ConfigError
from backends.text import one_line
from scanner.log import Log


def add_file_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="arc.conf or A-REX's runtime copy (default: $ARC_CONFIG, then /etc/arc.conf)",
    )
    parser.add_argument(
        "--settings",
        metavar="FILE",
        help="arcscan's own settings (default: $ARCSCAN_CONFIG, then /etc/arcscan.conf)",
    )


def exit_status(program: str, work: Callable[[], int], log: Log | None = None) -> int:
    """Do the work, and turn a foreseen failure into a status and one line, in the log if any."""
    try:
        status = work()
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (ConfigError, BackendUnavailable, OSError) as error:
        if log:
            log.say(str(error))
        else:
            print(f"{program}: {one_line(str(error), 1000)}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
