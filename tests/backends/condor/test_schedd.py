"""The questions, put to a stand-in that evaluates them with the real ClassAd library."""

import os
import pwd
from types import SimpleNamespace

import classad2
import pytest

from backends.base import BackendUnavailable, Listed, Node, NoRecord, State
from backends.condor import schedd
from backends.condor.backend import CondorBackend
from tests.backends.condor.recorded import ad_of, job_of


class Refused(Exception):
    pass


class Schedd:
    def __init__(self, directory):
        self.ads, self.past, self.param = [], [], {}
        self.answers_left, self.unremovable = 99, set()
        self._asked = directory / "asked"  # a file, since each question comes from a child
        self._asked.touch()

    def add(self, cluster, status, without="", into=None, **changes):
        text = ad_of(cluster, JobStatus=status, **changes).rpartition("***")[0]
        ad = classad2.parseOne(text, classad2.ParserType.Old)
        if without:
            del ad[without]
        (self.ads if into is None else into).append(ad)

    @property
    def asked(self):
        return self._asked.read_text().splitlines()

    def query(self, constraint, projection=()):
        self._note(" ".join(projection))
        return [
            classad2.ClassAd({name: ad[name] for name in projection if name in ad})
            if projection
            else ad
            for ad in self._matching(self.ads, constraint)
        ]

    def history(self, constraint, since):
        self._note("history")
        if self.past is None:
            raise Refused("HISTORY undefined in remote configuration. No such related history")
        return self._matching(self.past, f"{constraint} && !({since})")

    def act(self, _, constraint, reason):
        self._note(reason)
        matching = self._matching(self.ads, constraint)
        removed = [ad for ad in matching if ad["ClusterId"] not in self.unremovable]
        for ad in removed:
            ad["JobStatus"] = 3
        return {"TotalSuccess": len(removed)}

    def _note(self, question):
        if len(self.asked) >= self.answers_left:
            raise Refused("Failed to fetch ads\nfrom schedd")
        with open(self._asked, "a") as file:
            print(question, file=file)

    @staticmethod
    def _matching(ads, constraint):
        return [ad for ad in ads if classad2.ExprTree(constraint).eval(ad) is True]


@pytest.fixture
def pool(tmp_path, monkeypatch):
    pool = Schedd(tmp_path)
    actions = SimpleNamespace(Remove=1)
    bindings = SimpleNamespace(
        param=pool.param, HTCondorException=Refused, JobAction=actions, Schedd=lambda _: pool
    )
    monkeypatch.setattr(schedd, "load_bindings", lambda _: bindings)
    monkeypatch.setattr(schedd, "local_schedd", lambda _: pool)
    monkeypatch.setattr(schedd, "locate_schedd", lambda _: {"Name": "far"})
    return pool


@pytest.fixture
def backend():
    return CondorBackend({"condor_config": os.devnull})


@pytest.fixture(params=[0, 5000], ids=["few jobs", "many jobs"])
def others(request):
    return [job_of(100 + number) for number in range(request.param)]


@pytest.mark.parametrize("local_id", ["12", "12.", "12.ce", "12.ce.example.org", "012.1ce"])
def test_an_id_needs_no_particular_suffix(backend, local_id):
    assert backend.batch_id(local_id) == "12"


def test_every_status_keeps_its_job(pool, backend, others):
    expected = [
        *map(Listed, [State.WAITING, State.RUNNING, State.ENDING, State.ENDING]),
        Listed(State.HELD, "why"),
        *map(Listed, [State.RUNNING, State.SUSPENDED]),
        Listed(State.UNKNOWN, "8"),
        *map(Listed, [State.WAITING, State.WAITING]),
        Listed(State.UNKNOWN, "11"),
    ]
    for status in range(1, 12):
        pool.add(status, status, without="JobFinishedHookDone", HoldReason='"why"')
    assert list(backend.queue([*map(job_of, range(1, 13)), *others]).values()) == expected


