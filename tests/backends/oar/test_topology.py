import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backends.base import ConfigError
from backends.oar.topology import load_topology, views
from scanner.cli.main import main

G = 10**9


def device(uid, *ports, kind="switch", **more):
    card = {"kind": "node", "rate": 10 * G, "ports": [{}, *ports]}
    return {"uid": uid, "kind": kind, "linecards": [{}, card], **more}


def to_host(uid, adapter="eth0"):
    return {"uid": uid, "port": adapter}


def site():
    """gw has left on a channel and right on a plain link. b1 is mounted on its second adapter."""
    lag = [{"kind": "channel", "uid": "lag1"}] * 2
    return {
        "network_equipments/gw": device(
            "gw",
            *lag,
            {"kind": "switch", "uid": "right", "rate": G},
            {"kind": "backbone", "uid": "wan"},
            kind="router",
            alias=["gw-north"],
            channels={"lag1": {"kind": "switch", "uid": "left", "port": "lag1", "rate": 20 * G}},
        ),
        "network_equipments/left": device(
            "left",
            *lag,
            to_host("a1"),
            to_host("a2"),
            to_host("b1"),
            channels={"lag1": {"kind": "router", "uid": "gw", "port": "lag1", "rate": 20 * G}},
        ),
        "network_equipments/right": device(
            "right", {"kind": "router", "uid": "gw-north", "rate": G}, to_host("b1", "eth1")
        ),
        "clusters/b/nodes/b1": {
            "uid": "b1",
            "network_adapters": [
                {"device": "eth0", "switch": "left", "mounted": False},
                {"device": "eth1", "switch": "right", "switch_port": "1/2", "mounted": True},
            ],
        },
    }


def write(top, files):
    for name, content in files.items():
        path = top / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return str(top)


@pytest.fixture
def topology(tmp_path, capsys):
    def run(*words, files=None, status=0):
        assert main(["oar", "topology", write(tmp_path, files or site()), *words]) == status
        return capsys.readouterr()

    return run


def test_the_tree(topology):
    shown = topology()
    assert shown.out.splitlines() == [
        "gw (router)",
        "├─ left (switch): 20 Gbit/s on lag1 (1/1, 1/2)",
        "│  └─ line card 1",
        "│     ├─ a1: 10 Gbit/s on 1/3",
        "│     └─ a2: 10 Gbit/s on 1/4",
        "└─ line card 1",
        "   ├─ right (switch): 1 Gbit/s on 1/3",
        "   │  └─ line card 1",
        "   │     └─ b1: 10 Gbit/s on 1/2",
        "   └─ wan (backbone, not described): 10 Gbit/s on 1/4",
    ]
    assert shown.err.count("\n") == 2
    assert "gw leads to wan, which no file describes" in shown.err
    assert "no file describes 2 of the hosts" in shown.err


def test_dot_and_json_have_every_link(topology):
    files = site()
    files["network_equipments/left"]["linecards"][1]["ports"].append(to_host('say "x"\\'))
    data = json.loads(topology("--json", files=files).out)
    dot = topology("--dot", files=files).out
    assert len(data["links"]) == len(re.findall(r" -- .*bit/s", dot)) == 8
    assert [link["in_use"] for link in data["links"]].count(False) == 1
    assert r'"say \"x\"\\" [shape=ellipse' in dot


def test_a_route_crosses_no_host(topology):
    rows = topology("--path", "a1.example.org", "b1").out.splitlines()
    assert [row.split()[0] for row in rows[1:5]] == ["a1", "left", "gw", "right"]
    assert rows[-1] == "Bottleneck: 1 Gbit/s, the link from gw to right"


def test_a_backplane_can_be_the_bottleneck(topology):
    files = site()
    files["network_equipments/left"]["backplane_bps"] = 5 * G
    route = json.loads(topology("--path", "a1", "a2", "--json", files=files).out)
    assert (route["rate_bps"], route["bottleneck"]) == (5 * G, "the backplane of left")


