"""`arcscan demo`: real processes as jobs, scanned by the real pass, in a temporary directory."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, cast

from backends.base import Ending, Job, NoRecord, Usage
from backends.commands import Command, Context, Report, Table
from backends.fork.backend import ForkBackend
from scanner.arc.times import format_time
from scanner.cli.context import SiteContext
from scanner.cli.main import find_command
from scanner.log import Log
from scanner.service.scanner import scan_once

# As ARC's does, it runs the payload and records what it saw. Told to stop, it has no exit code.
_WRAPPER = """
diag=$PWD.diag start=$(date +%s)
measure() { echo "WallTime=$(($(date +%s) - start))s" >>"$diag"; }
trap 'measure; exit' TERM
sh -c "$1" & wait $!
code=$?; measure; echo "exitcode=$code" >>"$diag"
"""
_WALL_LIMIT_S = 2


class _DemoJob(NamedTuple):
    grid_id: str
    what_happens: str
    payload: str
    wall_limit_s: int = 3600
    ended_by: signal.Signals | None = None
    ends: bool = True
    host: str = "node1"  # all really run here


_JOBS = [
    _DemoJob("succeeds", "exits with 0", "sleep 1"),
    _DemoJob("fails", "exits with 3", "exit 3"),
    _DemoJob("overruns", "killed at its limit", "sleep 60", _WALL_LIMIT_S, signal.SIGTERM),
    _DemoJob("crashes", "killed by SIGKILL", "sleep 60", ended_by=signal.SIGKILL),
    _DemoJob("runs", "still running", "sleep 60", ends=False),
]
# So that `results` and `nodes` have something to say.
_MORE_JOBS = [
    *(_DemoJob(f"fine{number}", "", "sleep 1") for number in range(25)),
    *(_DemoJob(f"eaten{number}", "", "exit 127", host="node2") for number in range(25)),
]
_QUESTIONS = [["results", "--by", "cause", "host"], ["nodes"]]


class _TwoHosts(ForkBackend):
    def accounting(self, jobs: Sequence[Job]) -> Mapping[str, Ending | NoRecord]:
        hosts = {job.grid_id: job.host for job in _JOBS + _MORE_JOBS}
        return {
            grid_id: cast(Ending, ending)._replace(usage=Usage(hosts=(hosts[grid_id],)))
            for grid_id, ending in super().accounting(jobs).items()
        }


class _Silence(Log):
    def say(self, message: str) -> None:
        """The table says it all, and there is no A-REX to kick."""


def _demo(_args: Namespace, _context: Context) -> Iterator[Report]:
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="arcscan-demo-")))
        (root / "control/processing").mkdir(parents=True)
        (root / "arc.conf").write_text(
            f"[lrms]\nlrms = fork\n[arex]\ncontroldir = {root}/control\n"
        )
        (root / "arcscan.conf").write_text(f"state_dir = {root}/state\n")
        jobs = _JOBS + _MORE_JOBS
        processes = [_submit(root, job, stack) for job in jobs]
        time.sleep(_WALL_LIMIT_S + 0.2)
        for job, process in zip(jobs, processes):
            if job.ended_by:
                os.killpg(process.pid, job.ended_by)
            if job.ends:
                process.wait()
        site = SiteContext(str(root / "arc.conf"), str(root / "arcscan.conf"))
        site.backend = _TwoHosts({})
        scan_once(site, _Silence("demo"))
        answers = [part for words in _QUESTIONS for part in _answer(site, words)]
        results = {job.grid_id: _result(root, job) for job in _JOBS}
        diag = (root / "session/overruns.diag").read_text()
    rows = [(job.grid_id, job.what_happens, results[job.grid_id] or "(none yet)") for job in _JOBS]
    table = Table(["Job", "What happened", "lrms_done"], rows, "Five local jobs, after one pass:")
    yield Report(
        {"results": results, "diag": diag.splitlines()},
        [
            table,
            f"The diag of `overruns`, from which A-REX takes the accounting:\n{diag}",
            f"With {len(_MORE_JOBS)} more jobs, which pretend to run on two hosts:",
            *answers,
        ],
    )


def _submit(root: Path, job: _DemoJob, stack: ExitStack) -> subprocess.Popen[bytes]:
    """What A-REX and submit-fork-job do."""
    session = root / "session" / job.grid_id
    session.mkdir(parents=True)
    accepted = format_time(time.time())
    with open(f"{session}.comment", "wb") as comment:
        process = subprocess.Popen(
            ["sh", "-c", _WRAPPER, "wrapper", job.payload],
            cwd=session,
            stdin=subprocess.DEVNULL,
            stdout=comment,
            stderr=comment,
            start_new_session=True,
        )
    stack.callback(_stop, process)
    files = {
        "job.{}.local": f"lrms=fork\nlocalid={process.pid}\nstarttime={accepted}\n"
        f"sessiondir={session}\n",
        "job.{}.grami": f"joboption_count=1\njoboption_walltime={job.wall_limit_s}\n",
        "processing/job.{}.status": "INLRMS",
    }
    for name, content in files.items():
        (root / "control" / name.format(job.grid_id)).write_text(content)
    return process


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answer(site: SiteContext, words: list[str]) -> Iterator[Table | str]:
    found = find_command(words)
    yield f"$ arcscan {' '.join(words)}"
    for report in found.command.run(found.parse(), site):
        yield from report.shown if isinstance(report, Report) else ()


def _result(root: Path, job: _DemoJob) -> str | None:
    path = root / f"control/job.{job.grid_id}.lrms_done"
    return path.read_text().strip() if path.exists() else None


COMMAND = Command(
    "Scan a few local processes, to show what the scanner does.", lambda _: None, _demo
)