@pytest.mark.parametrize("answers", [0, 1])
def test_a_failed_query_is_an_outage_and_not_an_empty_queue(pool, backend, answers):
    pool.add(1, 4)
    pool.answers_left = answers
    with pytest.raises(BackendUnavailable, match="Failed to fetch ads from schedd"):
        backend.queue([job_of(1)])


@pytest.mark.parametrize("status", [3, 4])
def test_a_job_is_final_only_once_it_is_torn_down(pool, backend, status):
    pool.add(1, status, without="JobFinishedHookDone")
    pool.add(2, status)
    listing = backend.queue([job_of(1), job_of(2)])
    assert listing["job1"] == Listed(State.ENDING)
    assert listing["job2"].usage.wall_s == 6


def test_a_final_ad_in_the_queue_is_not_given_to_another_job(pool, backend, others):
    pool.add(1, 4, Iwd='"/s/another"')
    assert backend.queue([job_of(1), *others]) == {}


@pytest.mark.parametrize("status", [1, 2, 4, 5])
def test_a_lost_job_gets_nothing_from_the_job_that_has_its_number(pool, backend, others, status):
    pool.add(1, status, HoldReason='"why"')
    lost = job_of(1)._replace(grid_id="lost")
    assert list(backend.queue([lost, job_of(1), *others])) == ["job1"]
    if status > 2 or not others:
        assert backend.queue([lost, *others]) == {}


def test_a_job_whose_directory_the_site_has_rewritten_stays_listed(pool, backend, others):
    pool.add(1, 5, Iwd='"/spool/1"', UserLog='"/s/job1/log"', HoldReason='"why"')
    assert backend.queue([job_of(1), *others]) == {"job1": Listed(State.HELD, "why")}


@pytest.mark.parametrize("at_once, answers", [(30, 1), (29, 2), (10, 3), (1, 30)])
def test_a_long_queue_comes_in_parts_that_leave_no_job_out(
    pool, backend, monkeypatch, at_once, answers
):
    monkeypatch.setattr(schedd, "_MOST_LISTED", at_once)
    ours = range(60, 0, -2)
    for cluster in range(1, 63):
        pool.add(cluster, 1)
    backend.notes_others = True
    assert len(backend.queue(list(map(job_of, ours)))) == len(ours)
    assert set(map(int, backend.other_ids())) == set(range(1, 63)) - set(ours)
    assert len(pool.asked) == answers


def test_an_ordinary_pass_is_one_query_and_a_large_one_fetches_no_paths(pool, backend, others):
    pool.add(1, 2)
    backend.queue([job_of(1), *others])
    (projection,) = pool.asked
    assert ("Iwd" in projection) == (not others)


def test_removal_gives_its_reason_and_returns_the_jobs_that_it_left(pool, backend):
    long_ago = {"EnteredCurrentStatus": 1}
    pool.add(1, 5, **long_ago)
    pool.add(2, 1, **long_ago)
    pool.add(3, 5, EnteredCurrentStatus="time()")
    pool.add(4, 5, Iwd='"/s/another"', **long_ago)
    pool.add(5, 5, **long_ago)
    pool.unremovable = {5}
    left = backend.remove_held([job_of(cluster) for cluster in range(1, 7)], 1800)
    assert left == [job_of(cluster) for cluster in range(2, 7)]
    assert "it was held for too long, over 1800 s" in pool.asked


def test_a_live_job_is_described_by_its_owner_and_its_places(pool, backend):
    owner = f'"{pwd.getpwuid(job_of(1).uid).pw_name}"'
    pool.add(1, 2, Owner=owner, RemoteHost='"slot1@glidein_7@node3"', JobCurrentStartDate=77)
    pool.add(2, 1, Owner=owner, RemoteHost="undefined", JobCurrentStartDate="undefined")
    pool.add(3, 4, Owner=owner)
    shown = backend.describe_jobs(["1", "2", "3"])
    assert {key: (each.hosts, each.started_at) for key, each in shown.items()} == {
        "1": (("node3",), 77),
        "2": ((), None),
    }
    assert shown["1"].is_of(job_of(1)) and not shown["1"].is_of(job_of(2))