def test_the_shared_device(topology, tmp_path):
    assert topology("--hosts", "a1, A2.example.org").out == "left\n"
    assert topology("--hosts", "a1,a2,b1").out == "gw\n"
    assert "no host or device 'zz'" in topology("--hosts", "a1,zz", status=2).err
    shared = load_topology(str(tmp_path)).shared_device
    assert [shared(hosts) for hosts in (["b1"], ["a1", "zz"], [])] == ["right", None, None]


def test_hosts_that_are_cut_off(topology):
    files = {**site(), "network_equipments/island": device("island", to_host("c1"))}
    assert "No route" in topology("--path", "a1", "c1", files=files, status=1).out
    assert "share no device" in topology("--hosts", "a1,c1", files=files, status=1).out


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ('"right", "rate": 1', '"right", "rate": 4', "has 4 Gbit/s, but right 1/1 has 1 Gbit/s"),
        ('"switch_port": "1/2"', '"switch_port": "1/9"', "but right has that link on 1/2"),
        ('"switch": "right"', '"switch": "gw"', "b1 eth1 leads to gw, which does not say so"),
        ('{"lag1": {"kind": "router"', '{"x": {"kind": "router"', "does not say its peer"),
        ('"rate": 20', '"rate": 40', "states more for the channel lag1 than its ports carry"),
        ('"uid": "b1", "network', '"network', "b1.json is left out: it has no uid"),
    ],
)
def test_a_mismatch_is_a_warning(topology, old, new, warning):
    files = json.loads(json.dumps(site()).replace(old, new))
    shown = topology("--hosts", "a1,a2", files=files)
    assert warning in shown.err
    assert shown.out == "left\n"


def test_sites_keep_their_own_names(tmp_path):
    ports = ({"kind": "router", "uid": "gw", "site_uid": name} for name in ("north", "south"))
    files = {f"sites/{name}/{k}": v for name in ("north", "south") for k, v in site().items()}
    files["network_equipments/wan"] = device("wan", *ports, kind="virtual")
    network = load_topology(write(tmp_path / "all", files))
    assert network.shared_device(["a1.north.example.org", "b1.north"]) == "gw.north"
    assert network.shared_device(["a1.north", "a1.south"]) == "wan.all"
    with pytest.raises(ConfigError, match=r"may be any of a1\.north, a1\.south"):
        network.find("a1")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(topology, encoding):
    texts = {
        name: json.dumps(each, indent=1).replace("\n", "\r\n") for name, each in site().items()
    }
    assert (
        topology(files={name: text.encode(encoding) for name, text in texts.items()}) == topology()
    )


def test_quoted_rates_and_capital_kinds(topology):
    typed = re.sub(r'("rate": )(\d+)', r'\1"\2"', json.dumps(site()))
    typed = re.sub(r'("kind": )("\w+")', lambda found: found[1] + found[2].upper(), typed)
    assert topology("--json", files=json.loads(typed)) == topology("--json")


def test_a_directory_without_devices(topology):
    shown = topology(files={"network_equipments/gw": b"{"}, status=2)
    assert re.fullmatch(r"arcscan: no device is described .* is left out: .*\n", shown.err)


WORDS = st.sampled_from(["gw", "left", "a1", "lag1", "channel", "node", "switch", "", None, 5, [1]])
PORTS = st.fixed_dictionaries({}, optional=dict.fromkeys(["uid", "kind", "port", "rate"], WORDS))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.lists(PORTS, max_size=4), WORDS, PORTS)
def test_an_odd_device_stops_nothing(tmp_path, ports, kind, channel):
    odd = device("odd", *ports, kind=kind, channels={"lag1": channel})
    network = load_topology(write(tmp_path, {**site(), "network_equipments/odd": odd}))
    shown = [row for row in views.tree(network).splitlines() if "─ line card" not in row]
    assert len(shown) == len(network.elements)
    assert network.route("a2", "b1").rate_bps >= 5
