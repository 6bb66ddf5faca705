import shlex

from hypothesis import given
from hypothesis import strategies as st

from backends.base import Limits
from scanner.arc.grami import parse_grami, requested_limits


def test_quoting_and_the_last_assignment():
    grami = parse_grami(
        "joboption_count=1\njoboption_count='4'\njoboption_env_0=A='b c'\nempty=\n"
        "joboption_jobname='it'\\''s\njoboption_count=99\n'\r\n"
    )
    assert grami == {
        "joboption_count": "4",
        "joboption_env_0": "A=b c",
        "empty": "",
        "joboption_jobname": "it's\njoboption_count=99\n",
    }


def test_limits_are_for_the_whole_job():
    grami = {"joboption_count": "4", "joboption_cputime": "400", "joboption_memory": "100"}
    assert requested_limits(grami, {"": 200}) == Limits(100, 400, 400 * 1024)
    assert requested_limits({"joboption_memory": ""}, {"": 200}) == Limits(resident_kb=200 * 1024)
    assert requested_limits({"joboption_walltime": "-5"}, {}) == Limits()


@given(st.dictionaries(st.from_regex(r"[a-z_]{1,9}", fullmatch=True), st.text("ab '\"\\\n=$`")))
def test_it_reads_what_a_shell_would(values):
    text = "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items())
    assert parse_grami(text) == values


@given(st.text("a1='\"\\\n\u00b2"))
def test_any_text_gives_limits(text):
    limits = requested_limits(
        parse_grami(f"joboption_count={text}\njoboption_cputime={text}"), {"": 1}
    )
    assert all(limit is None or limit > 0 for limit in limits)
