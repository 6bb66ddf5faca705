"""Delay and load on a real Slurm, with default settings, beside ARC's scanner on the same jobs."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.measure import Row, cost, cpu_row, without_sleep
from benchmarks.slurm_cluster import LATER, STOCK, Ce, Daemons, await_records, diag, submit
from tests.live import processes
from tests.live.lab import JOB_USER, Lab
from tests.waiting import wait_for

IN_A_PASS, ENDED = 2000, 50
TRACKED, ENDINGS = 5000, 60
STOCK_SLEEP_S = 30
# As after ten minutes in which nothing happened.
SOON_QUIET = """#!/usr/bin/env python
import sys
from scanner.cli.scan import slurm
from scanner.service import polling
polling.QUIET_AFTER_S = 5
sys.exit(slurm())
"""


class Ending(NamedTuple):
    batch_id: str
    exit_code: int


def rows():
    with Lab("slurm-bench", "slurm", "none") as lab, ThreadPoolExecutor() as pool:
        ours_s, stock_delay_s = _one_test_job(lab, pool)
        ended = submit(lab, ENDED)
        waiting = submit(lab, IN_A_PASS - ENDED, LATER)
        work = "Slurm: from the end of one job of ten seconds to its result"
        yield Row(work, f"{ours_s:.1f} s", f"{stock_delay_s.result():.0f} s", "3 s", ours_s <= 3)
        await_records(lab, ended)
        quiet_gap_s = pool.submit(_quiet_gap_s, lab, waiting)
        ours, stock = _passes(lab, ended, waiting)
        yield cpu_row(f"Slurm: a pass, {IN_A_PASS:,} tracked and {ENDED} ended", ours, stock, 100)
        waiting = waiting + submit(lab, TRACKED - len(waiting) - ENDINGS, LATER)
        # Up to 4,000 jobs, ARC's scanner makes one query in each pass that finds no ending.
        ours_s, stock_s = quiet_gap_s.result(), STOCK_SLEEP_S + stock.wall_s
        work = f"Slurm: queries when nothing has happened for ten minutes, {IN_A_PASS:,} tracked"
        yield Row(
            work, f"one in {ours_s:.0f} s", f"one in {stock_s:.0f} s", "no more", ours_s >= stock_s
        )
        yield from _one_ending_a_second(lab, waiting)


def _one_test_job(lab, pool):
    ours, stock = Ce(lab, "idle"), Ce(lab, "idle-stock")
    stock_pass = pool.submit(lab.run, STOCK, *stock.arguments)
    with processes.resident(lab, "scan-SLURM-job", *ours.arguments, log=ours.log):
        time.sleep(1)
        batch_id = _submit_timed(lab, "sleep 10", 0)
        our_job, stock_job = ours.track(batch_id, diag()), stock.track(batch_id, diag())
        assert wait_for(lambda: our_job.result, 120, "the result", every=0.2) == "0"

    def stock_delay_s():
        stock_pass.result()
        return _delay_s(lab, batch_id, stock_job)

    return _delay_s(lab, batch_id, our_job), pool.submit(stock_delay_s)


def _passes(lab, ended, waiting):
    ce = Ce(lab, "pass")
    live, over = [ce.track(batch_id) for batch_id in waiting], []

    def restore():
        over[:] = [ce.track(batch_id, diag()) for batch_id in ended]
        for job in over:
            job.path("lrms_done").unlink(missing_ok=True)

    def check():
        assert [job.result.strip() for job in over] == ["0"] * ENDED
        assert not any(job.result for job in live)

    ours = cost(lab, "scan-SLURM-job", "--once", *ce.arguments, runs=5, before=restore, after=check)
    return ours, cost(lab, *without_sleep(lab), STOCK, *ce.arguments, before=restore, after=check)


def _quiet_gap_s(lab, waiting):
    """From the first query after the looks have stopped to the next."""
    ce = Ce(lab, "quiet", counted=True)
    for batch_id in waiting:
        ce.track(batch_id)
    program = ce.root / "scan-quietly"
    program.write_text(
        SOON_QUIET.replace("/usr/bin/env python", lab.run("which", "python").strip())
    )
    program.chmod(0o755)

    def next_query_at():
        count = len(ce.queries())
        wait_for(lambda: len(ce.queries()) > count, 300, "a query", every=0.1)
        return time.monotonic()

    with processes.resident(lab, ce.seen_as / program.name, *ce.arguments, log=ce.log):
        time.sleep(15)
        first_at = next_query_at()
        return next_query_at() - first_at


def _one_ending_a_second(lab, waiting):
    daemons = Daemons(lab)
    ours, stock = Ce(lab, "busy", counted=True), Ce(lab, "busy-stock", counted=True)
    for batch_id in waiting:
        ours.track(batch_id), stock.track(batch_id)
    # What the endings themselves cost the daemons, with no scanner, is taken off.
    _, start = _start_endings(lab, ENDINGS)
    [unwatched_s] = _growth(start, ENDINGS, daemons.cpu_s)
    with processes.resident(lab, "scan-SLURM-job", *ours.arguments, log=ours.log) as scanner:
        endings, start = _start_endings(lab, ENDINGS)
        jobs = {each: ours.track(each.batch_id, diag(each.exit_code)) for each in endings}
        meters = daemons.cpu_s, lambda: len(ours.queries()), lambda: processes.cpu_s(scanner)
        load_s, queries, own_s = _growth(start, ENDINGS, *meters)
        _await_results(jobs)
    load_s -= unwatched_s
    delays = [_delay_s(lab, each.batch_id, job) for each, job in jobs.items()]

    # It takes about a minute over this many jobs, so one pass is its load for these endings.
    jobs = {each: stock.track(each.batch_id, diag(each.exit_code)) for each in endings}
    idle_share, before_s = daemons.idle_share(), daemons.cpu_s()
    stock_pass = cost(lab, *without_sleep(lab), STOCK, *stock.arguments)
    stock_load_s = daemons.cpu_s() - before_s - idle_share * stock_pass.wall_s
    _await_results(jobs)

    work = f"Slurm, one ending a second, {TRACKED:,} tracked: "
    median_s, worst_s = statistics.median(delays), max(delays)
    yield Row(
        work + "from a job's last command to its result",
        f"median {median_s:.1f} s, worst of {ENDINGS} {worst_s:.1f} s",
        f"a pass of {stock_pass.wall_s:.0f} s after each sleep of {STOCK_SLEEP_S} s",
        "median 2 s, 99th percentile 5 s",
        median_s <= 2 and worst_s <= 5,
    )
    yield _half(work + f"queries for {ENDINGS} endings", queries, len(stock.queries()), "")
    yield _half(work + "the daemons' CPU for them", load_s * 1000, stock_load_s * 1000, " ms")
    share, stock_share = own_s / ENDINGS, stock_pass.cpu_s / (stock_pass.wall_s + STOCK_SLEEP_S)
    shown = f"{share:.1%} of a core", f"{stock_share:.0%}", "under 2%"
    yield Row(work + "the scanner's CPU", *shown, share < 0.02)


def _half(work, ours, stock, unit):
    shown = f"{ours:.0f}{unit}, {ours / stock:.0%}"
    return Row(work, shown, f"{stock:.0f}{unit}", "at most half", ours <= stock / 2)


def _start_endings(lab, count):
    """Jobs that end one a second from the instant that is returned. Every fifth fails."""
    start = time.time() + 8 + count / 10
    codes = [3 * (n % 5 == 4) for n in range(count)]
    wait = "sleep $(date +%s.%N | awk '{{print {:.2f} - $1}}')"
    with ThreadPoolExecutor(4) as pool:
        waits = [wait.format(start + n + 0.2) for n in range(count)]
        batch_ids = list(pool.map(_submit_timed, [lab] * count, waits, codes))
    return list(map(Ending, batch_ids, codes)), start


def _submit_timed(lab, wait, exit_code):
    script = f"#!/bin/sh\n{wait}\ndate +%s.%N >end-$SLURM_JOB_ID\nexit {exit_code}\n"
    return lab.run("sbatch", "--parsable", "--no-requeue", user=JOB_USER, input=script).strip()


def _growth(start, seconds, *meters):
    time.sleep(start - time.time())
    before = [meter() for meter in meters]
    time.sleep(seconds)
    return [meter() - first for meter, first in zip(meters, before)]


def _await_results(jobs):
    wait_for(lambda: all(job.result for job in jobs.values()), 120, "the results", every=0.5)
    assert all(job.result.split()[0] == str(each.exit_code) for each, job in jobs.items())


def _delay_s(lab, batch_id, job):
    ended_at = float(lab.outside(f"/srv/{JOB_USER}/end-{batch_id}").read_text())
    return job.path("lrms_done").stat().st_mtime - ended_at
