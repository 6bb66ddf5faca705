"""From what two releases of Slurm printed to the result line."""

import pytest

from backends.base import Cause, Limits, Listed, State
from scanner.verdict import Request, Wrapper, decide

RELEASES = pytest.mark.parametrize("slurm", ["22.05", "24.11"], indirect=True)
SIGKILL = "-1 Job failed: its script was killed; SIGKILL"
NO_OUTPUT = "-1 Job failed: Slurm could not start it (its output file could not be opened)"
# Case: the line with the database, and without it where that differs. Figures are left out.
LINES = {
    "exit0": ["0"],
    "exit3": ["3 Job failed with exit code 3"],
    "sigkill": [SIGKILL],
    "timeout": ["271 job killed: wall"],
    "timeout-trapped": ["271 job killed: wall"],
    "over-memory": ["271 job killed: vmem", SIGKILL],
    "cancel-running": ["-1 Job was cancelled by grid01 (uid 7001)", "-1 Job was cancelled"],
    "cancel-pending": [
        "-1 Job was cancelled by grid01 (uid 7001) before it started",
        "-1 Job was cancelled before it started",
    ],
    "cancel-held": [
        "-1 Job was cancelled by root (uid 0) before it started; held: JobHeldUser",
        "-1 Job was cancelled before it started; held: JobHeldUser",
    ],
    "node-fail": ["-1 Node fail on node02"],
    "no-output": [NO_OUTPUT],
    "preempted": ["-1 Job was pre-empted"],
    "deadline": ["-1 Job could not be run before its deadline"],
    "requeue": ["0"],
    "steps": ["0"],
    "odd-name": ["0"],
    "array": ["2 Job failed with exit code 2"],
}


def line(ending, wrapper_code=None, **request):
    return decide(Request(**request), ending, Wrapper(wrapper_code)).line


@RELEASES
@pytest.mark.parametrize("source", ["both", "controller", "database"])
def test_every_ending(slurm, source):
    backend = slurm.backend(slurm_use_sacct="no" if source == "controller" else "yes")
    expected = {case: lines[-1 if source == "controller" else 0] for case, lines in LINES.items()}
    jobs = [slurm.job(case) for case in LINES]
    if source == "database":
        expected["cancel-held"] = expected["cancel-held"].partition(";")[0]
    listing = {} if source == "database" else backend.queue(jobs)
    endings = listing if source == "controller" else backend.accounting(jobs)
    assert {case: line(end).partition("; used")[0] for case, end in endings.items()} == expected


def test_a_limit_comes_with_its_figures(slurm):
    assert line(slurm.answer("timeout")) == "271 job killed: wall; used 86 s, requested 60 s"
    assert (
        line(slurm.answer("over-memory")) == "271 job killed: vmem; used 301 MB, requested 100 MB"
    )


@pytest.mark.parametrize("case", ["timeout", "cancel-running", "node-fail", "preempted"])
@pytest.mark.parametrize("use_sacct", ["yes", "no"])
def test_a_script_that_was_killed_after_the_wrappers_0_failed(slurm, case, use_sacct):
    ending = slurm.answer(case, slurm.backend(slurm_use_sacct=use_sacct))
    assert line(ending, wrapper_code=0) == line(ending) != "0"


@RELEASES
@pytest.mark.parametrize("use_sacct", ["yes", "no"])
def test_a_script_that_outlived_its_time_limit_succeeds_if_the_wrapper_says_so(slurm, use_sacct):
    ending = slurm.answer("timeout-trapped", slurm.backend(slurm_use_sacct=use_sacct))
    assert line(ending, wrapper_code=0) == "0"
    assert line(ending, wrapper_code=3) == line(ending)
    assert line(ending).startswith("271 job killed: wall")


