import pytest

from backends.base import Cause, Ending, Limit, Limits, Usage, WrapperDecides
from scanner.verdict import Request, Wrapper, decide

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
            Ending(Cause.OVER_LIMIT, usage=Usage(wall_s=90, user_cpu_s=85)),
            SILENT,
            "271 job killed: cput; used 85 s, requested 100 s",
        ),
        (
            Ending(Cause.OVER_LIMIT, "code 37", usage=Usage(wall_s=40, user_cpu_s=40)),
            SILENT,
            "271 job killed: over a limit; code 37",
        ),
        (
            Ending(Cause.OVER_LIMIT, "the site's rule", usage=Usage(wall_s=130)),
            SILENT,
            "271 job killed: wall; used 130 s, requested 100 s; the site's rule",
        ),
        (Ending(Cause.FAILED), Wrapper(0), "-1 Job failed"),
        (Ending(Cause.FAILED, "FAILED 0:0", usage=Usage(wall_s=99)), SILENT, "-1 FAILED 0:0"),
        (Ending(Cause.UNKNOWN), Wrapper(0), "0"),
        (Ending(Cause.UNKNOWN, "Died"), SILENT, "-1 Died"),
        (Ending(Cause.OVER_LIMIT), Wrapper(0), "271 job killed: over a limit"),
        (killed(wall_s=96), SILENT, "271 job killed: wall; used 96 s, requested 100 s"),
        (killed(wall_s=95), SILENT, "-1 Job was killed by SIGKILL"),
        (killed(user_cpu_s=81), Wrapper(137), "271 job killed: cput; used 81 s, requested 100 s"),
        (killed(wall_s=96), Wrapper(129), "271 job killed: wall; used 96 s, requested 100 s"),
        (killed(wall_s=96), Wrapper(128), "128 Job failed with exit code 128"),
        (
            Ending(Cause.KILLED, "Killed by root", usage=Usage(wall_s=96)),
            SILENT,
            "271 job killed: wall; used 96 s, requested 100 s",
        ),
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


@pytest.mark.parametrize(
    ("cause", "wrapper", "code"),
    [(Cause.EXITED, Wrapper(3), 3), (Cause.EXITED, SILENT, 4), (Cause.EVICTED, SILENT, None)],
)
def test_the_payloads_code_is_the_wrappers_else_that_of_a_script_that_exited(cause, wrapper, code):
    assert decide(Request(), Ending(cause, exit_code=4), wrapper).payload_code == code


def test_with_no_record_the_cause_is_not_known():
    assert decide(Request(), None, SILENT).cause is None
    assert decide(Request(), Ending(Cause.UNKNOWN), SILENT).cause is Cause.UNKNOWN


def test_memory_is_told_in_units_of_1024():
    ending = Ending(Cause.OVER_LIMIT, limit=Limit.MEMORY, usage=Usage(resident_kb=4 << 20))
    assert decide(Request(), ending, SILENT).line == "271 job killed: vmem; used 4096 MB"


def test_only_a_guess_is_marked_as_inferred():
    assert decide(Request(LIMITS), killed(wall_s=99), SILENT).inferred
    assert not decide(Request(LIMITS), Ending(Cause.OVER_LIMIT, limit=Limit.CPU), SILENT).inferred


LATE = Ending(Cause.OVER_LIMIT, limit=Limit.WALL)


@pytest.mark.parametrize(
    ("rule", "wrapper_code", "code"),
    [
        (WrapperDecides.ON_SUCCESS, 0, 0),
        (WrapperDecides.ON_SUCCESS, 3, 271),
        (WrapperDecides.ON_SUCCESS, None, 271),
        (WrapperDecides.ALWAYS, 3, 3),
        (WrapperDecides.ALWAYS, None, 271),
        (WrapperDecides.NEVER, 0, 271),
    ],
)
def test_when_the_wrapper_outranks_the_cause(rule, wrapper_code, code):
    verdict = decide(Request(), LATE._replace(wrapper_decides=rule), Wrapper(wrapper_code))
    assert verdict.code == code
    assert ["over wall" in note for note in verdict.notes] == [True] * (code == 0)


def test_the_batch_systems_exit_code_stands_if_the_wrapper_never_decides():
    ending = Ending(Cause.EXITED, exit_code=4, wrapper_decides=WrapperDecides.NEVER)
    assert decide(Request(), ending, Wrapper(0)).code == 4


@pytest.mark.parametrize("rule", WrapperDecides)
def test_a_cancelled_job_is_never_a_success(rule):
    assert decide(Request(), Ending(Cause.CANCELLED, wrapper_decides=rule), Wrapper(0)).code == -1


def test_a_late_job_that_is_being_cancelled_is_no_success():
    ending = LATE._replace(wrapper_decides=WrapperDecides.ON_SUCCESS)
    assert decide(Request(cancelling=True), ending, Wrapper(0)).code == 271


def test_a_plain_success_has_no_note():
    for cause in Cause.EXITED, Cause.UNKNOWN:
        assert decide(Request(), Ending(cause), Wrapper(0)).notes == ()


def test_enforced_limits_come_before_requested_ones():
    shorter = decide(Request(LIMITS), killed(wall_s=50)._replace(limits=Limits(wall_s=50)), SILENT)
    assert shorter.line == "271 job killed: wall; used 50 s, requested 50 s"
    assert shorter.limits == LIMITS._replace(wall_s=50)
    longer = decide(Request(LIMITS), killed(wall_s=99)._replace(limits=Limits(wall_s=500)), SILENT)
    assert longer.line == "-1 Job was killed by SIGKILL"


def test_virtual_size_is_not_compared_with_a_resident_limit():
    killed = Ending(Cause.KILLED, signal=9, usage=Usage(resident_kb=10, virtual_kb=9000))
    assert decide(Request(Limits(resident_kb=1000)), killed, Wrapper()).code == -1
    assert decide(Request(Limits(virtual_kb=1000)), killed, Wrapper()).code == 271
