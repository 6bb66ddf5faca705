import pytest
from classad2 import ClassAd
from hypothesis import given
from hypothesis import strategies as st

from backends.condor.glidein import clauses
from backends.condor.glidein.entries import Matcher
from backends.condor.glidein.outcome import CANNOT_TELL, EXCLUDED, MATCHES

JOB = ClassAd('[RequestCpus = 8; RequestMemory = 2 * 1024; Owner = "a&&b"; Unset = undefined]')
ATTRIBUTES = {
    "job": "GlideClientConstraintJobCondorExpr",
    "factory": "GlideClientMatchingInternalPythonExpr",
    "match": "GlideClientMatchingGlideinCondorExpr",
    "start": "GlideClientConstraintFactoryCondorExpr",
}


def judge(**expressions):
    entry = {
        "Name": "e1@v3@factory@vo.main",
        "GlideFactoryName": "e1@v3@factory",
        "GLIDEIN_Site": "A",
        "GlideFactoryConfigPerEntryMaxIdle": 5,
        **{
            ATTRIBUTES.get(key, key): text for key, text in {"match": "True", **expressions}.items()
        },
    }
    outcome = Matcher(JOB).judge(ClassAd(entry))
    return outcome.check, outcome.verdict, outcome.clause, outcome.detail


@pytest.mark.parametrize(
    "expressions",
    [
        {"job": 'Owner == "a&&b" && (RequestCpus > 9 ? false : true)', "start": "True"},
        {"factory": 'EntryName == "e1" && GlideinConfigPerEntryMaxIdle > 0 && PubKeyType == "RSA"'},
        {"match": 'job["RequestMemory"] == 2048 and "Unset" not in job and "owner" not in job'},
        {"match": 'glidein["attrs"]["GlideinConfigPerEntryMaxIdle"] == 5'},
        {"match": 'glidein["attrs"].get("FactoryName", "") == "factory"'},
        {"start": 'HAS_CVMFS || GLIDEIN_Site == "A"'},
        {"start": "TARGET.Absent is undefined && TARGET.RequestCpus < 1e3"},
        {"GLIDEIN_In_Downtime": "False"},
    ],
)
def test_matches(expressions):
    assert judge(**expressions) == ("", MATCHES, "", "")


@pytest.mark.parametrize(
    ("expressions", "check", "clause", "detail"),
    [
        ({"GLIDEIN_In_Downtime": "True"}, "downtime", "GLIDEIN_In_Downtime", "in downtime"),
        (
            {"job": "((true) && (RequestCpus <= 4))"},
            "job query",
            "RequestCpus <= 4",
            "RequestCpus = 8",
        ),
        ({"job": "Absent"}, "job query", "Absent", "Absent is undefined"),
        ({"job": "error || true"}, "job query", "error || true", "never true"),
        (
            {"factory": '(GLIDEIN_Site == "B") || (X > 1)'},
            "factory query",
            'GLIDEIN_Site == "B" || X > 1',
            "GLIDEIN_Site = 'A'; X is undefined",
        ),
        (
            {"match": "attr_dict", "start": "HAS_CVMFS && GLIDEIN_Site == Owner"},
            "start expression",
            "GLIDEIN_Site == Owner",
            "GLIDEIN_Site = 'A', Owner = 'a&&b'",
        ),
    ],
)
def test_exclusions(expressions, check, clause, detail):
    assert judge(**expressions) == (check, EXCLUDED, clause, detail)


@pytest.mark.parametrize(
    ("expressions", "detail"),
    [
        # Each is false or undefined here, and may be true on a worker node.
        ({"start": "true && HAS_CVMFS =?= true"}, "it needs HAS_CVMFS"),
        ({"start": "false || TARGET.RequestCpus <= MY.Cpus"}, "it needs Cpus"),
        ({"start": "a b"}, "it is not a ClassAd expression"),
        ({"job": "true) || (true"}, "it is not a ClassAd expression"),
        ({"match": 'glidein["attrs"]["PubKeyID"]'}, "the frontend does not publish it"),
        ({"match": ""}, "it is not in the ad"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_cannot_tell(expressions, detail):
    _, verdict, _, found = judge(**expressions)
    assert (verdict, found) == (CANNOT_TELL, detail)


def test_an_expression_too_deep_for_newer_bindings_excludes_nothing():
    assert judge(job="1" + "+1" * 9000)[1] != EXCLUDED


@given(
    st.recursive(
        st.sampled_from(["true", "false", "Unset", "RequestCpus > 4", 'Owner == "(||\\""', "Slot"]),
        lambda inner: st.builds(
            str.format,
            st.sampled_from(["{} && {}", "{} || {}", "({})", "!({})", "({} ? {} : false)"]),
            inner,
            inner,
        ),
        max_leaves=6,
    )
)
def test_a_sure_verdict_holds_whatever_the_unknown_attribute_is(text):
    verdict = clauses.evaluate(
        text, clauses.Scope(JOB, None, lambda ref: ref.name == "Slot")
    ).verdict
    truths = {
        ClassAd(f"[Slot = {slot}; Result = {text}; {repr(JOB)[1:]}").eval("Result") is True
        for slot in ("true", "false", "undefined")
    }
    if verdict == CANNOT_TELL:
        assert "Slot" in text
    else:
        assert truths == {verdict == MATCHES}


@pytest.mark.parametrize(
    "match",
    [
        'glidein["attrs"].get("A") == 1 or str(glidein["attrs"]["B"]) == "1"',
        '"C" in glidein["attrs"] and glidein["attrs"]["A"] in [1, "1"]',
        'len(glidein["attrs"]) == 3',
    ],
)
@given(st.lists(st.dictionaries(st.sampled_from("ABC"), st.sampled_from([1, "1", True, 2]))))
def test_an_entry_is_judged_the_same_whatever_came_before_it(match, entries):
    matcher = Matcher(JOB)
    for attributes in entries:
        entry = ClassAd({ATTRIBUTES["match"]: match, **attributes})
        assert matcher.judge(entry) == Matcher(JOB).judge(entry)
