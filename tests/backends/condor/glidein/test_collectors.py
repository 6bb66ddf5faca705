import re

import pytest
from classad2 import ClassAd
from hypothesis import given
from hypothesis import strategies as st

from backends.condor.glidein.compare import glideins_in
from backends.condor.glidein.frontends import collector_addresses
from scanner.cli.main import main


@pytest.mark.parametrize(
    ("text", "addresses"),
    [
        ("cm-1.test", ["cm-1.test:9618"]),
        ("cm.test:9620-9660,other.test", ["cm.test:9620"]),
        ("a.test:9618?sock=collector1-40; b.test", ["a.test:9618?sock=collector1", "b.test:9618"]),
        ("a.test:1?alias=x&sock=my-collector&CCBID=b.test", ["a.test:1?sock=my-collector"]),
        ("a.test:$RANDOM_INTEGER(9620,9630)", ["a.test:9620"]),
        ("a.test:9618?sock=collector$RANDOM_INTEGER(3,9)", ["a.test:9618?sock=collector3"]),
        ("[::1]:9619", ["[::1]:9619"]),
        ("a.test b.test;<a.test:1>;a.test:70000;", []),
    ],
)
def test_addresses_of_a_frontend(text, addresses):
    assert collector_addresses(text) == addresses


@given(st.lists(st.sampled_from([*"a1:;,?&-<> \n", "sock=", "$RANDOM_INTEGER(1,2)", "$(X)"])))
def test_an_address_is_never_more_than_host_port_and_socket(parts):
    for address in collector_addresses("".join(parts)):
        assert re.fullmatch(r"[\w.-]+:\d+(\?sock=[\w.-]+)?", address)


def test_a_pilot_counts_once_however_many_slots_it_has():
    slots = {
        "slot1@glidein_1@wn": "Unclaimed",
        "slot1_1@glidein_1@wn": "Claimed",
        "slot1_2@glidein_1@wn": "Claimed",
        "slot1@glidein_2@wn": "Unclaimed",
        "slot2@glidein_2@wn": "Unclaimed",
        "glidein_3@wn": "Claimed",
        "glidein_4@wn": "Drained",
        "slot1@wn": "Owner",
    }
    found = glideins_in([ClassAd(), *(ClassAd({"Name": n, "State": s}) for n, s in slots.items())])
    assert found.glideins == {"glidein_1@wn", "glidein_2@wn", "glidein_3@wn", "glidein_4@wn", "wn"}
    assert (found.claimed, found.unclaimed) == ({"glidein_1@wn", "glidein_3@wn"}, {"glidein_2@wn"})


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["compare", "a,b", "c"], "is a list"),
        (["compare", "", "c"], "is not a host"),
        (["compare", "a", "b", "--max-difference", "few"], "neither a number"),
        (["sites", "-g", "("], "not a regular expression"),
        (["sites", "-e", "country"], "invalid choice"),
        (["groups", "--timeout", "0"], "not between zero and one day"),
        (["analyze", "1 || true"], "not a job id"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_asked(words, complaint, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["glidein", *words])
    assert complaint in capsys.readouterr().err