def test_a_pilot_outlives_a_kill_for_memory(slurm):
    slurm.forget("squeue")
    slurm.edit("sacct", "\n3|COMPLETED|", "\n3|OUT_OF_MEMORY|")
    slurm.edit("sacct", "3.batch|COMPLETED|||1798917729|0:0", "3.batch|OUT_OF_MEMORY|||1|0:125")
    ending = slurm.answer("exit0")
    assert line(ending, wrapper_code=0) == "0"
    assert line(ending, wrapper_code=137).startswith("271 job killed: vmem")


@pytest.mark.parametrize(
    ("job_state", "step_state", "step_kb", "expected"),
    [
        ("FAILED", "OUT_OF_MEMORY", 1, "271 job killed: vmem"),
        ("FAILED", "CANCELLED by 0", 900 << 10, "271 job killed: vmem"),
        ("FAILED", "CANCELLED by 0", 1, "1 Job failed"),
        ("FAILED", "FAILED", 900 << 10, "1 Job failed"),
        ("COMPLETED", "OUT_OF_MEMORY", 1, "0"),
    ],
)
def test_a_job_that_fails_with_a_step_killed_for_memory(
    slurm, job_state, step_state, step_kb, expected
):
    code = int(job_state == "FAILED")
    slurm.forget("squeue")
    slurm.edit(
        "sacct",
        "11|COMPLETED|4294901750|7001|1798917726|0",
        f"11|{job_state}|1|7001|1798917726|{code}",
    )
    slurm.edit("sacct", "11.0|COMPLETED", f"11.0|{step_state}")
    slurm.edit("sacct", "mem=242196480", f"mem={step_kb}K")
    assert line(slurm.answer("steps"), wrapper_code=code).startswith(expected)


def test_a_failure_with_no_code_is_counted_as_a_failure(slurm):
    slurm.forget("squeue")
    slurm.edit("sacct", "|3:0|", "|0:0|")
    verdict = decide(Request(), slurm.answer("exit3"), Wrapper(0))
    assert verdict.line == "-1 Job failed: Slurm recorded no exit code"
    assert verdict.cause is Cause.FAILED


@pytest.mark.parametrize("case", ["cancel-running", "sigkill"])
def test_no_limit_is_blamed_that_slurm_did_not_enforce(slurm, case):
    assert line(slurm.answer(case), limits=Limits(0.001, 0.001, 1, 1)).startswith("-1 ")


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("OUT_OF_MEMORY", "271 job killed: vmem; used 60 MB, requested 200 MB"),
        ("BOOT_FAIL", "-1 Node fail: the node did not boot"),
        ("CANCELLED by 1234", "-1 Job was cancelled by uid 1234"),
        ("FAILED", "-1 Job failed: Slurm recorded no exit code"),
    ],
)
def test_states_put_in_place_of_a_recorded_success(slurm, state, expected):
    slurm.forget("squeue")
    slurm.edit("sacct", "\n3|COMPLETED|", f"\n3|{state}|")
    ending = slurm.answer("exit0")
    assert line(ending) == expected
    assert line(ending, wrapper_code=0) == (expected if "CANCELLED" in state else "0")


@RELEASES
def test_live_states(slurm):
    slurm.moment("busy")
    expected = {
        "timeout": Listed(State.SUSPENDED),
        "timeout-trapped": Listed(State.RUNNING),
        "cancel-running": Listed(State.ENDING),
        "requeue": Listed(State.WAITING, "BeginTime"),
        "deadline": Listed(State.WAITING, "Dependency"),
        "node-fail": Listed(State.HELD, "JobHeldUser"),
    }
    assert slurm.backend().queue([slurm.job(case) for case in expected]) == expected


