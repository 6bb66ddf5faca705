"""A resident scanner's metrics and schedule, seen through a real Prometheus and node-exporter."""

import json
import re
import subprocess

import pytest

from tests.live.ads import FIRST, REFUSING, SECOND, advertise
from tests.live.commands import ESCAPES
from tests.live.condor_ce import PILOT_SUMMARY
from tests.live.condor_jobs import IDLE, CondorJobs
from tests.live.lab import Lab
from tests.live.processes import resident
from tests.live.prometheus import (
    ETC,
    FROM_FILE,
    METRICS_FILE,
    RULES,
    SERVED,
    alert_names,
    api,
    now,
    soon,
    start_servers,
)
from tests.waiting import wait_for

SCANNER = "/usr/share/arc/scan-condor-job"
SETTINGS = f"""
interval = 1s
metrics_listen = 9740
metrics_file = {METRICS_FILE}
[schedule]
nodes = 2s nodes
queues = 5s condor queue --by queue
pool = 1h condor stats --pool {FIRST} 'startds/*/Cpus'
factory = 1h glidein requests -pool {FIRST}
ha = 1h glidein compare {FIRST} {SECOND} --timeout 600
refused = 1h glidein sites -pool {REFUSING}
"""
SLOT = {"Name": "slot1@glidein_1@wn", "State": "Claimed", "Cpus": 8}
REQUEST = {"Name": "e1@v3@f@cms.main", "ReqGlidein": "e1@v3@f", "ReqIdleGlideins": 5}
# The lab has one host, which can be a black hole only beside others that do well.
OTHER_HOSTS_DO_WELL = """
import sys, time
from scanner.history.rows import ResultRow
from scanner.history.store import Store
from scanner.site import Site
at = time.time() - 60
good = ResultRow(at, "other", "0", 0, "", "success", started_at=at - 900, ended_at=at, wall_s=900)
with Store(Site(*sys.argv[1:])).changing() as changes:
    changes.add_results([good._replace(grid_id=f"j{n}", hosts=f"wn{n % 10}") for n in range(200)])
"""


@pytest.fixture(scope="module")
def lab():
    with Lab("monitoring", "collectors", "none") as lab:
        advertise(lab, FIRST, "Machine", [SLOT])
        advertise(lab, FIRST, "glideclient", [REQUEST])
        lab.outside("/srv/arcscan.conf").write_text(SETTINGS)
        start_servers(lab, RULES.read_text())
        yield lab


@pytest.fixture(scope="module")
def jobs(lab):
    """With a scanner that has started while one of the two HA collectors was frozen."""
    jobs = CondorJobs(lab)
    (held,) = jobs.submit(["true"], f'{IDLE}\n+NordugridQueue = "{ESCAPES}\\"}} 1"')
    lab.run("condor_hold", held.cluster)
    lab.call("collector_freeze", "9702")
    lab.run("python", "-c", OTHER_HOSTS_DO_WELL, jobs.scanner[-1], "/srv/arcscan.conf")
    command = SCANNER, *jobs.scanner[1:], "--settings", "/srv/arcscan.conf"
    with resident(lab, *command, log=lab.outside("/srv/log/scanner.log")):
        yield jobs


def fail_as_a_pilot(jobs, count):
    summary = jobs.lab.outside("/srv/pilot.out")
    summary.write_text(PILOT_SUMMARY)
    summary.chmod(0o644)
    pilots = jobs.submit(["exit 1"] * count, "hold = true", state="SUBMIT")
    for pilot in pilots:
        grami = pilot.path("grami")
        pilot.write(grami, f"{grami.read_text()}joboption_stdout=/srv/pilot.out\n")
        pilot.set_state("INLRMS")
    jobs.lab.run("condor_release", *(pilot.cluster for pilot in pilots))
    wait_for(lambda: all(pilot.result for pilot in pilots), 90, "the pilots' results")


