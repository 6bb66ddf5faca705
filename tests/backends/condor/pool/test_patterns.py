from argparse import ArgumentTypeError

import pytest
from classad2 import ClassAd
from hypothesis import given
from hypothesis import strategies as st

from backends.condor.pool.patterns import AD_TYPES, Pattern, parse_pattern, select, what_to_ask
from backends.condor.pool.query import parse_expression

ADS = [
    ClassAd('[Name = "slot1@a"; Cpus = 2 * 4; Start = TARGET.X; Load = real("NaN"); L = {1, "x"}]'),
    ClassAd(r'[Name = "slot[2]@b"; cpus = 1; Odd = "a\377"; Loop = Loop + 1]'),
    ClassAd("[Cpus = 99]"),
]


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("/fifemon/htcondor/schedds/s1/Jobs/value", (["schedds"], "s1", "Jobs")),
        ("/*/*/*/*/Jobs/*", (list(AD_TYPES), "*", "Jobs")),
        ("/fifemon/htcondor/*", (list(AD_TYPES), "*", "*")),
        ("s*/*/Recent*", (["schedds", "startds"], "*", "Recent*")),
        ("hads/", (["hads"], "*", "*")),
    ],
)
def test_forms(text, pattern):
    assert parse_pattern(text) == pattern


@pytest.mark.parametrize("text", ["", "/", "/intel/x", "jobs/*/X", "startds//X", "startds/*/a b"])
def test_what_names_nothing_is_refused(text):
    with pytest.raises(ArgumentTypeError):
        parse_pattern(text)


@given(st.sampled_from(list(AD_TYPES)), st.text(min_size=1), st.text("aZ_1", min_size=1))
def test_a_metric_name_is_a_pattern_for_itself(daemon_type, name, stat):
    pattern = parse_pattern(f"/fifemon/htcondor/{daemon_type}/{name}/{stat}/value")
    assert pattern == ([daemon_type], name, stat)


def test_asks_only_for_what_is_wanted():
    both = [Pattern([], "a", "Cpus"), Pattern([], "b@c", "Memory")]
    assert what_to_ask(both) == (['Name == "a" || Name == "b@c"'], ["Name", "Cpus", "Memory"])
    assert what_to_ask([*both, Pattern([], '" || "', "Recent*")]) == ([], [])


def test_values():
    found = select(ADS, [Pattern([]), Pattern([], "*", "CPUS")])
    del found["Name"]
    assert found == {
        "Cpus": {"slot1@a": 8, "slot[2]@b": 1},
        "Start": {"slot1@a": "TARGET.X"},
        "Load": {"slot1@a": "nan"},
        "L": {"slot1@a": [1, "x"]},
        "Loop": {"slot[2]@b": "Loop + 1"},
        "Odd": {"slot[2]@b": "a\ufffd"},
    }


def test_only_the_star_is_special():
    assert select(ADS, [Pattern([], "slot[2]*", "c*")]) == {"cpus": {"slot[2]@b": 1}}
    assert select(ADS, [Pattern([], "slot?@a")]) == {}


@given(st.text("aB.+@*", min_size=1, max_size=6), st.text("Ab.+@", min_size=1, max_size=6))
def test_the_collector_leaves_out_only_names_that_do_not_match(wanted, name):
    ad, patterns = ClassAd({"Name": name}), [Pattern([], wanted, "Name")]
    constraints, _ = what_to_ask(patterns)
    for constraint in constraints:
        assert parse_expression(constraint).eval(ad) == bool(select([ad], patterns))
    assert constraints or wanted.count("*") > 3 or not wanted.strip("*")
