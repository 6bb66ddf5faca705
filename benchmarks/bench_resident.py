"""The resident scanner on a real schedd: its delay and its CPU, then a queue of 100,000."""

import statistics
import time

from benchmarks.condor_pool import condor_pool, query_of
from benchmarks.measure import Row, cost
from tests.live.processes import cpu_s, memory_mb
from tests.waiting import wait_for

ENDINGS = 300


def rows():
    with condor_pool("resident-bench", 100) as pool:
        small = _pass_over(pool, 10_000)
        pool.track(20_000, 0)
        yield from _one_ending_a_second(pool)
        large = _pass_over(pool, 100_000)
        yield Row(
            "HTCondor: a pass, 100,000 tracked and 100 ended; ours at 10,000",
            f"{large.cpu_s:.2f} s of CPU, {large.wall_s:.2f} s in all",
            f"{small.cpu_s:.2f} s, {small.wall_s:.2f} s",
            "at most 10x",
            large.cpu_s <= 10 * small.cpu_s and large.wall_s <= 10 * small.wall_s,
        )
        yield _memory(pool)


def _pass_over(pool, tracked):
    pool.track(tracked, 100)
    command = *pool.jobs.scanner, "--once"
    return cost(pool.lab, *command, runs=5, before=pool.restore, after=pool.check)


def _one_ending_a_second(pool):
    with pool.scanning() as scanner:
        started_at, cpu_before_s, queries_before = time.time(), cpu_s(scanner), pool.queries()
        delays = []
        for number in range(ENDINGS):
            delays.append(_delay_s(pool, pool.take_queued()))
            time.sleep(max(started_at + number + 1 - time.time(), 0))
        seconds = time.time() - started_at
        share = (cpu_s(scanner) - cpu_before_s) / seconds
        queries = pool.queries() - queries_before
    median, p99 = statistics.median(delays), statistics.quantiles(delays, n=100)[-1]
    work = "HTCondor, resident, 20,000 tracked, an ending a second"
    yield Row(
        f"{work}: from the record to the result",
        f"median {median:.3f} s, 99th percentile {p99:.3f} s",
        "",
        "0.25 s, 1 s",
        median <= 0.25 and p99 <= 1,
    )
    yield Row(
        f"{work}: load",
        f"{share:.2%} of a core, {queries} queries in {seconds:.0f} s",
        "",
        "under 1%, one a minute",
        share < 0.01 and 0 < queries <= round(seconds / 60),
    )


def _delay_s(pool, job):
    """By the files' own times. Renaming a file into place sets its ctime."""
    pool.lab.run("condor_rm", job.cluster)
    assert wait_for(lambda: job.result, 90).startswith("-1 RemoveReason: via condor_rm")
    delay_s = job.path("lrms_done").stat().st_ctime - pool.jobs.history.stat().st_mtime
    job.status.unlink()
    return delay_s


def _memory(pool):
    with pool.scanning("--interval", "10") as scanner:
        idle_mb, asking_mb, stop_at = [], [], time.monotonic() + 35
        while time.monotonic() < stop_at:
            (asking_mb if query_of(scanner) else idle_mb).append(memory_mb(scanner))
    assert asking_mb, "no query was seen"
    between, peak = statistics.median(idle_mb), max(idle_mb + asking_mb)
    return Row(
        "HTCondor, resident, 100,000 tracked: memory of all our processes",
        f"{between:.0f} MB between passes, {peak:.0f} MB at the peak",
        "",
        "100 MB, 200 MB",
        between <= 100 and peak <= 200,
    )
