import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backends.condor.glidein.match_expr import evaluate
from backends.condor.glidein.match_syntax import hidden_from_loops
from backends.condor.glidein.outcome import CANNOT_TELL, EXCLUDED, MATCHES

JOB = {"RequestMemory": 4096, "RequestCpus": 4, "Sites": "A,B", "Big": "x" * 200_000}
ATTRS = {"Site": "C", "MaxMem": 2500, "GLIDEIN_CPUS": "slot", "Zero": 0}


@pytest.mark.parametrize(
    ("text", "clause", "detail"),
    [
        (
            '(True) and (job["RequestMemory"] <= glidein["attrs"]["MaxMem"] and True)',
            "job['RequestMemory'] <= glidein['attrs']['MaxMem']",
            "4096 <= 2500",
        ),
        (
            '"Sites" not in job or glidein["attrs"]["Site"] in job["Sites"].split(",")',
            "'Sites' not in job or glidein['attrs']['Site'] in job['Sites'].split(',')",
            "'Sites' not in job or 'C' in ['A', 'B']",
        ),
        ('not job["RequestCpus"] > 1', "not job['RequestCpus'] > 1", "not (4 > 1)"),
        (
            'True and job["requestcpus"] == 4',
            "job['requestcpus']",
            "raises KeyError: 'requestcpus'",
        ),
        ('job["Sites"]', "job['Sites']", "'A,B', which is not True"),
        ('1 < glidein["attrs"]["Site"]', None, "1 < 'C' raises TypeError"),
        ('glidein["attrs"].has_key("Site")', None, "raises AttributeError"),
        ('"A" in string.split(job["Sites"])', "string", "raises NameError"),
        (
            'any(s == glidein["attrs"]["Site"] for s in job["Sites"].split(","))',
            None,
            "False for s in ['A', 'B'], last 'B' == 'C'",
        ),
        ("all(n < 2 for n in [1, 2, 3])", None, "False for n in [1, 2, 3], last 2 < 2"),
        ('[int(s) for s in job["Sites"]]', "int(s)", "raises ValueError"),
    ],
)
def test_exclusion_names_the_clause_and_its_values(text, clause, detail):
    outcome = evaluate(text, JOB, ATTRS)
    assert outcome.verdict == EXCLUDED
    assert clause in (None, outcome.clause)
    assert outcome.detail.startswith(detail)


@pytest.mark.parametrize(
    ("attrs", "cpus"),
    [
        ({}, 1),
        ({"GLIDEIN_CPUS": 8}, 8),
        ({"GLIDEIN_CPUS": "8", "GLIDEIN_ESTIMATED_CPUS": 2}, 8),
        ({"GLIDEIN_CPUS": "auto"}, 1),
        ({"GLIDEIN_CPUS": "slot", "GLIDEIN_ESTIMATED_CPUS": "16"}, 16),
        ({"GLIDEIN_CPUS": "node", "GLIDEIN_ESTIMATED_CPUS": 32}, 32),
        ({"GLIDEIN_CPUS": -1, "GLIDEIN_ESTIMATED_CPUS": 4}, 4),
    ],
)
def test_cpus_of_an_entry(attrs, cpus):
    assert evaluate(f"getGlideinCpusNum(glidein) == {cpus}", JOB, attrs).verdict == MATCHES


def test_other_functions_of_a_frontend():
    text = (
        'getGlideinNodesNum(glidein) == 1 and safe_boolcomp("true", True) '
        "and getGlideinCpusNum(glidein, False) == -1"
    )
    assert evaluate(text, JOB, ATTRS).verdict == MATCHES


