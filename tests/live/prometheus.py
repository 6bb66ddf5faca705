"""A real Prometheus and node-exporter inside a lab."""

import json
from pathlib import Path

from tests.waiting import wait_for

ETC = Path(__file__).parents[2] / "etc"
RULES = ETC / "arcscan.rules.yml"
# All on the lab's own loopback.
SERVED, FROM_FILE, _PROMETHEUS = "127.0.0.1:9740", "127.0.0.1:9100", "127.0.0.1:9090"
METRICS_FILE = "/srv/textfiles/arcscan.prom"
_SCRAPING = {
    "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
    "rule_files": ["/srv/rules.yml"],
    "scrape_configs": [{"job_name": "ce", "static_configs": [{"targets": [SERVED, FROM_FILE]}]}],
}


def start_servers(lab, rules):
    lab.outside("/srv/textfiles").mkdir()
    lab.outside("/srv/rules.yml").write_text(rules)
    lab.outside("/srv/prometheus.yml").write_text(json.dumps(_SCRAPING))
    servers = [
        f"prometheus --config.file=/srv/prometheus.yml --storage.tsdb.path=/srv/tsdb "
        f"--web.listen-address={_PROMETHEUS}",
        f"prometheus-node-exporter --collector.disable-defaults --collector.textfile "
        f"--collector.textfile.directory=/srv/textfiles --web.listen-address={FROM_FILE}",
    ]
    for server in servers:
        lab.run("sh", "-c", f"{server} </dev/null >>/srv/log/servers.log 2>&1 &")


def api(lab, path, *parameters):
    words = [word for each in parameters for word in ("--data-urlencode", each)]
    done = lab.attempt("curl", "-sG", *words, f"http://{_PROMETHEUS}/api/v1/{path}")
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


def alert_names(series):
    return {each["metric"]["alertname"].removeprefix("Arcscan") for each in series}
