import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import BackendUnavailable, ConfigError, Listed, Node, State
from backends.sge import qstat
from backends.sge.nodes import parse_hosts
from tests.backends.sge.replay import NOBODY, job, recorded

BUSY = recorded("qstat-busy.xml")
OWNER = 65534  # as qstat -j recorded it
EQW = "SGE job state was Eqw"


def test_one_listing_of_all_users_and_states_gives_every_state(cell):
    cell.lists("qstat-busy.xml")
    answers = cell.ask(*map(job, (12, 19, 11, 18)))
    assert [x.state for x in answers] == [State.RUNNING, State.SUSPENDED, State.HELD, State.RUNNING]
    assert cell.calls("") == ["qstat -u * -s a -xml"]


def test_ids_are_compared_whole(cell):
    cell.lists("qstat-busy.xml")
    assert list(cell.backend.queue([job(1), job(2), job(12), job(120)])) == ["job12"]


@pytest.mark.parametrize(
    ("codes", "state"),
    [
        ("qw Rq", State.WAITING),
        ("hqw hRwq Eqw Ehqw EhRqw", State.HELD),
        ("r hr t Rr Rt", State.RUNNING),
        ("s ts S tS T tT Rs Rts RS RtS RT RtT", State.SUSPENDED),
        ("dr dt dRr dRt ds dS dT dRs dRS dRT x", State.ENDING),
        ("P Nqw R", State.UNKNOWN),
    ],
)
def test_every_state_in_the_manual(codes, state):
    assert {qstat.state_of(code) for code in codes.split()} == {state}


def test_an_unknown_state_keeps_the_job_and_a_retained_one_has_ended(cell):
    listing = cell.root / "listing"
    listing.write_text(BUSY.replace(">hqw<", ">Y<").replace(">s<", ">f<"))
    cell.lists(listing)
    assert cell.backend.queue([job(11), job(19)]) == {"job11": Listed(State.UNKNOWN, "Y")}


@pytest.mark.parametrize(
    "script",
    [
        "echo 'error: commlib error: got select error (Connection refused)' >&2; exit 1",
        "cat qstat-empty.xml; exit 1",
        "cat qstat-empty.xml; echo 'error: failed receiving gdi request' >&2",
        "true",
        "head -n -1 qstat-busy.xml",
        "cat qstat-summary.xml",  # what `-g c` in sge_qstat makes of the same command
        "cat qstat-j-eqw.xml",
        "grep -v '<state>s' qstat-busy.xml",
        "kill -9 $$",
    ],
)
def test_a_doubtful_listing_is_an_outage(cell, script):
    cell.program("qstat", script)
    with pytest.raises(BackendUnavailable, match=r"^qstat[^\n]*$"):
        cell.backend.queue([job(12)])


@given(st.integers(0, len(BUSY.rstrip()) - 1))
def test_no_part_of_a_listing_passes_for_the_whole(length):
    with pytest.raises(BackendUnavailable):
        qstat.parse_listing(BUSY[:length])


@given(st.text().map(lambda name: name.replace("<", "%lt;")))
def test_a_name_changes_nothing(name):
    assert qstat.parse_listing(BUSY.replace("qdel_running", name)) == qstat.parse_listing(BUSY)


@given(st.integers(0, 5000), st.integers(0, 300), st.text(max_size=9))
def test_damaged_answers_raise_only_the_one_exception(at, length, text):
    for parse, name in (qstat.parse_details, "qstat-j-eqw.xml"), (parse_hosts, "qhost.xml"):
        whole = recorded(name)
        with suppress(BackendUnavailable):
            assert len(parse(whole[:at] + text + whole[at + length :])) <= 2


def test_a_job_that_sge_qstat_hides_is_still_listed(cell):
    assert cell.backend.queue([job(13)]) == {}
    cell.write("-q other\n", "sge_qstat")
    assert list(cell.backend.queue([job(13), job(99)])) == ["job13"]
    cell.lists("qstat-empty.xml", "qstat-j-unknown.xml")
    assert cell.backend.queue([job(13)]) == {}


def test_a_retained_job_is_over_although_qstat_j_knows_it(cell):
    listing, details = cell.root / "listing", cell.root / "details"
    cell.write("-q other\n", "sge_qstat")
    listing.write_text(BUSY.replace(">Eqw<", ">f<"))
    cell.lists(listing)
    assert cell.backend.queue([job(13)]) == {}
    # The defaults may hide its finished entry too.
    details.write_text(recorded("qstat-j-eqw.xml").replace("<JAT_status>0<", "<JAT_status>65536<"))
    cell.lists("qstat-empty.xml", details)
    assert cell.backend.queue([job(13)]) == {}


def test_an_array_job_lives_while_any_task_does():
    for first, second in ("f", "r"), ("r", "f"):
        listing = re.sub("<state>\\w+", f"<state>{second}", re.sub(r"number>\d+", "number>7", BUSY))
        assert qstat.parse_listing(listing.replace(f">{second}<", f">{first}<", 1)) == {"7": "r"}


def test_an_error_state_is_a_hold_with_its_reason(cell):
    cell.lists("qstat-busy.xml")
    held, _ = cell.ask(job(13, uid=OWNER), job(11))
    assert held.state is State.HELD
    assert held.reason.startswith(f"{EQW}. LRMS error message was: ")
    assert held.reason.endswith('output file "/nonexistent/dir/out": No such file or directory')
    assert cell.calls("qstat -xml") == ["qstat -xml -j 13"]


def test_a_reason_is_not_shown_to_another_user(cell):
    cell.lists("qstat-busy.xml")
    assert cell.ask(job(13, uid=1)) == Listed(State.HELD, EQW)


