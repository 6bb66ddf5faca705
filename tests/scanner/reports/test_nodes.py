import json

import pytest

from backends import registry
from backends.base import Cause, Ending, Limit, Listed, Node, State, Usage
from scanner.reports.nodes import HostRow, Hosts
from tests.scripted import Scripted

UP = Node(True, "idle")


def host_after(*causes, **more):
    """Beside a host on which the VO's jobs succeed. Its own jobs end one after the other."""
    hosts = Hosts({"wn1.example.org": UP})
    endings = [HostRow("good", "success", 0)] * 20 + [
        HostRow("wn1", each, 0, **more) for each in causes
    ]
    for number, ended in enumerate(endings):
        hosts.add(ended._replace(dated_at=number * (ended.wall_s or 60) + number))
    return {host.name: host for host in hosts.assessed(0)}["wn1.example.org"]


@pytest.mark.parametrize("cause", ["over_wall", "over_vmem", "cancelled", "success"])
def test_what_users_do_is_not_held_against_a_host(cause):
    host = host_after(*[cause] * 20)
    assert host.is_ok and host.failed == 0


@pytest.mark.parametrize(
    "cause", ["exit_code", "node_failure", "never_started", "evicted", "killed", "unknown"]
)
def test_quick_failures_of_any_kind_name_a_host_and_slow_ones_do_not(cause):
    assert host_after(*[cause] * 8, wall_s=30).episode
    assert host_after(*[cause] * 8, wall_s=3000).is_ok


def test_a_repaired_host_keeps_its_counts():
    repaired = host_after(*["node_failure"] * 300, *["success"] * 5)
    assert repaired.is_ok and (repaired.failed, repaired.completed) == (300, 5)


@pytest.mark.parametrize(
    ("reason", "failed"),
    [
        ("via condor_hold", 0),
        ("Error from slot1@wn1: Job has gone over cgroup memory limit", 0),
        ("Error from slot1_3@wn1: Failed to execute", 8),
    ],
)
@pytest.mark.parametrize("cause", ["evicted", "cancelled"])
def test_only_a_hold_by_the_host_at_start_up_counts(cause, reason, failed):
    host = host_after(*[cause] * 8, hold_reason=reason)
    assert (host.failed, bool(host.episode)) == (failed, bool(failed))


def test_hosts_of_two_domains_are_not_mixed_up():
    hosts = Hosts({"wn1.a.org": UP})
    hosts.add(HostRow("wn1.b.org", "killed", 0))
    assert {each.name: each.failed for each in hosts.assessed(0)} == {
        "wn1.a.org": 0,
        "wn1.b.org": 1,
    }


class WithNodes(Scripted):
    def node_states(self):
        self.queue([])
        return {"wn1": UP, "wn2": Node(False, "down", "no power"), "wn3": UP, "wn4": UP}


@pytest.fixture
def cluster(ce, monkeypatch):
    monkeypatch.setitem(registry.BACKENDS, "scripted", f"{__name__}:WithNodes")
    endings = {
        "wn1": Ending(Cause.EXITED, exit_code=1),
        "wn3": Ending(Cause.EXITED, exit_code=0),
        "wn4": Ending(Cause.OVER_LIMIT, limit=Limit.MEMORY),
    }
    for number, host in enumerate([*endings] * 12, 1):
        ending = endings[host]._replace(usage=Usage(hosts=(host,)))
        # The owner names an innocent host in the diag.
        ce.ended(f"job{number:09}", str(number), ending, diag="nodename=wn4\n")
    ce.scan()
    return ce


def test_the_command(cluster):
    hosts = cluster.ask("nodes")["hosts"]
    assert [(each["host"], each["ok"], each["completed"], each["failed"]) for each in hosts] == [
        ("wn1", False, 0, 12),
        ("wn2", False, 0, 0),
        ("wn3", True, 12, 0),
        ("wn4", True, 0, 0),
    ]
    shown = cluster.run("nodes")
    assert "wn1 failed 12 of its last 12" in shown and "down: no power" in shown
    assert [each["health"] for each in hosts[:3]] == ["black hole", "out of service", "ok"]
    assert 'arcscan_node_swallows_jobs{host="wn1"} 1' in cluster.run("metrics")
    assert 'arcscan_node_swallows_jobs{host="wn1"} 1' in cluster.run("nodes", "--prometheus")


def test_jobs_that_a_host_has_put_on_hold_count_while_they_stay_held(cluster):
    for number in range(100, 110):
        cluster.add(f"job{number:09}", str(number))
        cluster.listed[str(number)] = Listed(State.HELD, "Error from slot1_2@wn4: No space")
    cluster.scan()
    (wn4,) = (each for each in cluster.ask("nodes")["hosts"] if each["host"] == "wn4")
    assert (wn4["failed"], wn4["faults"][0]["kind"]) == (10, "held at start-up")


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
