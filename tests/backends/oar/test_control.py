import time

import pytest

from backends import process
from backends.base import BackendUnavailable, ConfigError
from backends.oar.control import Request, cancel, oarsub_arguments, submit
from backends.oar.information import lrms_info
from backends.oar.sources import open_source

REQUEST = Request("/session/abc/.oar-job.sh", "/session/abc.comment")


@pytest.mark.parametrize(
    ("asked", "wanted"),
    [
        ({}, "/core=1"),
        ({"cores": 8, "wall_s": 90061, "cpu_s": 5}, "/core=8,walltime=25:01:01"),
        ({"cores": 8, "cpu_s": 28801}, "/core=8,walltime=1:00:01"),
        ({"cores": 7, "cores_per_node": 4}, "/network_address=2/core=4"),
        ({"cores": 2, "cores_per_node": 8}, "/network_address=1/core=2"),
        ({"cores": 8, "cores_per_node": 4, "exclusive": True}, "/network_address=2"),
        ({"exclusive": True}, "/network_address=1"),
    ],
)
def test_what_is_asked_for(asked, wanted):
    assert f"--resource={wanted}" in oarsub_arguments(REQUEST._replace(**asked), {})


def test_the_sites_settings_and_the_users_text():
    request = REQUEST._replace(queue="grid", name="-x '$(é)")
    options = {"oar_core_resource": "thread", "oar_properties": "cluster='a'"}
    assert oarsub_arguments(request, options)[:4] == [
        "--queue=grid",
        "--property=cluster='a'",
        "--name=_x______",
        "--resource=/thread=1",
    ]


@pytest.mark.parametrize(
    "asked", [{"script": "job.sh"}, {"output": "/it's"}, {"cores": 4, "exclusive": True}]
)
def test_what_oar_cannot_be_asked(asked):
    with pytest.raises(ConfigError):
        oarsub_arguments(REQUEST._replace(**asked), {})


def test_a_negative_id_is_a_refusal(monkeypatch):
    said = process.Output("oarsub", 0, "OAR_JOB_ID=-5\n", "There are not enough resources")
    monkeypatch.setattr(process, "run", lambda *_: said)
    with pytest.raises(BackendUnavailable, match="not enough resources"):
        submit({}, REQUEST)


def test_a_cancel_deletes_the_end_of_the_chain(oar):
    assert cancel({}, 29, 0) == []
    oar.views["-s"]["30"] = "Waiting"
    assert cancel({}, 29, 0) == [30]
    assert oar.calls[-1] == ["oardel", "30"]


def test_a_cancel_catches_a_resubmission_that_overtakes_it(oar2, monkeypatch):
    states = oar2.views["-s"]
    states.update({"29": "Launching", "30": "Waiting"})
    monkeypatch.setattr(time, "sleep", lambda _: states.update({"29": "Error"}))
    assert cancel({}, 29, 0) == [29, 30]


def test_published_figures(oar2):
    oar2.views["-s"]["30"] = "Finishing"
    info = lrms_info(open_source({}), {"default": ["ann"], "idle": []}, ["16", "20", "29", "x"])
    assert info["cluster"] == {
        "lrms_type": "OAR",
        "lrms_glue_type": "oar",
        "lrms_version": "2.5.9",
        "totalcpus": 4,  # node2 is dead
        "usedcpus": 2,
        "queuedcpus": 7,
        "runningjobs": 2,
        "queuedjobs": 4,
        "cpudistribution": "4cpu:1",
    }
    assert [(each["running"], each["queued"]) for each in info["queues"].values()] == [
        (2, 4),
        (0, 0),
    ]
    assert info["queues"]["default"]["users"]["ann"] == {"freecpus": {2: 0}, "queuelength": 4}
    assert info["queues"]["idle"]["users"] == {"*": {"freecpus": {2: 0}, "queuelength": 0}}
    assert [each["status"] for each in info["jobs"].values()] == ["R", "Q", "E", "EXECUTED"]
    assert (info["jobs"]["16"]["nodes"], info["jobs"]["20"]["rank"]) == (("node1",), 3)
    assert info["nodes"]["node2"] == {"isavailable": 0, "isfree": 0}
