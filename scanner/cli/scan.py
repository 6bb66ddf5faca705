"""`scan-LRMS-job`, the command that A-REX starts."""

from __future__ import annotations

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from functools import partial

from backends.text import duration_argument, parse_duration
from scanner import __version__
from scanner.cli.common import add_file_arguments, exit_status
from scanner.log import Log
from scanner.site import Site


def scan(lrms: str | None, argv: Sequence[str] | None = None) -> int:
    """With no `lrms`, it scans for the batch system that the configuration names."""
    # A-REX starts us with nearly every signal blocked.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.umask(0o077)
    program = f"scan-{lrms}-job" if lrms else "arcscan scan"
    parser = argument_parser(program)
    args = parser.parse_intermixed_args(argv)
    if (args.daemon or args.pidfile) and (args.once or args.dry_run):
        parser.error("--daemon and --pidfile are for a resident scanner")
    if args.json and not args.dry_run:
        parser.error("--json goes with --dry-run")
    site = Site(
        args.config,
        args.settings,
        lrms,
        args.control_dirs,
        interval=args.interval,
        accounting_wait=args.accounting_wait,
    )
    return exit_status(program, lambda: _run(site, args), None if args.dry_run else Log(program))


condor = partial(scan, "condor")
fork = partial(scan, "fork")
oar = partial(scan, "oar")
pbs = partial(scan, "pbs")
pbspro = partial(scan, "pbspro")
sge = partial(scan, "sge")
slurm = partial(scan, "SLURM")


def argument_parser(program: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=program,
        description="Tell A-REX when and how each of its jobs has ended. Resident by default.",
        epilog="--once exits with 0, with 1 if the batch system gave no answer or a fault "
        "left a job unfinished, or with 2 for bad usage or configuration.",
    )
    add = parser.add_argument
    add("control_dirs", metavar="CONTROL_DIR", nargs="*", help="default: the configured one")
    add_file_arguments(parser)
    add("--once", action="store_true", help="make one pass and exit")
    add("--dry-run", action="store_true", help="print what one pass would write, and write nothing")
    add("--json", action="store_true", help="with --dry-run, print JSON")
    add(
        "--interval",
        metavar="TIME",
        type=duration_argument,
        help="between full passes (default: 60s)",
    )
    add(
        "--accounting-wait",
        metavar="TIME",
        type=partial(duration_argument, parse=parse_duration),
        help="how long a job that has gone waits for its record (default: 10m)",
    )
    add("--daemon", action="store_true", help="detach, and log to A-REX's helperlog")
    add("--pidfile", metavar="FILE", help="keep the process id in this file")
    add("--version", action="version", version=f"arcscan {__version__}")
    return parser


def _run(site: Site, args: argparse.Namespace) -> int:
    if args.dry_run:
        from scanner.cli.dry_run import dry_run
        from scanner.cli.render import show

        return show([dry_run(site)], "json" if args.json else "")
    if args.once:
        # A pass makes no garbage worth looking for, and looking costs a tenth of it.
        gc.disable()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
        from scanner.service.scanner import scan_once

        return 0 if scan_once(site) else 1
    from scanner.service.resident import serve

    return serve(site, args.daemon, args.pidfile)
