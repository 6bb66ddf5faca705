"""From each recorded ending to the line that the user reads."""

import pytest

from backends.base import Ending, Limits
from scanner.verdict import Request, Wrapper, decide
from tests.backends.sge.replay import altered, job, line_of, recorded

LIMIT_37 = "SGE error 37 : qmaster enforced h_rt, h_cpu, or h_vmem limit"
KILLED = "-1 SGE error 100 : assumedly after job (killed by SIG{})"
UNSTARTED = "-1 SGE error {} (the job could not be started on labnode)"
# Jobs that have no limits of their own still have defaultmemory.
GRAMI = Limits(resident_kb=2000 * 1024)


def result(answer, wrapper_code=None, cancelling=False):
    ending = answer if isinstance(answer, Ending) else None
    return decide(Request(GRAMI, 1, cancelling), ending, Wrapper(wrapper_code)).line


def result_of(cell, name, file="accounting", **details):
    cell.write(recorded(file))
    number = line_of(name, file).split(":")[5]
    return result(cell.settled(job(number, cancelling=details.get("cancelling"))), **details)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("exit0", "0"),
        ("exit3", "3 Job failed with exit code 3"),
        ("signal_term", KILLED.format("TERM")),
        ("child_signal", "137 Job failed with exit code 137"),
        ("h_rt", f"271 job killed: wall; used 6 s, requested 5 s; {LIMIT_37}"),
        ("s_rt_equal_h_rt", f"271 job killed: wall; used 6 s, requested 5 s; {LIMIT_37}"),
        ("s_rt", "271 job killed: wall; used 6 s, requested 5 s"),
        ("h_cpu", "271 job killed: cput; used 3 s, requested 3 s"),
        ("s_cpu_equal_h_cpu", "271 job killed: cput; used 3 s, requested 3 s"),
        ("h_cpu_sum", f"271 job killed: cput; used 4 s, requested 3 s; {LIMIT_37}"),
        ("h_vmem_sum", f"271 job killed: vmem; used 124 MB, requested 120 MB; {LIMIT_37}"),
        ("s_vmem_equal_h_vmem", f"271 job killed: vmem; used 205 MB, requested 120 MB; {LIMIT_37}"),
        ("h_vmem_one", "1 Job failed with exit code 1"),
        ("qdel_running", KILLED.format("KILL")),
        ("eqw_output", UNSTARTED.format("26 : opening input/output file")),
        ("shell_missing", UNSTARTED.format("27 : searching requested shell")),
        ("eqw_exit100", "100 Job failed with exit code 100"),
        ("exit99", "0"),
        ("qmod_rj", "0"),
        ("pe2", "0"),
        ("pe2_tight", "0"),
        ("array", "2 Job failed with exit code 2"),
        ("suspended", "0"),
        ("colon", "0"),
        ("mem_gigabyte", "0"),
        ("outlives_master", "0"),
    ],
)
def test_each_ending(cell, name, line):
    assert result_of(cell, name) == line


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("pe_h_vmem", f"271 job killed: vmem; used 206 MB, requested 120 MB; {LIMIT_37}"),
        ("s_vmem", "271 job killed: vmem; used 206 MB, requested 120 MB"),
        ("queue_h_rt", f"271 job killed: wall; used 4 s, requested 3 s; {LIMIT_37}"),
        ("epilog", "-1 SGE error 15 : in epilog"),
        ("prolog", "0"),
        ("long", "-1 Job was removed from SGE with no report from its node"),  # qdel -f
    ],
)
def test_each_ending_that_a_queue_or_a_manager_causes(cell, name, line):
    cell.program("qconf", "cat qconf-sq.txt")
    assert result_of(cell, name, "accounting-queues") == line
    assert cell.calls("qconf") == ["qconf -sq short@ce.lab.test"] * 2 * (name == "queue_h_rt")


@pytest.mark.parametrize(
    ("codes", "start"),
    [
        ([*range(1, 12), 26, 27, 28, 29, *range(31, 37), 38], "-1 SGE error {} : "),
        ([18, 19, 20, 21, 23], "-1 SGE error {} : "),
        ([12, 13, 14, 15, 16, 17, 22, 100], "0"),
        ([44], "271 job killed: wall"),
        ([45], "271 job killed: cput"),
        ([46, 47, 52], "271 job killed: vmem"),
    ],
)
def test_each_code_when_the_wrapper_recorded_a_success(cell, codes, start):
    cell.write([altered(line_of("exit0"), f6=code, f12=code) for code in codes])
    jobs = [job(code) for code in codes]
    for code, answer in zip(codes, cell.settled(*jobs, job(999))):
        assert result(answer, wrapper_code=0).startswith(start.format(code))


def test_a_limit_stands_even_if_the_wrapper_went_on(cell):
    assert result_of(cell, "h_rt", wrapper_code=0).startswith("271 job killed: wall")


@pytest.mark.parametrize("name", ["qdel_running", "h_cpu"])
def test_a_kill_that_a_rex_asked_for_is_not_blamed_on_a_limit(cell, name):
    assert result_of(cell, name, cancelling=True) == "-1 Job was cancelled"


def test_a_job_that_was_deleted_while_waiting(cell):
    cell.write(recorded("accounting"))
    cell.lists("qstat-busy.xml")
    jobs = job(11, cancelling=True), job(13, cancelling=True)
    cell.ask(*jobs)
    cell.lists("qstat-empty.xml")
    held, in_error = cell.ask(*jobs)
    assert result(held, cancelling=True) == "-1 Job was cancelled; held: SGE job state was hqw"
    assert "cancelled; held: SGE job state was Eqw" in result(in_error, cancelling=True)


def test_an_error_state_that_somebody_deleted_keeps_its_reason(cell):
    cell.write(recorded("accounting"))
    cell.lists("qstat-busy.xml")
    cell.ask(job(13))
    cell.lists("qstat-empty.xml")
    line = result(cell.settled(job(13)))
    assert line.startswith("-1 SGE error 26 : ")
    assert "; held: SGE job state was Eqw" in line


def test_a_single_pass_believes_a_failed_start_unless_the_wrapper_ran(cell):
    cell.write(recorded("accounting"))
    answer = cell.ask(job(13))
    assert result(answer) == UNSTARTED.format("26 : opening input/output file")
    assert result(answer, wrapper_code=0) == "0"
