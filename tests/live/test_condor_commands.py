"""`arcscan condor queue`, `arcscan condor stats` and the dool plugin, against a real pool."""

import importlib.util
import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.live.ads import (
    FIRST,
    POOL,
    REFUSING,
    SECOND,
    advertise,
    cells,
    fails_in_one_line,
    submit,
)
from tests.live.lab import Lab
from tests.waiting import wait_for

QUEUE, STATS = ["arcscan", "condor", "queue"], ["arcscan", "condor", "stats"]
COUNTS = {"jobs": 6, "idle": 3, "running": 1, "held": 2}
ODD_NAME = 'had "1"/\x1b[2J'
# Runs a command while port 9703 leads to FIRST, then prints how many queries it dropped.
BEHIND_A_RELAY_THAT_DROPS_SLOT_QUERIES = r"""
import re, select, socket, socketserver, subprocess, sys, threading
dropped = []

def relay(client, *_):
    data = client.recv(65536)
    if re.search(rb"\bCommand = 5\0", data):
        return dropped.append(data)
    with socket.create_connection(("127.0.0.1", 9701)) as collector:
        other, sender = {client: collector, collector: client}, client
        while data:
            other[sender].sendall(data)
            sender = select.select(list(other), [], [])[0][0]
            data = sender.recv(65536)

socketserver.ThreadingTCPServer.request_queue_size = 20
server = socketserver.ThreadingTCPServer(("127.0.0.1", 9703), relay)
threading.Thread(target=server.serve_forever, daemon=True).start()
status = subprocess.call(sys.argv[1:])
print(len(dropped))
sys.exit(status)
"""


@pytest.fixture(scope="module")
def lab():
    with Lab("condor-commands", "collectors", arc="none") as lab:
        submit(lab, '+NordugridQueue = "grid"\nrequest_cpus = 2\nrequest_memory = 1024')
        submit(lab, '+NordugridQueue = "grid"\nrequirements = false', count=3)
        submit(lab, "hold = true", count=2, user="alice")
        submit(lab, "universe = scheduler")
        advertise(lab, POOL, "HAD", [{"Name": ODD_NAME, "HadIsActive": True}])
        advertise(lab, FIRST, "Machine", [{"Name": f"slot{n}@wn", "Cpus": n} for n in (1, 2)])

        def started():
            return lab.run("condor_q", "-all", "1", "-af", "JobCurrentStartDate < time() - 1")

        wait_for(lambda: started() == "true\n", 120, "a job to run", every=0.5)
        for daemon in "-schedd", "-negotiator", "-master", "-collector":
            wait_for(lambda flag=daemon: lab.run("condor_status", flag, "-af", "Name"), 60, daemon)
        yield lab


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_counts_are_those_of_condor_q(lab):
    assert json.loads(lab.run(*QUEUE, "--json", user="alice")) == COUNTS
    totals = "all users: 6 jobs; 0 completed, 0 removed, 3 idle, 1 running, 2 held"
    assert totals in lab.run("condor_q", "-all", "-totals")
    repeated = lab.run(*QUEUE, "--interval", "0.1", "--count", "2")
    assert repeated.split() == [*COUNTS, *"6312", *"6312"]
    assert "arcscan_condor_queue_held 2.0" in lab.run(*QUEUE, "--prometheus")


def test_by_owner_and_by_queue(lab):
    totals = json.loads(lab.run(*QUEUE, "--by", "owner", "--json"))
    alice, grid01 = totals.pop("groups")
    assert totals == COUNTS and (alice["owner"], alice["held"], alice["cores"]) == ("alice", 2, 0)
    assert (grid01["cores"], grid01["requested_memory_bytes"]) == (2, 2**30)
    assert 0 < grid01["wall_seconds"] < 3600 and 0 <= grid01["cpu_efficiency"] < 0.5
    assert [row[:7] for row in cells(lab.run(*QUEUE, "--by", "queue"))] == [
        ["Queue", "Jobs", "Idle", "Running", "Held", "Cores", "AskedGiB"],
        ["-", "2", "0", "0", "2", "0", "0.0"],
        ["grid", "4", "3", "1", "0", "2", "1.0"],
    ]
    metrics = lab.run(*QUEUE, "--by", "queue", "--prometheus")
    assert 'arcscan_condor_by_queue_cores{queue="grid"} 2.0' in metrics


def test_every_type_of_daemon_with_all_its_attributes(lab):
    *metrics, last = json_lines(lab.run(*STATS, "--json"))
    types = ["collectors", "hads", "masters", "negotiators", "schedds", "startds"]
    assert sorted({each["metric"].split("/")[3] for each in metrics}) == last["answered"] == types
    assert all(each["tags"] == {"pool": POOL} for each in metrics)
    assert abs(metrics[0]["timestamp"] - time.time()) < 600
    values = {each["metric"]: each["value"] for each in metrics}
    assert values[f"/fifemon/htcondor/startds/slot1@{POOL}/TotalCpus/value"] == 24
    assert values[f"/fifemon/htcondor/hads/{ODD_NAME}/HadIsActive/value"] is True
    assert values[f"/fifemon/htcondor/masters/{POOL}/CondorVersion/value"].startswith("$Condor")


