import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import Cause, Ending, Limit, Limits, Usage
from scanner.verdict import MOST_MESSAGE_CHARACTERS, Request, Wrapper, decide, merge_usage

LIMITS = Limits(wall_s=100, cpu_s=100, resident_kb=102400)
SILENT = Wrapper()


def killed(**usage):
    return Ending(Cause.KILLED, signal=9, usage=Usage(**usage))


@pytest.mark.parametrize(
    ("ending", "wrapper", "line"),
    [
        (
            Ending(Cause.OVER_LIMIT, limit=Limit.WALL, usage=Usage(wall_s=130)),
            Wrapper(0),
            "271 job killed: wall; used 130 s, requested 100 s",
        ),
        (
            Ending(Cause.OVER_LIMIT, limit=Limit.MEMORY, hold_reason="cgroup"),
            SILENT,
            "271 job killed: vmem; held: cgroup",
        ),
        (
            Ending(Cause.OVER_LIMIT, usage=Usage(wall_s=10, user_cpu_s=40)),
            SILENT,
            "271 job killed: cput; used 40 s, requested 100 s",
        ),
        (Ending(Cause.OVER_LIMIT), Wrapper(0), "271 job killed: over a limit"),
        (killed(wall_s=96), SILENT, "271 job killed: wall; used 96 s, requested 100 s"),
        (killed(wall_s=95), SILENT, "-1 Job was killed by SIGKILL"),
        (killed(user_cpu_s=81), Wrapper(137), "271 job killed: cput; used 81 s, requested 100 s"),
        (killed(user_cpu_s=80), SILENT, "-1 Job was killed by SIGKILL"),
        (
            killed(wall_s=96, resident_kb=101376),
            SILENT,
            "271 job killed: vmem; used 99 MB, requested 100 MB",
        ),
        (killed(virtual_kb=10**9), SILENT, "-1 Job was killed by SIGKILL"),
        (killed(wall_s=99), Wrapper(1), "1 Job failed with exit code 1"),
        (Ending(Cause.EXITED, exit_code=0, usage=Usage(wall_s=500)), SILENT, "0"),
        (Ending(Cause.CANCELLED, "By root", hold_reason="x"), Wrapper(0), "-1 By root; held: x"),
        (Ending(Cause.EVICTED, exit_code=0), Wrapper(0), "-1 Job was evicted"),
        (Ending(Cause.NODE_FAILURE, exit_code=0), SILENT, "-1 Node fail"),
        (Ending(Cause.NEVER_STARTED, exit_code=0), SILENT, "-1 Job never started"),
        (Ending(Cause.EXITED, exit_code=0), Wrapper(3), "3 Job failed with exit code 3"),
        (Ending(Cause.EXITED, exit_code=4), SILENT, "4 Job failed with exit code 4"),
        (Ending(Cause.SIGNALLED, "Died", signal=11), SILENT, "-1 Died; SIGSEGV"),
        (Ending(Cause.SIGNALLED, signal=99), SILENT, "-1 Job was killed by signal 99"),
        (Ending(Cause.KILLED, exit_code=0), SILENT, "-1 Job failed with unknown exit code"),
        (None, Wrapper(0), "0"),
        (None, Wrapper(usage=Usage(wall_s=99)), "-1 Job failed with unknown exit code"),
    ],
)
def test_the_table(ending, wrapper, line):
    assert decide(Request(LIMITS), ending, wrapper).line == line


def test_a_job_that_is_being_cancelled_is_not_blamed_on_a_limit():
    verdict = decide(Request(LIMITS, cancelling=True), killed(wall_s=99), SILENT)
    assert (verdict.line, verdict.inferred) == ("-1 Job was cancelled", False)


def test_only_a_guess_is_marked_as_inferred():
    assert decide(Request(LIMITS), killed(wall_s=99), SILENT).inferred
    assert not decide(Request(LIMITS), Ending(Cause.OVER_LIMIT, limit=Limit.CPU), SILENT).inferred


@pytest.mark.parametrize(
    ("batch", "wrapper", "cores", "accounted"),
    [
        (50, 60, 1, 60),
        (50, 40, 1, 50),
        (50, 300, 1, 50),
        (50, 300, 4, 300),
        (0, 2, 1, 2),
        (0, 9000, 1, 101),
        (50, 0, 1, 50),
        (50, None, 1, 50),
        (None, 60, 1, 60),
        (None, None, 1, None),
    ],
)
def test_cpu_time(batch, wrapper, cores, accounted):
    usage = merge_usage(Usage(100, batch), Usage(user_cpu_s=wrapper, cores=64), cores)
    assert usage.cpu_s == accounted


def test_the_other_figures():
    batch = Usage(0, resident_kb=10, virtual_kb=90, started_at=5, hosts=("N1.example.org", "n2"))
    wrapper = Usage(0.4, resident_kb=20, virtual_kb=30, started_at=7, ended_at=8, hosts=("n1",))
    assert merge_usage(batch, wrapper, 4) == Usage(0.4, None, None, 20, 90, 5, 8, 4, ("n1", "n2"))
    assert merge_usage(Usage(cores=8), Usage(cores=2), 4).cores == 8
    assert merge_usage(Usage(), Usage(cores=2), 4).cores == 2


figures = st.none() | st.integers(0, 10**7)
usages = st.builds(Usage, figures, figures, figures, figures, figures)
limits = st.builds(Limits, figures, figures, figures, figures)
codes = st.none() | st.integers(0, 255)
endings = st.builds(
    Ending,
    st.sampled_from(Cause),
    st.text(),
    codes,
    st.none() | st.integers(0, 127),
    st.none() | st.sampled_from(Limit),
    limits,
    st.text(),
    usages,
)


@given(
    st.builds(Request, limits, st.none() | st.integers(1, 64), st.booleans()),
    st.none() | endings,
    st.builds(Wrapper, codes, usages),
)
def test_any_verdict(request_, ending, wrapper):
    verdict = decide(request_, ending, wrapper)
    assert verdict.line.isprintable() or not any(ord(c) < 32 for c in verdict.line)
    assert len(verdict.line.splitlines()) == 1 and len(verdict.message) <= MOST_MESSAGE_CHARACTERS
    assert bool(verdict.code) == bool(verdict.message)
    if verdict.code == 0:
        assert wrapper.exit_code == 0 or (ending.cause, ending.exit_code) == (Cause.EXITED, 0)
        assert not ending or ending.cause in (
            Cause.EXITED,
            Cause.SIGNALLED,
            Cause.KILLED,
            Cause.UNKNOWN,
        )
    if verdict.inferred:
        assert ending.cause is Cause.KILLED and not request_.cancelling
    for source in filter(None, [ending and ending.usage, wrapper.usage]):
        for name in "wall_s", "cpu_s", "resident_kb", "virtual_kb":
            assert getattr(verdict.usage, name) or not getattr(source, name)
