"""A resident scanner's metrics and schedule, seen through a real Prometheus and node-exporter."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.live.ads import FIRST, REFUSING, SECOND, advertise
from tests.live.commands import ESCAPES
from tests.live.condor_ce import PILOT_SUMMARY
from tests.live.condor_jobs import IDLE, CondorJobs
from tests.live.lab import Lab
from tests.live.processes import resident
from tests.waiting import wait_for

ETC = Path(__file__).parents[2] / "etc"
RULES = ETC / "arcscan.rules.yml"
SCANNER = "/usr/share/arc/scan-condor-job"
# All on the lab's own loopback.
SERVED, FROM_FILE, PROMETHEUS = "127.0.0.1:9740", "127.0.0.1:9100", "127.0.0.1:9090"
SETTINGS = f"""
interval = 1s
metrics_listen = 9740
metrics_file = /srv/textfiles/arcscan.prom
[schedule]
nodes = 2s nodes
queues = 5s condor queue --by queue
pool = 1h condor stats --pool {FIRST} 'startds/*/Cpus'
factory = 1h glidein requests -pool {FIRST}
ha = 1h glidein compare {FIRST} {SECOND} --timeout 600
refused = 1h glidein sites -pool {REFUSING}
"""
SCRAPING = {
    "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
    "rule_files": ["/srv/rules.yml"],
    "scrape_configs": [{"job_name": "ce", "static_configs": [{"targets": [SERVED, FROM_FILE]}]}],
}
SLOT = {"Name": "slot1@glidein_1@wn", "State": "Claimed", "Cpus": 8}
REQUEST = {"Name": "e1@v3@f@cms.main", "ReqGlidein": "e1@v3@f", "ReqIdleGlideins": 5}


@pytest.fixture(scope="module")
def lab():
    with Lab("monitoring", "collectors", "none") as lab:
        advertise(lab, FIRST, "Machine", [SLOT])
        advertise(lab, FIRST, "glideclient", [REQUEST])
        lab.outside("/srv/textfiles").mkdir()
        lab.outside("/srv/arcscan.conf").write_text(SETTINGS)
        lab.outside("/srv/rules.yml").write_text(RULES.read_text())
        lab.outside("/srv/prometheus.yml").write_text(json.dumps(SCRAPING))
        servers = [
            f"prometheus --config.file=/srv/prometheus.yml --storage.tsdb.path=/srv/tsdb "
            f"--web.listen-address={PROMETHEUS}",
            f"prometheus-node-exporter --collector.disable-defaults --collector.textfile "
            f"--collector.textfile.directory=/srv/textfiles --web.listen-address={FROM_FILE}",
        ]
        for server in servers:
            lab.run("sh", "-c", f"{server} </dev/null >>/srv/log/servers.log 2>&1 &")
        yield lab


@pytest.fixture(scope="module")
def jobs(lab):
    """With a scanner that has started while one of the two HA collectors was frozen."""
    jobs = CondorJobs(lab)
    (held,) = jobs.submit(["true"], f'{IDLE}\n+NordugridQueue = "{ESCAPES}\\"}} 1"')
    lab.run("condor_hold", held.cluster)
    lab.call("collector_freeze", "9702")
    command = SCANNER, *jobs.scanner[1:], "--settings", "/srv/arcscan.conf"
    with resident(lab, *command, log=lab.outside("/srv/log/scanner.log")):
        yield jobs


def api(lab, path, *parameters):
    words = [word for each in parameters for word in ("--data-urlencode", each)]
    done = lab.attempt("curl", "-sG", *words, f"http://{PROMETHEUS}/api/v1/{path}")
    if not done.stdout.startswith("{"):
        return None  # it is still starting
    answer = json.loads(done.stdout)
    assert answer["status"] == "success", answer
    return answer["data"]


def now(lab, query):
    """The series that have a number."""
    data = api(lab, "query", f"query={query}")
    return [each for each in data["result"] if each["value"][1] != "NaN"] if data else []


def soon(lab, query, series=2):
    """By default, once from the scanner's own port and once from its file."""
    return wait_for(lambda: len(found := now(lab, query)) == series and found, 60, query, 0.3)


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
    fail_as_a_pilot(jobs, 3)
    soon(lab, 'arcscan_results_total{cause="exit_code"} == 3')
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
    named = set(re.findall(r"arcscan_\w+", RULES.read_text()))
    assert named and named <= set(api(lab, "label/__name__/values"))


def alerts_become(lab, instance, *names):
    """They are pending: none waits out its `for` here."""

    def raised():
        found = now(lab, f'ALERTS{{instance="{instance}"}}')
        return {each["metric"]["alertname"].removeprefix("Arcscan") for each in found}

    wait_for(lambda: raised() == set(names), 60, f"the alerts {names}", 0.3)


def test_real_troubles_raise_their_alerts(lab, jobs):
    standing = "ArexNotListening", "NodeSwallowsJobs", "ScheduledCommandFails"
    alerts_become(lab, SERVED, *standing, "JobsHeld")
    with lab.stopped():
        alerts_become(lab, SERVED, *standing, "BatchSystemDown")
    alerts_become(lab, SERVED, *standing, "JobsHeld")

    # As an update of ARC does. The scanner exits, and only its file can say why.
    lab.run("mv", f"{SCANNER}.stock", SCANNER)
    lab.run("touch", f"{SCANNER}.stock")
    alerts_become(lab, FROM_FILE, *standing, "JobsHeld", "StockScannerIsBack")
    alerts_become(lab, SERVED, "MetricsMissing")


@pytest.mark.parametrize(
    ("alert", "well", "ill"),
    [
        (
            "ArcscanNotScanning",
            {"last_pass_timestamp_seconds": "0+60x90", "pass_interval_seconds": "60x90"},
            {"last_pass_timestamp_seconds": "0+60x60 3600x30"},
        ),
        (
            "ArcscanResultsLate",
            {f'result_delay_seconds_bucket{{le="{le}"}}': "0+9x90" for le in (300, 900, "+Inf")},
            {'result_delay_seconds_bucket{le="300"}': "0+4x90"},
        ),
    ],
)
def test_the_alerts_that_take_too_long_to_provoke(tmp_path, alert, well, ill):
    def case(series, samples):
        query = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}})'
        return {
            "interval": "1m",
            "input_series": [{"series": f"arcscan_{k}", "values": v} for k, v in series.items()],
            "promql_expr_test": [{"expr": query, "eval_time": "90m", "exp_samples": samples}],
        }

    cases = [case(well, []), case({**well, **ill}, [{"labels": "{}", "value": 1}])]
    path = tmp_path / "test.yml"
    path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": cases}))
    subprocess.run(["promtool", "test", "rules", path], check=True)
