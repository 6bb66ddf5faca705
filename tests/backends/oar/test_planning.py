import json
import time
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.oar.planning import charts
from backends.oar.planning.plan import Busy, Free, first_opening, plan
from backends.oar.records import Booking, Resource, parse_resource
from backends.oar.sources import Schedule
from scanner.cli.main import main

NOW = 1798909680  # when the plan was recorded


@pytest.fixture
def planning(oar2, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(time, "time", lambda: NOW)
    monkeypatch.setenv("COLUMNS", "36")
    (tmp_path / "arc.conf").write_text("[lrms]\nlrms = oar\n")

    def run(*words, status=0):
        assert main(["oar", "planning", "--config", str(tmp_path / "arc.conf"), *words]) == status
        return "".join(capsys.readouterr())

    return run


def test_the_recorded_plan(planning):
    hosts = json.loads(planning("--json"))["hosts"]
    assert hosts["node1"]["busy"] == [
        {"start": NOW, "end": 1798910269, "jobs": [2, 16, 1]},
        {"start": 1798910271, "end": 1798910871, "jobs": [17]},
        {"start": 1798996042, "end": 1798999642, "jobs": [20]},
    ]
    assert hosts["node2"] == {"busy": [], "free": [{"start": NOW, "end": None}]}


def test_the_chart(planning):
    rows = planning("--span", "30m").splitlines()
    assert rows[2:] == ["node1 " + "█" * 20 + "·" * 10, "node2 " + "·" * 30]


def test_need(planning):
    assert planning("--need", "1", "--for", "2h") == "Now: node2\n"
    starts = [json.loads(planning("--need=2", "--for", t, "--json"))["start"] for t in ("2h", "1d")]
    assert starts == [1798910871, 1798999642]
    assert "has 2 usable hosts" in planning("--need", "3", "--for", "1s", status=1)


def test_need_without_a_duration(planning):
    assert "--need and --for go together" in planning("--need", "2", status=2)


@pytest.mark.parametrize(("option", "value"), [("--span", "0"), ("--for", "soon")])
def test_a_wrong_duration_is_named(planning, capsys, option, value):
    with pytest.raises(SystemExit, match="2"):
        planning("--need=1", option, value)
    assert f"{option}: '{value}'" in capsys.readouterr().err


def test_names_stay_text_in_svg():
    schedule = Schedule([Resource(1, "host", "<a&b>\x1b", "Alive")], [booking(0, 50)])
    svg = ElementTree.fromstring(charts.as_svg(plan(schedule, 0), 0, 100))
    assert "<a&b>?" in svg.itertext()
    assert [each.get("width") for each in svg if each.get("fill") == "#3465a4"] == ["500.0"]


def booking(start, wall_s, slots=(1,), state="Waiting", besteffort=False):
    return Booking(7, state, start, wall_s, tuple(slots), besteffort)


@pytest.mark.parametrize(
    ("fields", "free"),
    [
        ({"state": "Dead"}, None),
        ({"state": "Suspected"}, None),
        ({"state": "Absent", "available_upto": 2147483647}, None),
        ({"drain": "YES"}, None),
        ({"maintenance": "YES"}, None),
        ({"available_upto": 50}, None),
        ({"type": "licence"}, None),
        ({"maintenance": "NO", "available_upto": 0}, [Free(start=100, end=None)]),
        ({"available_upto": 500}, [Free(start=100, end=500)]),
        ({"state": "Absent", "available_upto": 2147483646}, [Free(start=100, end=None)]),
    ],
)
def test_which_resources_count(fields, free):
    usual = {"id": 1, "type": "default", "network_address": "n1", "state": "Alive"}
    lines = plan(Schedule([parse_resource({**usual, **fields})], []), 100)
    assert [line.free for line in lines] == ([free] if free else [])


def test_an_overdue_job_still_has_its_host_unless_it_is_ignored():
    late = booking(10, 20, state="Running", besteffort=True)
    schedule = Schedule([Resource(1, "host", "n1", "Alive")], [late])
    assert plan(schedule, 100)[0].busy == [Busy(start=100, end=160, jobs=[7])]
    assert plan(schedule, 100, ignore_besteffort=True)[0].busy == []


@given(
    st.lists(st.builds(booking, st.integers(1, 30), st.integers(1, 9), st.sets(st.integers(0, 5)))),
    st.integers(1, 3),
    st.integers(1, 9),
)
def test_the_first_opening_is_what_trying_every_second_finds(bookings, need, duration):
    resources = [Resource(slot, "host", f"n{slot // 2}", "Alive") for slot in range(6)]

    def free_at(start):
        clashes = (
            b for b in bookings if b.start < start + duration and start < b.start + b.wall_limit_s
        )
        return sorted({"n0", "n1", "n2"} - {f"n{slot // 2}" for b in clashes for slot in b.slots})

    first = next(start for start in range(5, 50) if len(free_at(start)) >= need)
    lines = plan(Schedule(resources, bookings), 5)
    assert first_opening(lines, need, duration) == (first, free_at(first))
