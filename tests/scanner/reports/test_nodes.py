import json

import pytest

from backends import registry
from backends.base import Cause, Ending, Limit, Node, Usage
from scanner.reports.nodes import Ended, assess
from tests.scripted import Scripted

UP = Node(True, "idle")


def host_after(*causes, **more):
    endings = [Ended("wn1", cause, "", "", "1", "")._replace(**more) for cause in causes]
    (host,) = assess(endings, {"wn1.example.org": UP})
    return host


@pytest.mark.parametrize("cause", ["exit_code", "over_wall", "over_vmem", "cancelled", "success"])
def test_what_users_do_is_not_held_against_a_host(cause):
    host = host_after(*[cause] * 20)
    assert host.is_ok and host.failed == 0


@pytest.mark.parametrize("cause", ["node_failure", "never_started", "evicted", "killed", "unknown"])
def test_three_faults_in_a_row_name_a_host_and_two_do_not(cause):
    assert host_after(cause, cause).is_ok
    assert host_after(cause, cause, cause).swallows_jobs


def test_only_the_latest_endings_decide():
    assert host_after(*["success"] * 500, *["node_failure"] * 6).swallows_jobs
    repaired = host_after(*["node_failure"] * 500, *["success"] * 5)
    assert repaired.is_ok and (repaired.failed, repaired.completed) == (500, 5)


def test_a_job_that_somebody_held_was_not_evicted_by_its_host():
    assert host_after(*["evicted"] * 5, hold_reason="via condor_hold").failed == 0


def test_hosts_of_two_domains_are_not_mixed_up():
    hosts = assess([Ended("wn1.b.org", "killed", "", "", "1", "")], {"wn1.a.org": UP})
    assert {host.name: host.failed for host in hosts} == {"wn1.a.org": 0, "wn1.b.org": 1}


class WithNodes(Scripted):
    def node_states(self):
        self.queue([])
        return {"wn1": UP, "wn2": Node(False, "down", "no power"), "wn3": UP, "wn4": UP}


@pytest.fixture
def cluster(ce, monkeypatch):
    monkeypatch.setitem(registry.BACKENDS, "scripted", f"{__name__}:WithNodes")
    endings = {
        "wn1": Ending(Cause.NODE_FAILURE),
        "wn3": Ending(Cause.EXITED, exit_code=1),
        "wn4": Ending(Cause.OVER_LIMIT, limit=Limit.MEMORY),
    }
    for number, host in enumerate([*endings] * 3, 1):
        ending = endings[host]._replace(usage=Usage(hosts=(host,)))
        # The owner names an innocent host in the diag.
        ce.ended(f"job{number:09}", str(number), ending, diag="nodename=wn4\n")
    ce.scan()
    return ce


def test_the_command(cluster):
    hosts = cluster.ask("nodes")["hosts"]
    assert [(each["host"], each["ok"], each["completed"], each["failed"]) for each in hosts] == [
        ("wn1", False, 0, 3),
        ("wn2", False, 0, 0),
        ("wn3", True, 3, 0),
        ("wn4", True, 0, 0),
    ]
    shown = cluster.run("nodes")
    assert "wn1 failed 3 of its last 3" in shown and "down: no power" in shown
    assert 'arcscan_node_swallows_jobs{host="wn1"} 1' in cluster.run("nodes", "--prometheus")


def test_endings_still_count_when_the_batch_system_is_down(cluster):
    cluster.queue_is_down = True
    assert cluster.ask("nodes", status=1)["hosts"][0]["swallows_jobs"]
    assert cluster.complaint == "arcscan: no answer from the batch system: the master is down\n"


@pytest.mark.parametrize(("second", "shared"), [("sw1", "sw1"), ("sw2", "gw")])
def test_the_switch_that_the_bad_hosts_share(cluster, tmp_path, second, shared):
    below = {"gw": ["sw1", "sw2"], "sw1": ["wn1"], "sw2": ["wn3"]}
    below[second].append("wn2")
    (tmp_path / "network_equipments").mkdir()
    for uid, peers in below.items():
        ports = [{"uid": each, "kind": "switch" if uid == "gw" else "node"} for each in peers]
        kind, cards = "router" if uid == "gw" else "switch", [{"ports": ports, "rate": 1e9}]
        device = {"uid": uid, "type": "network_equipment", "kind": kind, "linecards": cards}
        (tmp_path / f"network_equipments/{uid}.json").write_text(json.dumps(device))
    answer = cluster.ask("nodes", "--topology", tmp_path)
    assert answer["shared_devices"] == {shared: ["wn1", "wn2"]}