def test_code_is_never_run(tmp_path):
    for text in "open({!r}, 'w')", "__import__('os').mkdir({!r})", "os.mkdir({!r})":
        outcome = evaluate(text.format(str(tmp_path / "made")), JOB, ATTRS)
        assert outcome.verdict == CANNOT_TELL
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("job.__class__", "Attribute is not supported"),
        ("'{0}'.format(job)", "format() is not supported"),
        ("job.pop('Sites')", "pop() is not supported"),
        ("(lambda: True)()", "is not supported"),
        ("[1 for a in job['Big']]", "too much work"),
        ("any(0 " + "for a in '0123456789' " * 12 + ")", "too much work"),
        ("[str(a) for a in 'x' " + "for a in [(a, a)] " * 60 + "]", "too much work"),
        ("[1 " + "for a in 'x' " * 1500 + "]", "too much work"),
        ("sum(([1] for a in 'xy'), [])", "one argument"),
        ("[1 for job['x'] in 'a']", "must be a name"),
        ("[1 for a, *b in ['a']]", "not supported"),
        ("[int(1) for int in [1]]", "not supported"),
        ("attr_dict['X']", "attr_dict is not known"),
        ("glidein['params']", "does not publish"),
        ("9 ** 9 ** 9", "Pow is not supported"),
        ("'x' * 99999999999", "too much work"),
        ("[0] * 99999999999", "numbers only"),
        ("'%999999999d' % 1", "numbers only"),
        ("*".join(["99999999999"] * 50), "too large"),
        ("job['Big'].replace('x', job['Big'])", "too much work"),
        ("+".join(["job['Big']"] * 20), "too much work"),
        ("job['Big'] in job['Big']", "too much work"),
        ("int(job['Big'])", "too much work"),
        ("-" * 5000 + "1", "nested too deeply"),
        ("1" + "+1" * 5000, "nested too deeply"),
        (" " * 20_001, "longer than"),
        ("job <> 1", "not Python 3"),
        ("\0", "not Python 3"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_cannot_tell(text, reason):
    outcome = evaluate(text, JOB, ATTRS)
    assert outcome.verdict == CANNOT_TELL and reason in outcome.detail


def test_a_clause_that_is_not_reached_needs_no_support():
    assert evaluate("True or attr_dict['X']", JOB, ATTRS).verdict == MATCHES


@pytest.mark.parametrize(
    "text",
    [
        "any(int(x) for x in ['1', 'not reached'])",
        "[x for x in 'ab' if [x for x in 'cd']] == ['a', 'b']",
        "[job for job in [1]] == [1] and 'Sites' in job",
        "[list(g) for g in [(x for _ in 'a') for x in 'ab']] == [['b'], ['b']]",
        "[name for name in job if name.startswith('Si')] == ['Sites']",
    ],
)
def test_a_comprehension_is_lazy_and_has_names_of_its_own(text):
    assert eval(text, {"job": JOB}) is True
    assert evaluate(text, JOB, ATTRS).verdict == MATCHES


@pytest.mark.parametrize("text", ["any(x == job['Sites'] for x in 'a')", "any(x for x in job)"])
def test_names_that_a_frontends_eval_hides_are_noticed(text):
    try:
        is_hidden = eval(text, {}, {"job": JOB}) is None
    except NameError:
        is_hidden = True
    assert hidden_from_loops(text) is is_hidden


LEAVES = st.sampled_from(
    [
        *("0", "1", "2500", "1.5", "True", "False", "None", "'A'", "'4'", "''", "['A', 1]"),
        *('job["Sites"]', 'job["RequestCpus"]', 'job["Absent"]', 'job.get("Absent")'),
        *('job.get("Sites", "").split(",")', 'glidein["attrs"]["Site"]', '"Sites" in job'),
        *('glidein["attrs"].get("Zero", 1)', 'glidein["site"]'),
    ]
)
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in ("and", "or", "==", "!=", "<", "<=", ">=", "in", "not in")),
    *("({} + {})", "({} - {})", "({} / {})", "({} < {} <= 2)", "({} if {} else 1)", "[{}, {}]"),
    *("(not {})", "(-{})", "int({})", "str({})", "len({})", "({})[0]", "({})[:1]", "({}).lower()"),
    *("max({}, {})", "({}).startswith({})", "set({}).isdisjoint({})"),
    *("any(x == {} for x in {})", "all(x for x in {} if x != {})", "[x + {} for x in {}]"),
    *("len({{x for y in {} for x in {}}})", "[b for a, b in [{}, {}]]", "sum(1 for x in {})"),
    *("{{x: {} for x in {}}}.get('A')", "({} in (x for x in {}))", "sorted(x for x in {})"),
]
EXPRESSIONS = st.recursive(
    LEAVES, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=8
)


@settings(max_examples=400)
@given(EXPRESSIONS)
def test_agrees_with_python(text):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            matches = eval(text, {"job": JOB, "glidein": {"attrs": ATTRS}}) == True  # noqa: E712
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
            matches = False
    assert evaluate(text, JOB, ATTRS).verdict == (MATCHES if matches else EXCLUDED)
