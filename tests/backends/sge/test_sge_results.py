"""From each recorded ending to the line that the user reads."""

import pytest

from backends.base import Cause, Limits, Provisional
from scanner.verdict import Request, Wrapper, decide
from tests.backends.sge.replay import altered, job, line_of, recorded

pytestmark = pytest.mark.usefixtures("without_a_store", "without_deadlines")

LIMIT_37 = "SGE error 37 : qmaster enforced h_rt, h_cpu, or h_vmem limit"
KILLED = "-1 SGE error 100 : assumedly after job (killed by SIG{})"
UNSTARTED = "-1 SGE error {} (the job could not be started on labnode)"
# Jobs that have no limits of their own still have defaultmemory.
GRAMI = Limits(resident_kb=2000 * 1024)


def result(answer, wrapper_code=None, cancelling=False):
    ending = answer.ending if isinstance(answer, Provisional) else answer
    return decide(Request(GRAMI, 1, cancelling), ending, Wrapper(wrapper_code)).line


def result_of(cell, name, file="accounting", **details):
    cell.write(recorded(file))
    number = line_of(name, file).split(":")[5]
    return result(cell.ask(job(number, cancelling=details.get("cancelling"))), **details)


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
    assert cell.calls("qconf") == [] or line.startswith("271")


@pytest.mark.parametrize(
    ("codes", "start"),
    [
        ([*range(1, 12), 26, 27, 28, 29, *range(31, 37), 38], "3 Job failed"),
        ([12, 13, 14, 15, 16, 17, 22, 24, 25, 99, 100], "3 Job failed"),
        ([18, 19, 20, 21, 23], "-1 SGE error {} : "),
        ([37], "271 job killed: over a limit"),
        ([44], "271 job killed: wall"),
        ([45], "271 job killed: cput"),
        ([46, 47, 52], "271 job killed: vmem"),
    ],
)
def test_each_code_when_the_wrapper_recorded_an_exit_code(cell, codes, start):
    cell.write([altered(line_of("exit0"), f6=code, f12=code) for code in codes])
    jobs = [job(code) for code in codes]
    for code, answer in zip(codes, cell.ask(*jobs, job(999))):
        assert result(answer, wrapper_code=0) == "0"
        assert result(answer, wrapper_code=3).startswith(start.format(code))


def test_a_limit_that_killed_the_script_stands_whatever_the_diag_says(cell):
    assert result_of(cell, "h_rt", wrapper_code=0).startswith("271 job killed: wall")


@pytest.mark.parametrize("name", ["qdel_running", "h_cpu"])
def test_a_kill_that_a_rex_asked_for_is_not_blamed_on_a_limit(cell, name):
    assert result_of(cell, name, cancelling=True) == "-1 Job was cancelled"


def test_a_job_that_was_cancelled_while_waiting(cell):
    cell.write(recorded("accounting"))
    unstarted, in_error = cell.ask(job(11, cancelling=True), job(13, cancelling=True))
    assert result(unstarted, cancelling=True) == "-1 Job was cancelled"
    assert "-1 Job was cancelled; held: SGE error 26" in result(in_error, 0, cancelling=True)


def test_a_failed_epilog_is_not_a_kill(cell):
    cell.write([altered(line_of("exit0"), f12=15, f40="-l h_rt=2")])
    answer = cell.ask(job(1))
    assert (answer.ending.cause, result(answer)) == (Cause.FAILED, "-1 SGE error 15 : in epilog")


def after(cell, failed, status, wall_s=10, cpu_s=1, virtual=1, request="NONE", **queue):
    """The result of a job in a queue with these limits."""
    cell.program("qconf", "; ".join(["true", *(f"echo {k} {v}" for k, v in queue.items())]))
    figures = {"f14": wall_s, "f37": cpu_s, "f40": request, "f43": virtual}
    cell.write([altered(line_of("exit0"), f12=failed, f13=status, **figures)])
    return result(cell.ask(job(1)), wrapper_code=None if failed else status)


@pytest.mark.parametrize(
    ("failed", "status", "used", "start"),
    [
        (100, 138, {"wall_s": 3601}, "271 job killed: wall; used 3601 s, requested 3600 s"),
        (100, 137, {"wall_s": 3661}, "271 job killed: wall"),  # it outlived the warning
        (37, 137, {"wall_s": 3661}, "271 job killed: wall; used 3661 s, requested 3600 s"),
        (100, 152, {"cpu_s": 1000}, "271 job killed: cput"),
        (100, 152, {"virtual": 1 << 30}, "271 job killed: vmem"),
        (0, 152, {"cpu_s": 850}, "271 job killed: cput"),  # only the payload got the signal
        (0, 137, {"cpu_s": 1000}, "271 job killed: cput"),
        (0, 137, {"wall_s": 3601}, "137 Job failed"),
        (0, 152, {}, "152 Job failed"),
        (0, 0, {"wall_s": 3601}, "0"),
        (100, 138, {}, "-1 SGE error 100"),
    ],
)
def test_the_soft_limits_of_a_queue(cell, failed, status, used, start):
    queue = {"s_rt": "1:00:00", "h_rt": "2:00:00", "s_cpu": 1000, "s_vmem": "1G"}
    assert after(cell, failed, status, **used, **queue).startswith(start)


def test_code_37_names_only_a_limit_that_the_job_reached(cell):
    request = "-l h_rt=1000,h_vmem=1G"
    assert after(cell, 37, 137, 300, request=request) == f"271 job killed: over a limit; {LIMIT_37}"
    line = after(cell, 37, 137, 970, 200, request=request, h_cpu=200)
    assert line.startswith("271 job killed: cput; used 200 s, requested 200 s")


@pytest.mark.parametrize("h_rt", ["5", "9,[@fast=5]"])
def test_a_queue_is_read_once_or_once_for_each_host_that_may_differ(cell, h_rt):
    cell.program("qconf", f'case $2 in *@*) echo h_rt 5;; *) echo "h_rt {h_rt}";; esac')
    hosts = dict(enumerate("aab", 1))
    cell.write([altered(line_of("h_rt"), f1="q", f2=hosts[n], f6=n, f40="NONE") for n in hosts])
    assert [ending.limits.wall_s for ending in cell.ask(*map(job, hosts))] == [5, 5, 5]
    asked = [call.split()[-1] for call in cell.calls("qconf")]
    assert asked == (["q"] if h_rt == "5" else ["q", "q@a", "q@b"])
