from itertools import count

import pytest

from scanner.reports.black_holes import LAPSE_S, Farm, Observation
from tests.scanner.reports.farm_simulation import simulate


class Timeline:
    def __init__(self):
        self.farm, self._clock = Farm(), count(1000, 10)
        self.end([f"wn{number}" for number in range(2, 9)] * 5, failed=False)

    def end(self, hosts, failed=True, vo="atlas", ran_s=5, **more):
        for host in hosts:
            self.now = next(self._clock)
            self.farm.add(Observation(host, vo, failed, self.now - ran_s, self.now, **more))

    @property
    def named(self):
        return set(self.farm.black_holes(self.now))


@pytest.fixture
def farm():
    return Timeline()


def test_six_quick_failures_name_a_host_and_five_do_not(farm):
    farm.end(["wn1"] * 5)
    assert farm.named == set()
    farm.end(["wn1"])
    assert farm.named == {"wn1"}


def test_hosts_that_eat_most_jobs_do_not_hide_each_other(farm):
    farm.end(["wn1", "wn9"] * 500)
    assert farm.named == {"wn1", "wn9"}


def test_a_vo_that_fails_everywhere_names_no_host_even_the_first(farm):
    farm.end(["wn1"] * 40)
    farm.end([f"wn{number}" for number in range(2, 9)])
    assert farm.named == set()


def test_an_outage_of_the_vo_an_hour_later_clears_no_host(farm):
    farm.end(["wn1"] * 10)
    farm.end(["wn2"] * 360, failed=False)
    farm.end([f"wn{number}" for number in range(2, 9)])
    assert farm.named == {"wn1"}


def test_on_two_hosts_one_failure_of_the_other_clears_nothing_and_many_do(farm):
    farm.end(["wn2"] * 10, failed=False, vo="small")
    farm.end(["wn1"] * 40 + ["wn2"], vo="small")
    assert farm.named == {"wn1"}
    farm.end(["wn2"] * 9, vo="small")
    assert "wn1" not in farm.named


def test_a_vo_is_compared_only_with_itself(farm):
    farm.end(["wn1"] * 40, vo="only here")
    assert farm.named == set()


def test_one_crash_is_one_event_and_many_crashes_are_many(farm):
    farm.end(["wn1"] * 50, ran_s=550, interrupted=True)
    assert farm.named == set()
    farm.end(["wn1"] * 5, interrupted=True)
    assert farm.named == {"wn1"}


def test_jobs_from_before_the_trouble_do_not_clear_a_host(farm):
    farm.end(["wn1"] * 10)
    farm.end(["wn1"] * 20, failed=False, ran_s=7200)
    assert farm.named == {"wn1"}


def test_a_host_that_has_recovered_is_cleared(farm):
    farm.end(["wn1"] * 500)
    farm.end(["wn1"] * 4, failed=False)
    assert farm.named == {"wn1"}
    farm.end(["wn1"], failed=False)
    assert farm.named == set()


def test_a_host_that_fails_nothing_more_is_cleared(farm):
    farm.end(["wn1"] * 10)
    assert farm.farm.black_holes(farm.now + LAPSE_S + 1) == {}


def test_a_simulated_farm():
    figures = simulate(seed=1, days=3)
    assert figures.black_holes > 50 and figures.named_within_15 >= 0.95 * figures.black_holes
    assert figures.false_alarms == 0