def test_asks_only_for_the_attributes_wanted(lab):
    shown = lab.run(*STATS, "--pool", FIRST, "/fifemon/htcondor/startds/slot2@wn/Cpus/value")
    assert cells(shown)[1:] == [
        ["Metric", "Value"],
        ["/fifemon/htcondor/startds/slot2@wn/Cpus/value", "2"],
    ]
    log = lab.outside("/srv/collector9701/log/CollectorLog")
    wait_for(lambda: re.search(r"matched=1; skipped=1;.*projection={Name Cpus}", log.read_text()))
    assert "no statistic" in lab.attempt(*STATS, "startds/*/Absent").stderr


def test_names_from_ads_stay_text(lab):
    assert "\x1b" not in lab.run(*STATS, "hads")
    lines = lab.run(*STATS, "hads/*/Had*", "--prometheus").splitlines()
    name = r"had \"1\"/?[2J"
    assert [line for line in lines if not line.startswith("#")] == [
        f'arcscan_condor_stat{{name="{name}",pool="{POOL}",stat="HadIsActive",type="hads"}} 1.0',
        f'arcscan_condor_stats_up{{pool="{POOL}",type="hads"}} 1.0',
    ]


def test_stats_repeats(lab):
    words = ["-p", FIRST, "startds/*/Cpus", "--json", "--interval", "0.1", "--count", "2"]
    assert [line.get("value") for line in json_lines(lab.run(*STATS, *words))] == [1, 2, None] * 2


def test_a_failed_type_is_retried_and_reported_and_the_others_come(lab):
    words = ["-p", f"{POOL}:9703", "*/*/Name", "--retries", "2", "--retry-delay", "0.1", "--json"]
    done = lab.attempt("python", "-c", BEHIND_A_RELAY_THAT_DROPS_SLOT_QUERIES, *STATS, *words)
    *metrics, last, dropped = json_lines(done.stdout)
    assert (done.returncode, dropped, list(last["failed"])) == (1, 3, ["startds"])
    assert len(last["answered"]) == 5 and "/collectors/" in metrics[0]["metric"]
    assert re.fullmatch(r"arcscan: startds: cannot query .*\(tried 3 times\)\n", done.stderr)


def test_a_collector_that_comes_up_is_caught_by_a_retry(lab):
    words = ["-p", f"{POOL}:9704", "startds/*/Cpus", "--retries", "999", "--retry-delay", "0.2"]
    waiting = lab.popen(*STATS, *words, "--timeout", "120", "--json", stdout=subprocess.PIPE)
    time.sleep(1)
    assert waiting.poll() is None
    lab.call("collector_start", "9704")
    assert json.loads(waiting.communicate(timeout=130)[0])["answered"] == ["startds"]


def test_a_refused_or_frozen_collector_gives_one_line(lab):
    line = fails_in_one_line(lab, *STATS, "-p", REFUSING, "--retries", "2", "--retry-delay", "0.1")
    assert f"cannot query the collector {REFUSING}" in line and "tried 3 times" in line
    with lab.frozen("collector", "9702"):
        line = fails_in_one_line(lab, *STATS, "-p", SECOND, "--timeout", "1")
    assert f"the collector {SECOND} gave no answer" in line


@pytest.fixture
def dool(lab):
    plugins = lab.outside("/srv/.dool")
    plugins.mkdir(exist_ok=True)
    shutil.copy(Path(__file__).parents[2] / "libexec/dool_arcscan_queue.py", plugins)
    # A copy, for the lab's own Python: ours is not there if the lab runs in a tree.
    package = Path(importlib.util.find_spec("dool").origin).parent
    shutil.copytree(package, lab.outside("/srv/dool"), dirs_exist_ok=True)
    return ["env", "HOME=/srv", "python", "-u", "-m", "dool", "--nocolor", "--arcscan-queue"]


def figures(dool_output):
    return re.sub(r"\x1b\[[?0-9;]*[a-zA-Z]", "", dool_output).split()


def test_dool_shows_the_counts(lab, dool):
    shown = figures(lab.run(*dool, "--noupdate", "1", "2"))
    assert shown[1:9] == ["jobs", "idle", "run", "held", *"6312"]
    wait_for(lambda: lab.attempt("pgrep", "-f", "condor queue --json").returncode)
    assert "failed to load" in lab.attempt("env", "ARCSCAN=false", *dool, "1", "1").stderr


def test_a_frozen_schedd_gives_one_line(lab):
    with lab.frozen():
        assert "the schedd gave no answer in 1 s" in fails_in_one_line(
            lab, *QUEUE, "--timeout", "1"
        )


def test_a_dead_schedd_gives_one_line_and_dool_goes_on_until_it_is_back(lab, dool):
    lab.call("master_stop")
    assert "the schedd" in fails_in_one_line(lab, *QUEUE)
    with lab.popen(*dool, "--noupdate", "1", "120", stdout=subprocess.PIPE, text=True) as running:
        try:
            assert any(figures(line) == ["-"] * 4 for line in running.stdout)
            lab.call("master_start")
            assert any(figures(line)[::3] == ["6", "2"] for line in running.stdout)
        finally:
            running.stdout.close()
