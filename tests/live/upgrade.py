"""From the last release to this tree, under a running A-REX with jobs in every state."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from scanner import __version__
from tests.live.lab import Lab
from tests.live.releases import DATA
from tests.waiting import wait_for

FAILED = "3 Job failed with exit code 3"
PID_FILE = "/run/arched-arex.pid"
METRICS = "/srv/arcscan.prom"


def condor_lab(name):
    return Lab(name, "condor", SCANNER="stock", AREX_EXTRA="wakeupperiod = 5")


def switch(lab, arcscan):
    lab.run("sh", "-c", f"echo 'metrics_file = {METRICS}' >/etc/arcscan.conf")
    lab.run(arcscan, "install")
    end_stock_scanner(lab)


def end_stock_scanner(lab):
    """So that a test need not wait for its minute of sleep."""
    arex = lab.run("cat", PID_FILE).strip()
    stock = lab.attempt("pgrep", "--parent", arex, "--full", f"^/bin/sh {DATA}/scan-").stdout
    for pid in stock.split():
        lab.attempt("kill", "-KILL", pid)


def our_scanner(lab):
    return lab.attempt("pgrep", "--oldest", "--full", f"/python -I {DATA}/scan-").stdout


def until_there_is(name):
    return f"until [ -e /srv/{name} ]; do sleep 0.2; done; exit 3"


def check_upgrade(lab, arcscan, upgrade):
    """The release is installed and switched on. `upgrade` is called to replace it."""

    def status():
        return json.loads(lab.run(arcscan, "status", "--json"))

    def counts():
        return {state: count for state, count in status()["jobs"].items() if count}

    def kept_results(count):
        wait_for(lambda: len(status()["recent_results"]) >= count, 60, "the results", every=0.5)
        return status()["recent_results"]

    def open_gate(name):
        lab.outside(f"/srv/{name}").touch()

    assert lab.run(arcscan, "--version") == "arcscan 0.1.0\n"
    succeeded, failed = lab.arcsub("true"), lab.arcsub("exit 3")
    held, waiting = lab.arcsub("exit 3", queue="never"), lab.arcsub("true", queue="never")
    gated = {name: lab.arcsub(until_there_is(name)) for name in ("before", "between", "after")}
    lab.run("condor_hold", "-reason", "the pool is full", held.batch_id())
    expected = {succeeded: "0", failed: FAILED}
    assert {job: job.result() for job in expected} == expected
    in_queue = {"held": 1, "waiting": 1, "running": 3}
    wait_for(lambda: counts() == in_queue, 120, "a job in each state", every=1)
    old_results = kept_results(2)
    old_scanner, arex = our_scanner(lab), lab.run("cat", PID_FILE)

    # One job ends as the upgrade begins, and one when the old scanner has just gone.
    open_gate("before")
    with ThreadPoolExecutor() as beside:
        upgrading = beside.submit(upgrade)
        wait_for(lambda: our_scanner(lab) != old_scanner, 300, "the old scanner to exit", every=0.2)
        open_gate("between")
        upgrading.result()
    assert lab.run(arcscan, "--version") == f"arcscan {__version__}\n"
    wait_for(lambda: our_scanner(lab) not in ("", old_scanner), 60, "the new scanner", every=0.5)
    assert gated["before"].result() == gated["between"].result() == FAILED
    assert counts() == {"held": 1, "waiting": 1, "running": 1}
    assert [group["reason"].startswith("the pool is full") for group in status()["held"]] == [True]

    open_gate("after")
    for job in held, waiting:
        lab.run("condor_qedit", job.batch_id(), "Requirements", "true")
    lab.run("condor_release", held.batch_id())
    expected |= {waiting: "0", **dict.fromkeys([held, *gated.values()], FAILED)}
    for job, line in expected.items():
        job.finish()
        assert re.findall(r"^scan-condor-job: Result: (.*)", job.read("errors"), re.M) == [line]
        assert job.read("diag").count("LRMSExitcode=") == 1

    kept = kept_results(len(expected))
    assert sorted((each["grid_id"], each["line"]) for each in kept) == sorted(
        (job.id, line) for job, line in expected.items()
    )
    for old in old_results:
        assert any(old.items() <= each.items() for each in kept), (old, kept)
    totals = re.findall(r"^arcscan_results_total\S* (.*)", lab.run(arcscan, "metrics"), re.M)
    assert sum(map(float, totals)) == len(expected)
    assert lab.run("cat", PID_FILE) == arex
    lab.run(arcscan, "doctor")