def test_a_cancellation_that_leaves_the_job_is_an_error(pool, backend):
    pool.add(1, 2)
    pool.add(2, 2)
    pool.unremovable = {2}
    backend.cancel(["1"])
    with pytest.raises(BackendUnavailable, match="did not remove job 2"):
        backend.cancel(["1", "2"])


@pytest.mark.parametrize("status", [0, -1, 256, '"Running"', "undefined"])
def test_a_job_with_an_impossible_status_is_kept(pool, backend, status):
    pool.add(1, status)
    assert backend.queue([job_of(1)])["job1"].state is State.UNKNOWN


@pytest.mark.parametrize(
    ("states", "node"),
    [
        (["Owner", "Claimed", "Drained"], Node(True, "Claimed")),
        (["Drained"], Node(False, "Drained")),
    ],
)
def test_a_host_is_usable_if_any_of_its_slots_is(pool, backend, monkeypatch, states, node):
    slots = [classad2.ClassAd({"Machine": "node3", "State": state}) for state in states]
    bindings = schedd.load_bindings({})
    bindings.AdType = SimpleNamespace(Startd=1)
    bindings.Collector = lambda: SimpleNamespace(query=lambda *_: slots)
    monkeypatch.setattr(schedd, "prepare_for_own_collector", lambda _: None)
    assert backend.node_states() == {"node3": node}


def test_a_history_that_is_thrown_away_is_not_waited_for(pool, backend):
    pool.param["HISTORY"] = os.devnull
    backend.queue([])
    assert backend.accounting([job_of(1)]) == {"job1": NoRecord.NEVER}


def test_a_history_needs_its_directory_but_no_file_yet(pool, backend, tmp_path):
    pool.param["HISTORY"] = f"{tmp_path}/spool/history"
    backend.queue([])
    with pytest.raises(BackendUnavailable, match="cannot read HTCondor's history"):
        backend.check_accounting()
    (tmp_path / "spool").mkdir()
    assert backend.check_accounting() == pool.param["HISTORY"]


def test_a_remote_schedd_is_asked_for_its_history(pool, backend, tmp_path):
    pool.param.update(SCHEDD_HOST="far", HISTORY=f"{tmp_path}/history")
    pool.add(1, 4, into=pool.past)
    pool.add(2, 4, into=pool.past, Iwd='"/s/another"')
    backend.queue([])
    answers = backend.accounting([job_of(1), job_of(2)])
    assert (answers["job1"].exit_code, answers["job2"]) == (3, NoRecord.NOT_YET)
    assert backend.check_accounting() == "the history of schedd far"
    assert backend.watched_paths() == []

    pool.past = None
    assert backend.accounting([job_of(1)]) == {"job1": NoRecord.NEVER}
    assert backend.check_accounting() == ""

    pool.answers_left = 0
    for ask in backend.check_accounting, lambda: backend.accounting([job_of(1)]):
        with pytest.raises(BackendUnavailable, match="Failed to fetch"):
            ask()


@pytest.mark.parametrize(("host", "runs_here"), [("CE.example.org", True), ("far", False)])
def test_a_history_on_this_host_is_still_read(pool, backend, tmp_path, host, runs_here):
    (tmp_path / "history").write_text(ad_of(1))
    pool.param.update(SCHEDD_HOST=host, HISTORY=f"{tmp_path}/history")
    pool.param.update(FULL_HOSTNAME="ce.example.org", SCHEDD_ADDRESS_FILE=str(tmp_path))
    backend.queue([])
    assert backend.accounting([job_of(1)])["job1"].exit_code == 3 and "history" not in pool.asked
    assert ("schedd far" not in backend.check_accounting()) == runs_here
