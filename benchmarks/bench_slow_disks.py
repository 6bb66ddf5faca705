"""A mass ending of fork jobs on network filesystems, beside ARC's scanner and the floor."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import Row
from tests.live.namespace import Namespace
from tests.live.troubled_site import INSTALLED, TroubledSite, assert_whole
from tests.waiting import wait_for

LATENCY_S, SYNC_IN_LATENCIES = 0.005, 4
STOCK_JOBS = 100  # it takes them one by one, so this need only outweigh its start-up
LATENCIES_S = 0, 0.001, 0.002, 0.005, 0.01
# Where the cores are the limit and not the filesystem, two runs differ by this much.
NOISE = 0.1


def rows():
    sessions, both = ["session"], ["session", "control"]
    for what, slow, jobs, owner_counts, target in (
        ("a slow session root", sessions, 2000, [200, 1], 10),
        ("a slow control directory too", both, 500, [200], 4),
    ):
        stock, floor = _rate(_stock, slow, STOCK_JOBS), _rate(_floor, slow, jobs)
        beside = f"{stock:.1f} a second; the floor is {floor / stock:.1f}x"
        for owners in owner_counts:
            ours = _rate(_ours, slow, jobs, owners)
            work = f"{jobs:,} endings, {what}, {owners} {'owners' if owners > 1 else 'owner'}"
            shown = f"{ours:.0f} a second, {ours / stock:.1f}x"
            yield Row(work, shown, beside, f"{target}x", ours >= target * stock)
    rates = [_rate(_ours, sessions, 1000, latency_s=each) for each in LATENCIES_S]
    yield Row(
        f"1,000 endings at {', '.join(f'{each * 1000:g}' for each in LATENCIES_S)} ms",
        f"{', '.join(f'{rate:.0f}' for rate in rates)} a second",
        "",
        f"the faster is never slower, within {NOISE:.0%}",
        all(rate >= (1 - NOISE) * max(rates[place:]) for place, rate in enumerate(rates)),
    )


def _ours(site):
    site.start(program=INSTALLED)


def _stock(site):
    argv = "/usr/share/arc/scan-fork-job", "--config", site.config, site.control
    site.namespace.popen(*argv, stderr=subprocess.DEVNULL)


def _floor(site):
    program = Path(__file__).with_name("synced_writes.py")
    site.namespace.popen(sys.executable, program, site.control, site.sessions)


def _rate(start, slow, count, owners=200, latency_s=LATENCY_S):
    """Results a second, with start-up."""
    with tempfile.TemporaryDirectory() as root, Namespace() as namespace:
        os.chmod(root, 0o755)
        site = TroubledSite(root, namespace)
        jobs, taken = site.ended(count, owners=range(20000, 20000 + owners)), {}
        for name in slow:
            site.slow(site.root / name, latency_s=latency_s, sync_s=SYNC_IN_LATENCIES * latency_s)
        by_name = {job.path("lrms_done").name: job for job in jobs}

        def take_results():
            """As A-REX does."""
            for name in (by_name.keys() - taken.keys()).intersection(os.listdir(site.control)):
                if result := by_name[name].result:
                    taken[name] = result.strip()
                    by_name[name].status.unlink()
            return len(taken) == count

        started_at = time.monotonic()
        start(site)
        wait_for(take_results, 120, "the results", every=0.1)
        took_s = time.monotonic() - started_at
        if start is _ours:
            assert_whole(jobs)
        assert set(taken.values()) == {"0"}, set(taken.values())
        return count / took_s