def test_a_scheduled_command_that_hangs_holds_up_nothing(lab, jobs):
    soon(lab, 'arcscan_scheduled_exit_status{schedule="nodes"} == 0')
    fail_as_a_pilot(jobs, 8)
    soon(lab, 'arcscan_results_total{cause="exit_code"} == 8')
    soon(lab, f'changes(arcscan_last_pass_timestamp_seconds{{instance="{SERVED}"}}[1h]) > 2', 1)
    assert now(lab, '{schedule="ha"}') == []
    lab.call("collector_thaw", "9702")
    soon(lab, 'arcscan_glidein_collector_difference{schedule="ha"} == 1')


def test_scheduled_commands_become_metrics(lab, jobs):
    soon(lab, 'arcscan_condor_stat{schedule="pool",stat="Cpus"} == 8')
    soon(lab, 'arcscan_glidein_requested_idle{schedule="factory",entry="e1"} == 5')
    soon(lab, 'arcscan_node_swallows_jobs{schedule="nodes",host="ce.lab.test"} == 1')
    soon(lab, 'arcscan_scheduled_exit_status{schedule="refused"} == 1')
    log = lab.outside("/srv/log/scanner.log").read_text()
    assert log.count("the scheduled command refused exited with 1") == 1
    from_store = lab.run("arcscan", "metrics", *jobs.scanner[1:], "--settings", "/srv/arcscan.conf")
    assert 'arcscan_scheduled_exit_status{schedule="refused"} 1.0' in from_store


def test_a_jobs_text_stays_inside_its_label(lab, jobs):
    found = soon(lab, 'arcscan_condor_by_queue_held{queue=~".*title.*"} == 1')
    assert {each["metric"]["queue"] for each in found} == {'?[2J?]0;title? [/bold]"} 1'}
    assert now(lab, "node_textfile_scrape_error == 0") and not now(lab, "up == 0")
    served = lab.run("curl", "-s", f"http://{SERVED}/metrics")
    subprocess.run(["promtool", "check", "metrics"], input=served, text=True, check=True)


def test_a_bare_port_is_served_on_loopback_alone(lab, jobs):
    listening = lab.run("ss", "-Hltn", "sport = :9740").splitlines()
    assert [line.split()[3] for line in listening] == [SERVED]


def test_every_query_of_the_dashboard_has_an_answer(lab, jobs):
    jobs.site.control.joinpath("gm-heartbeat").touch()  # this lab has no A-REX
    fail_as_a_pilot(jobs, 1)  # a rate needs a rise between two scrapes
    dashboard = json.loads((ETC / "arcscan.dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(queries) > len(dashboard["panels"]) > 0
    for query in queries:
        filled = query.replace("$instance", SERVED).replace("$__rate_interval", "5m")
        wait_for(lambda filled=filled: now(lab, filled), 30, filled, 0.3)
    (variable,) = [each for each in dashboard["templating"]["list"] if each["type"] == "query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert set(api(lab, f"label/{label}/values", f"match[]={metric}")) == {SERVED, FROM_FILE}


def test_the_rules_are_valid_and_name_only_metrics_that_exist(lab, jobs):
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
    # No job is blocked here. tests/live/test_failures.py sees that alert fire.
    named = set(re.findall(r"(?<!:)arcscan_\w+", RULES.read_text())) - {"arcscan_blockage_jobs"}
    assert named and named <= set(api(lab, "label/__name__/values"))


def alerts_become(lab, instance, *names):
    """They are pending: none waits out its `for` here."""

    def raised():
        return alert_names(now(lab, f'ALERTS{{instance="{instance}"}}'))

    wait_for(lambda: raised() == set(names), 60, f"the alerts {names}", 0.3)


def test_real_troubles_raise_their_alerts(lab, jobs):
    standing = "ArexNotListening", "NodeSwallowsJobs", "ScheduledCommandFails"
    alerts_become(lab, SERVED, *standing)
    with lab.stopped():
        alerts_become(lab, SERVED, *standing, "BatchSystemDown")
    alerts_become(lab, SERVED, *standing)

    # As an update of ARC does. The scanner exits, and only its file can say why.
    lab.run("mv", f"{SCANNER}.stock", SCANNER)
    lab.run("touch", f"{SCANNER}.stock")
    alerts_become(lab, FROM_FILE, "ArexNotListening", "StockScannerIsBack")
    alerts_become(lab, SERVED, "MetricsMissing")
