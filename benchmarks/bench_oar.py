"""A pass and a plan on a real OAR 2 whose database is filled with made-up jobs."""

import json
import time

from benchmarks.measure import Row, cost
from tests.live.lab import JOB_UID, JOB_USER, Lab
from tests.live.oar import SOURCES, settings_file, sql
from tests.site import Site

HOSTS, CORES, JOBS, ENDED = 1000, 8, 5000, 100
DIAG = "nodename=node1\nWallTime=1.0s\nKernelTime=0.0s\nUserTime=0.0s\nexitcode=0\n"
# Each job has half a host. The first on each half runs, and the others are planned behind it.
ROWS = f"""
INSERT INTO resources (network_address, state)
    SELECT 'node' || n / {CORES}, 'Alive' FROM generate_series(0, {HOSTS * CORES - 1}) n;
CREATE TEMP TABLE made AS SELECT n, n + 1000 AS moldable, n % {2 * HOSTS} * {CORES // 2} AS base,
    extract(epoch FROM now())::int + n / {2 * HOSTS} * 7300 - n % 100 AS start,
    CASE WHEN n < {2 * HOSTS} THEN 'Running' ELSE 'Waiting' END AS state
    FROM generate_series(1, {JOBS}) n;
INSERT INTO jobs (job_id, array_id, state, job_user, command, queue_name, launching_directory,
        submission_time, start_time, assigned_moldable_job, checkpoint_signal, properties,
        stdout_file, stderr_file, message)
    SELECT n, n, state, '{JOB_USER}', 'job.sh', 'default', '/srv', extract(epoch FROM now()),
        start * (state = 'Running')::int, moldable * (state = 'Running')::int, 12, '',
        'out', 'err', 'R=4,W=2:0:0,J=B' FROM made;
INSERT INTO moldable_job_descriptions SELECT moldable, n, 7200 FROM made;
INSERT INTO job_resource_groups SELECT n, moldable, 'type = ''default''' FROM made;
INSERT INTO job_resource_descriptions SELECT n, 'resource_id', {CORES // 2} FROM made;
INSERT INTO gantt_jobs_predictions_visu SELECT moldable, start FROM made;
INSERT INTO gantt_jobs_resources_visu
    SELECT moldable, base + core FROM made, generate_series(1, {CORES // 2}) core;
INSERT INTO assigned_resources SELECT g.* FROM gantt_jobs_resources_visu g
    JOIN made ON moldable = moldable_job_id WHERE state = 'Running';
ANALYZE"""
END_SOME = f"""
UPDATE jobs SET state = 'Terminated', exit_code = 0, stop_time = start_time + 1
    WHERE job_id <= {ENDED};
INSERT INTO event_logs (type, job_id, to_check)
    SELECT 'SWITCH_INTO_TERMINATE_STATE', n, 'NO' FROM generate_series(1, {ENDED}) n"""
# Times the command from its first import, less what it spent waiting for oarstat.
BESIDE_THE_QUERY = """
import os, sys, time
started = time.perf_counter()
from backends import process
from scanner.cli.main import main
run, waited = process.run, []
def timed(*arguments):
    before = time.perf_counter()
    output = run(*arguments)
    waited.append(time.perf_counter() - before)
    return output
process.run = timed
status = main(sys.argv[1:])
print(time.perf_counter() - started - sum(waited), sum(waited), file=sys.stderr)
sys.exit(status)
"""


def rows():
    with Lab("oar-bench", "oar", "none", OAR_CORES="0") as lab:
        sql(lab, ROWS)
        yield from _planning(lab)
        sql(lab, END_SOME)
        yield from _passes(lab)


def _planning(lab):
    hosts = json.loads(lab.run("arcscan", "oar", "planning", "--json"))["hosts"].values()
    booked = sum(len(busy["jobs"]) for host in hosts for busy in host["busy"])
    assert (len(hosts), booked) == (HOSTS, JOBS)
    python_s = cost(lab, "python", "-c", "", runs=3).wall_s
    for view in [], ["--json"], ["--svg"], ["--need", "500", "--for", "2h"]:
        command = "python", "-c", BESIDE_THE_QUERY, "oar", "planning", *view
        runs = [tuple(map(float, lab.attempt(*command).stderr.split())) for _ in range(3)]
        added_s, query_s = sorted(runs)[1]
        added_s += python_s
        work = f"OAR: {' '.join(['planning', *view[:1]])}, {HOSTS:,} hosts and {JOBS:,} jobs"
        beside = f"{query_s:.2f} s for its query"
        yield Row(work, f"{added_s:.2f} s more", beside, "under 0.5 s more", added_s < 0.5)


def _passes(lab):
    site = Site(lab.state / "site", "oar", owner=JOB_UID, seen_as="/srv/site")
    accepted_at = time.time() - 3600

    def add(count):
        return [
            site.add(f"benchjob{n:06}", n, diag=DIAG * (n <= ENDED), accepted_at=accepted_at)
            for n in range(1, count + 1)
        ]

    jobs = add(JOBS)

    def restore():
        for job in add(ENDED):
            job.path("lrms_done").unlink(missing_ok=True)

    def check():
        assert [job.result for job in jobs] == ["0"] * ENDED + [None] * (JOBS - ENDED)

    whole = cost(lab, "oarstat", "-f", *(f"-j{n}" for n in range(1, JOBS + 1)), runs=3)
    for source in SOURCES:
        settings = "--config", "/srv/site/arc.conf", "--settings", settings_file(lab, source)
        ours = cost(lab, "scan-oar-job", "--once", *settings, runs=3, before=restore, after=check)
        ratio = whole.wall_s / ours.wall_s
        yield Row(
            f"OAR: a pass through {source}, {JOBS:,} tracked and {ENDED} ended",
            f"{ours.wall_s:.2f} s, {ratio:.1f}x less",
            f"{whole.wall_s:.2f} s for oarstat -f",
            "5x less",
            ratio >= 5,
        )