def test_the_listing_stands_when_the_reason_cannot_be_had(cell):
    cell.lists("qstat-busy.xml", "no-such-file")
    assert cell.ask(job(13, uid=OWNER)) == Listed(State.HELD, EQW)


def test_a_reason_with_bytes_that_xml_forbids():
    details = qstat.parse_details(recorded("qstat-j-control-characters.xml"))
    assert '"/nonexistent/<&>\ufffd?": No such file' in details["7"].error_reason


def test_only_a_held_job_that_is_confirmed_is_removed(cell):
    ours = job(13, grid_id="dir", uid=OWNER)  # its output goes to /nonexistent/dir/out
    cell.program("qdel", "echo root has deleted job $1")
    cell.lists("qstat-busy.xml")
    others = [ours._replace(uid=NOBODY - 1), job(13, uid=OWNER), job(12)]
    assert cell.backend.remove_held(others, 60) == others
    cell.lists("qstat-empty.xml")
    assert cell.backend.remove_held([ours], 60) == [ours]
    assert cell.calls("qdel") == []

    cell.lists("qstat-busy.xml")
    assert cell.backend.remove_held([ours, *others], 60) == others
    assert cell.calls("qdel") == ["qdel 13"]
    cell.program("qdel", """echo 'denied: job "13" does not exist'; exit 1""")
    assert cell.backend.remove_held([ours], 60) == [ours]


def test_a_refused_removal_is_reported(cell):
    cell.lists("qstat-busy.xml")
    cell.program("qdel", "echo 'denied: host is neither submit nor admin host'; exit 1")
    ours = job(13, grid_id="dir", uid=OWNER)
    with pytest.raises(BackendUnavailable, match="neither submit nor admin"):
        cell.backend.remove_held([ours], 60)


def test_a_node_is_usable_while_a_queue_is_open(cell):
    cell.program("qhost", "cat qhost.xml")
    reason = "queue never is disabled; queue epilog is in error; queue prolog is in error"
    assert cell.backend.node_states() == {"ce.lab.test": Node(True, "ok", reason)}
    down = recorded("qhost.xml").replace("'state_string'><", "'state_string'>au<")
    node = parse_hosts(down)["ce.lab.test"]
    assert (node.usable, node.state) == (False, "E,au,d")
    assert "queue grid is unreachable" in node.reason


def test_options_come_before_the_environment_and_that_before_the_defaults(cell, monkeypatch):
    def seen(**options):
        cell.configure(**options)
        with pytest.raises(BackendUnavailable) as raised:
            cell.backend.queue([])
        return str(raised.value).split()[4:]

    cell.program("qstat", "echo $SGE_ROOT $SGE_CELL $SGE_QMASTER_PORT $SGE_EXECD_PORT; exit 1")
    assert seen(sge_root="") == ["/gridware/sge", "default"]
    for name, value in ("ROOT", "/e"), ("CELL", "e"), ("QMASTER_PORT", "1"), ("EXECD_PORT", "2"):
        monkeypatch.setenv(f"SGE_{name}", value)
    monkeypatch.setenv("PATH", str(cell.root))
    assert seen(sge_root="", sge_bin_path="") == ["/e", "e", "1", "2"]
    options = {"sge_root": "/o", "sge_cell": "o", "sge_qmaster_port": "3", "sge_execd_port": "4"}
    assert seen(**options) == ["/o", "o", "3", "4"]
    assert cell.backend.describe() == "Grid Engine cell o in /o"


@pytest.mark.parametrize(
    ("key", "value"),
    [("qmaster_port", "x"), ("execd_port", "70000"), ("accounting", "no"), ("flush_time", "soon")],
)
def test_a_wrong_option_is_named(cell, key, value):
    with pytest.raises(ConfigError, match=f"{key}.*{value}"):
        cell.configure(**{f"sge_{key}": value})


def test_an_id_of_any_width_is_found():
    assert "4294967295" in qstat.parse_listing(BUSY.replace(">12<", ">4294967295<"))


def test_long_lists_of_ids_are_split(cell):
    (cell.common / "sge_qstat").write_text("-q other\n")
    cell.backend.queue([job(number) for number in range(10**9, 10**9 + 2500)])
    assert [call.count(",") + 1 for call in cell.calls("qstat -xml -j")] == [1000, 1000, 500]


def test_a_running_job_is_described_and_cancelled(cell):
    grid_id = "nzAODmMC14AoOSAtDmABFKDmABFKDmABFKDmweFKDmABFKDm3smdmn"
    (cell.root / "listing").write_text(recorded("qstat-busy.xml").replace(">16<", ">1<"))
    cell.lists(cell.root / "listing", "qstat-j-running.xml")
    shown = cell.backend.describe_jobs(["1"])["1"]
    assert shown.is_of(job(1, grid_id=grid_id, uid=7001)) and not shown.is_of(job(1, uid=7001))
    assert (shown.submit_host, shown.hosts, shown.started_at) == ("ce", ("labnode",), 1799084334)
    cell.program("qdel", "echo root has registered the job 1 for deletion")
    cell.backend.cancel(["1"])
    assert cell.calls("qdel") == ["qdel 1"]


def test_other_jobs_are_those_that_were_not_asked_about(cell):
    (cell.root / "listing").write_text(BUSY.replace(">hqw<", ">dr<").replace(">s<", ">f<"))
    cell.lists(cell.root / "listing")
    cell.backend.notes_others = True
    cell.backend.queue([job(12)])
    assert {"11", "12", "16", "17", "19"} & set(cell.backend.other_ids()) == {"16", "17"}


def test_a_held_job_that_qstat_will_not_describe_is_not_removed(cell):
    cell.lists("qstat-busy.xml")
    assert cell.backend.remove_held([job(11)], 60) == [job(11)]
    assert cell.backend.describe_jobs(["11"]).get("11") is None
