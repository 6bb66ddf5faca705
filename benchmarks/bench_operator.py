"""`arcscan status` and `explain` beside one pass, on a real schedd and with a day of results."""

import json
import sqlite3
import statistics
from contextlib import closing

from benchmarks.condor_pool import condor_pool
from benchmarks.measure import Row, cost

TRACKED, ENDED = 20_000, 100
STORED = 50_000
ROUNDS = 9


def rows():
    with condor_pool("operator-bench", ENDED) as pool:
        pool.track(TRACKED, ENDED)
        yield from measure(pool)


def measure(pool):
    lab, config = pool.lab, pool.jobs.scanner[1:]
    queued, ended = pool.queued[-1], pool.ended[0]
    pool.jobs.scan()
    _fill_store(lab.outside("/srv/state/history.sqlite"))
    pool.restore()
    commands = {
        "`status`": ["status"],
        "`explain` of a queued job's batch id": ["explain", queued.cluster],
        "`explain` of an ended job's batch id": ["explain", ended.cluster],
    }
    status, of_queued, of_ended = (
        json.loads(lab.run("arcscan", *words, *config, "--json")) for words in commands.values()
    )
    assert (status["jobs"]["waiting"], status["jobs"]["ended"]) == (TRACKED - ENDED, ENDED)
    assert (of_queued["grid_id"], of_queued["batch_state"]) == (queued.id, "waiting")
    assert (of_ended["grid_id"], of_ended["result"]["code"]) == (ended.id, ended.code)

    # In turns, so that a change in the machine's speed falls on all alike.
    passes, costs = [], {work: [] for work in commands}
    for _ in range(ROUNDS):
        for work, words in commands.items():
            costs[work].append(cost(lab, "arcscan", *words, *config).cpu_s)
        passes.append(cost(lab, *pool.jobs.scanner, "--once", after=pool.check).cpu_s)
        pool.restore()
    pass_s = statistics.median(passes)
    for work, cpu_s in zip(costs, map(statistics.median, costs.values())):
        yield Row(
            f"{work}, {TRACKED:,} tracked and {ENDED} ended",
            f"{cpu_s:.2f} s of CPU",
            f"{pass_s:.2f} s for a pass",
            "no more than a pass",
            cpu_s <= pass_s,
        )


def _fill_store(path):
    """With copies of its real results, under ids that no job has."""
    with closing(sqlite3.connect(path)) as store, store:
        while missing := STORED - store.execute("SELECT count(*) FROM results").fetchone()[0]:
            store.execute("INSERT INTO results SELECT * FROM results LIMIT ?", [missing])
        store.execute("UPDATE results SET grid_id = printf('%054d', rowid), batch_id = rowid || ''")
