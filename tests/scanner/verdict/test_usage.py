import pytest

from backends.base import Usage
from scanner.verdict.usage import account


@pytest.mark.parametrize(
    ("batch", "wrapper", "cores", "accounted", "is_noted"),
    [
        (50, 60, 1, 60, False),
        (50, 40, 1, 50, False),
        (50, 300, 4, 300, False),
        (0, 2, 1, 2, False),
        (50, 0, 1, 50, False),
        (50, None, 1, 50, False),
        (None, 60, 1, 60, False),
        (None, None, 1, None, False),
        # The job's own figure is impossible.
        (50, 300, 1, 50, True),
        (0, 9000, 1, 101, True),
        (None, 9000, 2, 202, True),
        (400, 9000, 1, 400, True),
        (400, 900, 1, 400, True),
        # It took more cores than it was given.
        (400, 395, 1, 400, False),
        (400, 405, 1, 400, False),
        (400, None, 1, 400, False),
        (110, 100, 1, 110, False),
        # The batch system's figure is impossible.
        (400, 90, 1, 101, True),
        (200, 90, 1, 101, True),
        (2**31, 90, 1, 90, True),
        (2**31, None, 1, None, True),
        (-5, 90, 1, 90, True),
    ],
)
def test_cpu_time(batch, wrapper, cores, accounted, is_noted):
    found = account(Usage(100, batch), Usage(user_cpu_s=wrapper, cores=64), cores)
    assert (found.usage.cpu_s, bool(found.notes)) == (accounted, is_noted)


def test_a_counter_that_wrapped_round_does_not_take_the_other_with_it():
    found = account(Usage(7200, 6611, 2**31), Usage(), 1)
    assert found.usage.cpu_s == 6611
    assert found.notes == (
        "The batch system's system CPU time, 2147483648 s, is not possible, and is not accounted.",
    )


def test_cpu_time_that_is_cut_down_keeps_its_proportions():
    found = account(Usage(99), Usage(user_cpu_s=750, system_cpu_s=250), 1).usage
    assert (found.user_cpu_s, found.system_cpu_s) == (75, 25)


def test_a_job_with_no_known_cores_has_one():
    assert account(Usage(100, 50), Usage(user_cpu_s=150), None).usage.cpu_s == 50


def test_each_node_adds_room_for_cpu_time_and_memory():
    batch = Usage(99, 40_000, resident_kb=40 << 30, hosts=("n1", "n2"))
    found = account(batch, Usage(), 2)
    assert (found.usage.cpu_s, found.usage.resident_kb, found.notes) == (40_000, 40 << 30, ())


@pytest.mark.parametrize(("own_s", "accounted"), [(120, 120), (5000, None)])
def test_the_jobs_own_wall_time_may_pass_its_run_only_by_clock_skew(own_s, accounted):
    batch = Usage(started_at=1_800_000_000, ended_at=1_800_000_100)
    assert account(batch, Usage(own_s), 1).usage.wall_s == accounted


def test_what_nobody_measured_stays_unknown():
    assert account(Usage(), Usage(hosts=("n1", "n2")), None).usage == Usage(hosts=("n1",))


def test_the_jobs_own_wall_time_is_within_the_time_that_it_had():
    own = Usage(wall_s=9e6, user_cpu_s=9e6)
    for batch, age_s in (Usage(), 500), (Usage(0, started_at=10, ended_at=10), None):
        found = account(batch, own, 1, age_s)
        assert not found.usage.wall_s and (found.usage.cpu_s or 0) <= 1
        assert len(found.notes) == 2
    assert account(Usage(), own, 1, age_s=9e6).usage.cpu_s == 9e6


def test_impossible_memory_is_not_accounted():
    found = account(Usage(resident_kb=500), Usage(resident_kb=10**14), 1)
    assert (found.usage.resident_kb, len(found.notes)) == (500, 1)
    assert f"{10**14} kB" in found.notes[0]


def test_the_other_figures():
    batch = Usage(0, resident_kb=10, virtual_kb=90, started_at=5)
    wrapper = Usage(0.4, resident_kb=20, virtual_kb=30, started_at=7, ended_at=8)
    assert account(batch, wrapper, 4).usage == Usage(0.4, None, None, 20, 90, 5, 8, 4)
    assert account(Usage(started_at=9), wrapper, 4).usage.ended_at is None


def test_cores_are_the_allocations_else_those_requested():
    assert account(Usage(cores=8), Usage(cores=2), 4).usage.cores == 8
    assert account(Usage(), Usage(cores=4096), 4).usage.cores == 4
    assert account(Usage(), Usage(cores=2), None).usage.cores == 2


@pytest.mark.parametrize(
    ("allocated", "named", "accounted"),
    [
        (["node07"], ["wn7.example.org"], ["node07"]),
        (["n1", "n2"], ["n1.example.org", "n1", "other"], ["n1.example.org", "n2"]),
        (["n1.a.org", "n1.b.org"], ["n1"], ["n1.a.org", "n1.b.org"]),
        ([], ["n1.example.org", "N1"], ["n1.example.org"]),
        ([], ["192.0.2.1", "192.0.2.2", "more than its cores"], ["192.0.2.1", "192.0.2.2"]),
    ],
)
def test_each_node_has_one_name(allocated, named, accounted):
    found = account(Usage(hosts=tuple(allocated)), Usage(hosts=tuple(named)), 2)
    assert list(found.usage.hosts) == accounted
