"""What holds for every verdict. The examples are seeded in conftest.py."""

from hypothesis import given, settings
from hypothesis import strategies as st

from backends.base import Cause, Ending, Limit, Limits, Usage, WrapperDecides
from scanner.arc.diag import block_lines
from scanner.arc.past_jobs import accounted
from scanner.verdict import MOST_MESSAGE_CHARACTERS, Request, Wrapper, decide, shares
from scanner.verdict.usage import MOST_EXTRA_CORES_PER_NODE, MOST_WALL_S

# Of all magnitudes, so that two are often near each other and often far apart.
figures = st.sampled_from([None, 0, 0.02, 1, 60, 99.5, 100, 400, 7200, 30_000, 9e6, 2**31])
cores = st.sampled_from([None, 1, 2, 8, 4096])
hosts = st.lists(st.sampled_from(["n1", "n1.example.org", "n2", "wn7"]), unique=True).map(tuple)
times = st.sampled_from([None, 1000, 1100, 90_000])
usages = st.builds(Usage, figures, figures, figures, figures, figures, times, times, cores, hosts)
limits = st.builds(Limits, figures, figures, figures, figures)
codes = st.sampled_from([None, 0, 3, 137])
endings = st.builds(
    Ending,
    cause=st.sampled_from(Cause),
    words=st.text(max_size=5) | st.just("long\n" * 200),
    exit_code=codes,
    signal=st.sampled_from([None, 0, 9, 99]),
    limit=st.none() | st.sampled_from(Limit),
    limits=limits,
    hold_reason=st.text(max_size=5),
    usage=usages,
    wrapper_decides=st.none() | st.sampled_from(WrapperDecides),
)
requests = st.builds(Request, limits, st.integers(1, 8), st.booleans(), figures)
wrappers = st.builds(Wrapper, codes, usages)
many = settings(max_examples=300)


@many
@given(
    requests, endings, usages, st.sampled_from([WrapperDecides.ON_SUCCESS, WrapperDecides.ALWAYS])
)
def test_a_wrappers_0_with_a_completed_script_is_a_success(request_, ending, usage, rule):
    ending, request_ = ending._replace(wrapper_decides=rule), request_._replace(cancelling=False)
    verdict = decide(request_, ending, Wrapper(0, usage))
    assert (verdict.line == "0") == (ending.cause is not Cause.CANCELLED)


@many
@given(requests, st.none() | endings, wrappers)
def test_the_line_is_well_formed_and_claims_nothing_without_ground(request_, ending, wrapper):
    verdict = decide(request_, ending, wrapper)
    assert not any(ord(character) < 32 for character in verdict.line)
    assert len(verdict.line.splitlines()) == 1 and len(verdict.message) <= MOST_MESSAGE_CHARACTERS
    assert bool(verdict.code) == bool(verdict.message)
    if verdict.code == 0:
        assert wrapper.exit_code == 0 or (ending.cause, ending.exit_code) == (Cause.EXITED, 0)
    if verdict.inferred:
        assert ending.cause in (Cause.KILLED, Cause.UNKNOWN) and not request_.cancelling
    if verdict.limit and not (ending.cause is Cause.OVER_LIMIT and ending.limit):
        used = shares(verdict.usage, verdict.limits)
        assert any(share.limit is verdict.limit and share.ratio > 0.8 for share in used)


@many
@given(requests, endings, wrappers)
def test_the_accounted_figures_are_possible(request_, ending, wrapper):
    verdict, batch = decide(request_, ending, wrapper), ending.usage
    block = block_lines(verdict, wrapper, "", "")
    found = accounted("\n".join(block))
    nodes = len({line for line in block if line.startswith("nodename=")})
    assert found["cores"] == (batch.cores or request_.cores)
    assert nodes <= (len(batch.hosts) or found["cores"])
    assert batch.wall_s or (found["wall_s"] or 0) <= MOST_WALL_S
    per_core_s = 1 + (MOST_WALL_S if found["wall_s"] is None else found["wall_s"])
    if (found["cpu_s"] or 0) > per_core_s * found["cores"]:
        # Only the batch system can vouch for more than the allocation.
        assert found["cpu_s"] < batch.cpu_s + 1
        most_cores = found["cores"] + MOST_EXTRA_CORES_PER_NODE * (nodes or 1)
        assert found["cpu_s"] <= per_core_s * most_cores
    if found["started_at"] and found["ended_at"] and not (batch.started_at and batch.ended_at):
        assert found["started_at"] <= found["ended_at"]


@many
@given(requests, endings, wrappers)
def test_a_measurement_is_dropped_only_with_a_note(request_, ending, wrapper):
    verdict = decide(request_, ending, wrapper)
    if not any("possible" in note for note in verdict.notes):
        for source in ending.usage, wrapper.usage:
            for name in "wall_s", "cpu_s", "resident_kb", "virtual_kb":
                assert getattr(verdict.usage, name) or not getattr(source, name)
