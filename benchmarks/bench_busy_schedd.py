"""The resident scanner on a real schedd that first does not answer, and then removes every job."""

import re
import statistics
import time

from benchmarks.condor_pool import condor_pool, query_of
from benchmarks.measure import Row
from tests.live.processes import memory_mb
from tests.waiting import wait_for

TRACKED, REMOVED, EVENTS = 20_000, 100_000, 170
# With this an idle job's final ad is 5 kB, as that of a job that has run at a real site.
PADDING = f'+Padding = "{"x" * 3300}"'
DEFAULT_HISTORY = "MAX_HISTORY_LOG = 20971520\nMAX_HISTORY_ROTATIONS = 2"


def rows():
    with condor_pool("busy-bench", EVENTS, config=DEFAULT_HISTORY, more=PADDING) as pool:
        records = _withhold_records(pool)
        pool.track(TRACKED, 0)
        yield _events_during_a_pass(pool, records)
        pool.track(REMOVED, 0)
        yield _mass_removal(pool)


def _withhold_records(pool):
    """Takes the ended jobs' ads out of the history: a schedd that is frozen writes none."""
    ads = re.findall(r"(?s).*?\n\*\*\* [^\n]*\n", pool.jobs.history.read_text())
    pool.jobs.history.write_text("")
    by_cluster = {re.search(r"\nClusterId = (\d+)", ad)[1]: ad for ad in ads}
    return {job: by_cluster[job.cluster] for job in pool.ended}


def _events_during_a_pass(pool, records):
    with pool.scanning("--interval", "3") as scanner:
        with pool.lab.frozen():
            time.sleep(0.3)  # for a query that had its answer already
            query, written_at = wait_for(lambda: query_of(scanner), 30), {}
            started_at = time.monotonic()
            for number, (job, record) in enumerate(records.items()):
                time.sleep(max(started_at + number / 10 - time.monotonic(), 0))
                job.set_state("INLRMS")
                with open(pool.jobs.history, "a") as history:
                    history.write(record)
                written_at[job] = pool.jobs.history.stat().st_mtime
            assert query.is_running(), "the pass did not wait throughout"
            time.sleep(max(started_at + 20 - time.monotonic(), 0))
        wait_for(lambda: all(job.result for job in records), 90)
    # Renaming a file into place sets its ctime.
    delays = [job.path("lrms_done").stat().st_ctime - written_at[job] for job in records]
    for job in records:
        assert job.result.split()[0] == str(job.code), job.result
        job.status.unlink()
    median, p99 = statistics.median(delays), statistics.quantiles(delays, n=100)[-1]
    return Row(
        f"HTCondor, resident, {TRACKED:,} tracked: an event while a pass waits 20 s for the schedd",
        f"median {median:.3f} s, 99th percentile {p99:.3f} s",
        "",
        "99th percentile 1 s",
        p99 <= 1,
    )


def _mass_removal(pool):
    waiting, peak_mb = pool.queued[::-1], 0
    with pool.scanning("--interval", "20") as scanner:
        started_at = moved_at = time.monotonic()
        removal = pool.lab.popen("sh", "-c", "condor_rm -all -reason emptied >/dev/null")
        while waiting and time.monotonic() < moved_at + 180:
            peak_mb = max(peak_mb, memory_mb(scanner))
            while waiting and waiting[-1].result:
                waiting.pop()
                moved_at = time.monotonic()
            time.sleep(0.2)
        seconds = time.monotonic() - started_at
        removal.wait(60)
    # The user log gives the same line, so only the ad in the errors file shows a record.
    with_record = [job for job in pool.queued if job.result and PADDING[1:] in job.errors]
    assert all(job.result.startswith("-1 RemoveReason: emptied") for job in with_record)
    lost = len(pool.queued) - len(with_record)
    history = pool.jobs.history.read_bytes()
    ad_kb = len(history) / history.count(b"\n*** ") / 1000
    return Row(
        f"HTCondor, resident: `condor_rm` of {REMOVED:,}, default history, {ad_kb:.1f} kB ads",
        f"{lost:,} records lost, {peak_mb:.0f} MB at the peak, {seconds:.0f} s",
        "",
        "none lost, under 400 MB",
        not lost and peak_mb < 400,
    )
