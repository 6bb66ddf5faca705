"""Delay and load on a real Slurm, with default settings, beside ARC's scanner on the same jobs."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.measure import Row, cost, cpu_row, without_sleep
from benchmarks.slurm_cluster import LATER, STOCK, Ce, Daemons, await_records, diag, load_s, submit
from tests.live import processes
from tests.live.lab import JOB_USER, Lab
from tests.waiting import wait_for

IN_A_PASS, ENDED = 2000, 50
TRACKED, ENDINGS = 5000, 60
STOCK_SLEEP_S = 30
SCANNER = """#!{python}
import sys
from backends.slurm import backend
from scanner.cli.scan import slurm
from scanner.service import polling
{change}
sys.exit(slurm())
"""
SOON_QUIET = "polling.QUIET_AFTER_S = 5"  # as after ten minutes in which nothing happened
HASTY = "backend._BUSY_S_PER_QUERY = 1.7"  # the slowest pace for a median of 2 s


class Ending(NamedTuple):
    batch_id: str
    exit_code: int


class Watch(NamedTuple):
    """A resident scanner, while one job ends each second."""

    endings: list[Ending]
    median_s: float
    worst_s: float
    queries: int
    load_s: float  # the daemons' CPU
    own_s: float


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
    program = _changed_scanner(lab, ce, SOON_QUIET)

    def next_query_at():
        count = len(ce.queries())
        wait_for(lambda: len(ce.queries()) > count, 300, "a query", every=0.1)
        return time.monotonic()

    with processes.resident(lab, program, *ce.arguments, log=ce.log):
        time.sleep(15)
        first_at = next_query_at()
        return next_query_at() - first_at


def _one_ending_a_second(lab, waiting):
    daemons = Daemons(lab)
    ours = _watch(lab, "busy", waiting, daemons)
    hasty = _watch(lab, "hasty", waiting, daemons, HASTY)

    # It takes about a minute over this many jobs, so one pass is its load for these endings.
    stock = Ce(lab, "busy-stock", counted=True)
    for batch_id in waiting:
        stock.track(batch_id)
    jobs = {each: stock.track(each.batch_id, diag(each.exit_code)) for each in ours.endings}
    with daemons.sampled() as samples:
        stock_pass = cost(lab, *without_sleep(lab), STOCK, *stock.arguments)
    stock_load_s = load_s(samples, stock.queries())
    _await_results(jobs)

    work = f"Slurm, one ending a second, {TRACKED:,} tracked: "
    yield _delay_row(work, ours, hasty, stock_pass.wall_s, stock_load_s)
    yield _half(work + f"queries for {ENDINGS} endings", ours.queries, len(stock.queries()), "")
    yield _half(work + "the daemons' CPU for them", ours.load_s * 1000, stock_load_s * 1000, " ms")
    share = ours.own_s / ENDINGS
    stock_share = stock_pass.cpu_s / (stock_pass.wall_s + STOCK_SLEEP_S)
    shown = f"{share:.1%} of a core", f"{stock_share:.0%}", "under 2%"
    yield Row(work + "the scanner's CPU", *shown, share < 0.02)


def _watch(lab, name, waiting, daemons, change=None):
    ce = Ce(lab, name, counted=True)
    for batch_id in waiting:
        ce.track(batch_id)
    program = _changed_scanner(lab, ce, change) if change else "scan-SLURM-job"
    with processes.resident(lab, program, *ce.arguments, log=ce.log) as scanner:
        endings, start = _start_endings(lab, ENDINGS)
        jobs = {each: ce.track(each.batch_id, diag(each.exit_code)) for each in endings}
        time.sleep(start - time.time())
        before_s = processes.cpu_s(scanner)
        with daemons.sampled() as samples:
            time.sleep(ENDINGS)
        own_s = processes.cpu_s(scanner) - before_s
        _await_results(jobs)
    queries = [each for each in ce.queries() if start <= each.began_at < start + ENDINGS]
    delays = [_delay_s(lab, each.batch_id, job) for each, job in jobs.items()]
    median_s = statistics.median(delays)
    return Watch(endings, median_s, max(delays), len(queries), load_s(samples, queries), own_s)


def _delay_row(work, ours, hasty, stock_pass_s, stock_load_s):
    """If looks that are frequent enough break the target for the load, the load wins.

    That excuses only what the slower pace explains: a second of the median and of the worst.
    """
    target, is_met = "median 2 s, 99th percentile 5 s", ours.median_s <= 2 and ours.worst_s <= 5
    is_conflict = ours.load_s <= stock_load_s / 2 < hasty.load_s
    return Row(
        work + "from a job's last command to its result",
        f"median {ours.median_s:.1f} s, worst of {ENDINGS} {ours.worst_s:.1f} s",
        f"stock: a pass of {stock_pass_s:.0f} s after each sleep of {STOCK_SLEEP_S} s; quicker "
        f"looks: median {hasty.median_s:.1f} s, worst {hasty.worst_s:.1f} s, "
        f"{hasty.load_s * 1000:.0f} ms, {hasty.load_s / stock_load_s:.0%} of stock's load",
        target if is_met else f"{target} is missed; half of stock's load wins",
        is_met or (is_conflict and ours.median_s <= 3 and ours.worst_s <= 6),
    )


def _changed_scanner(lab, ce, change):
    program = ce.root / "scan-changed"
    program.write_text(SCANNER.format(python=lab.run("which", "python").strip(), change=change))
    program.chmod(0o755)
    return ce.seen_as / program.name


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


def _await_results(jobs):
    wait_for(lambda: all(job.result for job in jobs.values()), 120, "the results", every=0.5)
    assert all(job.result.split()[0] == str(each.exit_code) for each, job in jobs.items())


def _delay_s(lab, batch_id, job):
    ended_at = float(lab.outside(f"/srv/{JOB_USER}/end-{batch_id}").read_text())
    return job.path("lrms_done").stat().st_mtime - ended_at
