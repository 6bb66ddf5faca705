"""A pass and a plan on a real OAR 2 with made-up jobs, and plans and networks of two sizes."""

import json
import random
import statistics
import time

from benchmarks.measure import Row, cost
from tests.live.lab import JOB_UID, JOB_USER, Lab
from tests.live.oar import PASSWORD_FILE, SOURCES, settings_file, sql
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
# Makes a pass, and prints the path of each request.
LIST_REQUESTS = """
import sys
from backends.oar.sources.rest import Rest
from scanner.cli.scan import oar
get = Rest._get
Rest._get = lambda self, path: print(path, flush=True) or get(self, path)
sys.exit(oar())
"""
BARE_REQUESTS = f"""
import base64, sys, urllib.request
login = base64.b64encode(b"{JOB_USER}:" + open("{PASSWORD_FILE}", "rb").read().strip()).decode()
headers = {{"Accept": "application/json", "Authorization": "Basic " + login}}
get = urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open
for path in sys.argv[1:]:
    get(urllib.request.Request("{SOURCES["rest"]["url"]}/" + path, headers=headers)).read()
"""
SIZES = 500, 5000  # hosts


def rows():
    with Lab("oar-bench", "oar", "none", OAR_CORES="0") as lab:
        sql(lab, ROWS)
        yield from _planning(lab)
        sql(lab, END_SOME)
        yield from _passes(lab)
        yield from _plans_of_two_sizes(lab)
        yield from _networks_of_two_sizes(lab)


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

    def arguments(source):
        return "--once", "--config", "/srv/site/arc.conf", "--settings", settings_file(lab, source)

    def pass_s(source, runs):
        command = "scan-oar-job", *arguments(source)
        return cost(lab, *command, runs=runs, before=restore, after=check).wall_s

    def row(source, ours_s, compared, beside, target, met):
        work = f"OAR: a pass through {source}, {JOBS:,} tracked and {ENDED} ended"
        return Row(work, f"{ours_s:.2f} s, {compared}", beside, target, met)

    whole_s = cost(lab, "oarstat", "-f", *(f"-j{n}" for n in range(1, JOBS + 1)), runs=3).wall_s
    for source in "oarstat", "postgresql":
        ours_s, beside = pass_s(source, 3), f"{whole_s:.2f} s for oarstat -f"
        ratio = whole_s / ours_s
        yield row(source, ours_s, f"{ratio:.1f}x less", beside, "5x less", ratio >= 5)

    restore()
    paths = lab.run("python", "-c", LIST_REQUESTS, *arguments("rest")).split()
    check()
    bare = "python", "-S", "-c", BARE_REQUESTS, *paths
    turns = [(pass_s("rest", 1), cost(lab, *bare).wall_s) for _ in range(5)]
    ours_s, bare_s = map(statistics.median, zip(*turns))
    ratio, beside = (
        ours_s / bare_s,
        f"{bare_s:.2f} s for its {len(paths)} requests, bare and in turn",
    )
    yield row("rest", ours_s, f"{ratio:.2f}x", beside, "at most 1.2x", ratio <= 1.2)


def _growth_row(work, small, large):
    ratio = large.cpu_s / small.cpu_s
    return Row(
        f"OAR: {work}, {SIZES[1]:,} hosts",
        f"{large.cpu_s:.2f} s of CPU, {ratio:.1f}x",
        f"{small.cpu_s:.2f} s with {SIZES[0]:,}",
        "at most 10x",
        ratio <= 10,
    )


def _plans_of_two_sizes(lab):
    """An oarstat that prints a saved answer, so that only our work is timed."""
    commands = []
    for hosts in SIZES:
        top = f"/srv/plan{hosts}"
        lab.outside(top).mkdir()
        lab.outside(f"{top}/gantt").write_text(json.dumps(_gantt(hosts)))
        lab.outside(f"{top}/oarstat").write_text(f"#!/bin/sh\nexec cat {top}/gantt\n")
        lab.outside(f"{top}/oarstat").chmod(0o755)
        lab.outside(f"{top}/settings").write_text(f"[oar]\nbin_path = {top}\n")
        commands.append(("arcscan", "oar", "planning", "--settings", f"{top}/settings"))
        assert len(json.loads(lab.run(*commands[-1], "--json"))["hosts"]) == hosts
    for view in [], ["--need", "100", "--for", "2h"]:
        costs = (cost(lab, *command, *view, runs=3) for command in commands)
        yield _growth_row(" ".join(["planning", *view[:1], "with jobs of every width"]), *costs)


def _gantt(hosts):
    """Three days of five jobs for each host, of which forty span up to a quarter of the cluster."""
    rng, now, cores = random.Random(1), int(time.time()), hosts * CORES
    jobs = {}
    for n in range(1, 5 * hosts + 1):
        width = rng.randint(1, cores // 4) if n <= 40 else rng.choice([1, 1, 4, 8, 64])
        first = rng.randint(1, cores - width)
        times = {"start_time": now + rng.randrange(3 * 86400), "walltime": rng.randint(60, 9000)}
        slots = list(map(str, range(first, first + width)))
        jobs[n] = {"job_id": n, "state": "Waiting", "resource_id": slots, **times}
    alive = {"type": "default", "state": "Alive"}
    resources = [{"id": n + 1, "network_address": f"n{n // CORES}", **alive} for n in range(cores)]
    return {"resources": resources, "jobs": jobs}


def _networks_of_two_sizes(lab):
    for hosts in SIZES:
        _write_network(lab.outside(f"/srv/net{hosts}"), hosts)
    for view in [], ["--path", "n0", "n499"]:
        commands = (("arcscan", "oar", "topology", f"/srv/net{hosts}", *view) for hosts in SIZES)
        costs = (cost(lab, *command, runs=3) for command in commands)
        yield _growth_row(" ".join(["topology", *view[:1], "of leaves and spines"]), *costs)


def _write_network(top, hosts):
    """Each switch has 25 hosts, and a link to each of 16 spines."""

    def write(folder, uid, **fields):
        (top / folder).mkdir(parents=True, exist_ok=True)
        (top / folder / f"{uid}.json").write_text(json.dumps({"uid": uid, **fields}))

    def switch(uid, switches, nodes=()):
        ports = [{"uid": peer, "kind": "switch"} for peer in switches]
        ports += [{"uid": peer, "kind": "node", "port": "eth0"} for peer in nodes]
        write("network_equipments", uid, kind="switch", linecards=[{"rate": 1e10, "ports": ports}])

    spines, leaves = [f"spine{n}" for n in range(16)], [f"leaf{n}" for n in range(hosts // 25)]
    for spine in spines:
        switch(spine, leaves)
    for number, leaf in enumerate(leaves):
        nodes = [f"n{number * 25 + n}" for n in range(25)]
        switch(leaf, spines, nodes)
        for node in nodes:
            write("nodes", node, network_adapters=[{"device": "eth0", "switch": leaf}])