def test_every_documented_state_that_is_not_final_keeps_the_job(slurm):
    documented = """PENDING RUNNING SUSPENDED COMPLETING CONFIGURING EXPEDITING LAUNCH_FAILED
        POWER_UP_NODE RECONFIG_FAIL REQUEUED REQUEUE_FED REQUEUE_HOLD RESIZING RESV_DEL_HOLD REVOKED
        SIGNALING SPECIAL_EXIT STAGE_OUT STOPPED UPDATE_DB"""
    for state in *documented.split(), "HIBERNATING":
        slurm.moment("ended")
        slurm.edit("squeue", "\n3|COMPLETED|", f"\n3|{state}|")
        answer = slurm.answer("exit0")
        assert (answer.state is State.UNKNOWN) == (state == "HIBERNATING")
    assert answer.reason == "HIBERNATING"


def test_usage_covers_every_step_and_task(slurm):
    ending = slurm.answer("steps")
    assert ending.usage._asdict() == {
        "wall_s": 4,
        "user_cpu_s": 0.477,
        "system_cpu_s": 0.327,
        "resident_kb": 242196480 / 1024,
        "virtual_kb": 292872192 / 1024,
        "started_at": 1798917729,
        "ended_at": 1798917733,
        "cores": 4,
        "hosts": ("node01", "node02"),
    }
    assert ending.limits == Limits(resident_kb=800 * 1024)
    first_cells = [row.partition("|")[0] for row in ending.record.splitlines()]
    assert first_cells == ["JobIDRaw", "11", "11.batch", "11.0", "11.1"]


@pytest.mark.parametrize(("polled", "cpu_s"), [("00:00:00", 0.804), ("1-00:00:02", 86402.038)])
def test_cpu_time_that_only_the_polled_totals_hold_is_counted_once(slurm, polled, cpu_s):
    slurm.edit("sacct", "cpu=00:00:00,energy=0,fs/disk=172784", f"cpu={polled},energy=0")
    assert slurm.answer("steps").usage.cpu_s == pytest.approx(cpu_s)


@pytest.mark.parametrize(
    "last_part", ["1798917729|1798917742|00:00:13", "1798917734|1798917742|00:00:08"]
)
def test_a_resized_job_has_all_its_parts(slurm, last_part):
    """The last part starts when the job did, or when it was resized."""
    slurm.forget("squeue")
    slurm.edit("sacct", "\n11|COMPLETED|", "\n11|RESIZING|")
    slurm.edit("sacct", "1798917733|00:00:04|UNLIMITED", "1798917734|00:00:05|UNLIMITED")
    row = f"11|COMPLETED|1|7001|1798917734|0:0|{last_part}|UNLIMITED|1|mem=200M|node01|None|grid01"
    slurm.edit("sacct", "\n12|", f"\n{row}|00:02.000|00:01.000|||\n12|")
    usage = slurm.answer("steps").usage
    assert (usage.wall_s, usage.started_at, usage.ended_at) == (13, 1798917729, 1798917742)
    assert (usage.cores, usage.hosts) == (4, ("node01", "node02"))
    assert (usage.cpu_s, usage.resident_kb) == (pytest.approx(3.804), 242196480 / 1024)


def test_a_requeued_jobs_usage_is_its_last_attempts(slurm):
    usage = slurm.answer("requeue").usage
    assert (usage.started_at, usage.hosts) == (1798917741, ("node02",))


@RELEASES
@pytest.mark.parametrize("use_sacct", ["yes", "no"])
def test_a_job_that_never_ran_used_nothing(slurm, use_sacct):
    usage = slurm.answer("cancel-pending", slurm.backend(slurm_use_sacct=use_sacct)).usage
    assert [name for name, value in usage._asdict().items() if value not in (None, ())] == [
        "ended_at"
    ]


def test_a_steps_failure_is_not_the_jobs(slurm):
    ending = slurm.answer("steps")
    assert "|FAILED|" in ending.record.splitlines()[-1]
    assert (ending.cause.value, ending.exit_code) == ("exited", 0)


def test_times_do_not_depend_on_the_zone(slurm, time_zone):
    time_zone("AEST-10AEDT,M10.1.0,M4.1.0")
    assert slurm.answer("steps").usage.started_at == 1798917729
