import re

import pytest

from tests.backends.condor.recorded import CASES, replay

pytestmark = pytest.mark.usefixtures("without_a_store", "without_deadlines")

RESTARTS = "and ARC never restarts a job"
LINES = {
    "admin-rm": r"-1 RemoveReason: node drained \(by user condor\)",
    "cancel-idle": r"-1 RemoveReason: via condor_rm \(by user grid01\)",
    "cancel-running": r"-1 RemoveReason: via condor_rm \(by user grid01\)",
    "cputime": r"271 job killed: cput; used \d+ s, requested 6 s",
    "cputime-only": r"271 job killed: wall; used 2\d s, requested 20 s",
    "evicted": rf"-1 Job was evicted on ce\.lab\.test, {RESTARTS}",
    "exit0": "0",
    "exit3": "3 Job failed with exit code 3",
    "held-released": rf"-1 Job was stopped by a hold and then released on ce\.lab\.test, {RESTARTS}"
    r"; held: via condor_hold \(by user condor\)",
    "memory": r"271 job killed: vmem; used \d{3} MB, requested 100 MB",
    "multicore": "0",
    "multicore-walltime": r"271 job killed: wall; used 2\d s, requested 25 s",
    "signal-payload": "139 Job failed with exit code 139",
    "signal-wrapper": r"-1 ExitReason: died on signal 9( \(Killed\))?; SIGKILL",
    "successcode3-exit0": "0",
    "successcode3-exit3": "3 Job failed with exit code 3",
    "walltime": r"271 job killed: wall; used 2\d s, requested 20 s",
}
EVERY_CASE = sorted(path.name for path in CASES.iterdir())
SITE_POLICY = (
    "\"The system macro SYSTEM_PERIODIC_REMOVE expression 'DiskUsage > 9' evaluated to TRUE\""
)
CGROUP = '"Job has gone over cgroup memory limit of 256 megabytes."'


def line_for(case):
    return LINES[re.sub(r"arc\d-(no\w+-)?", "", case)]


@pytest.fixture
def run(tmp_path, monkeypatch, time_zone):
    time_zone("UTC0")
    return lambda case, **options: replay(case, tmp_path, monkeypatch, **options)


@pytest.mark.parametrize("case", [case for case in EVERY_CASE if "nohistory" not in case])
def test_from_the_history(run, case):
    job = run(case)
    assert re.fullmatch(line_for(case), job.result), job.result
    assert "usage may be incomplete" not in job.errors


@pytest.mark.parametrize("case", [case for case in EVERY_CASE if not case.endswith("-cputime")])
def test_from_the_user_log_alone(run, case):
    job = run(case, history=False)
    assert re.fullmatch(line_for(case), job.result), job.result
    assert "usage may be incomplete" in job.errors


def test_a_cpu_limit_leaves_no_figure_in_the_user_log_so_none_is_guessed(run):
    assert run("arc6-cputime", history=False).result.startswith("-1 PeriodicRemove evaluated to")


@pytest.mark.parametrize(
    "zone", ["UTC0", "CET-1CEST,M3.5.0,M10.5.0/3", "AEST-10AEDT,M10.1.0,M4.1.0"]
)
def test_the_accounting_of_a_multicore_job_in_any_zone(run, time_zone, zone):
    time_zone(zone)
    job = run("arc6-multicore")
    expected = {
        "walltime": "49s",
        "usertime": "4s",
        "kerneltime": "7s",
        "processors": "4",
        "maxresidentmemory": "17092kB",
        "lrmsstarttime": "20270102170057Z",
        "lrmsendtime": "20270102170146Z",
        "exitcode": "0",
    }
    assert {key: job.usage[key] for key in expected} == expected
    assert job.diag.read_text().count("nodename=") == 1


def test_the_errors_file_has_the_log_and_the_ad_between_the_stock_markers(run):
    errors = run("arc6-exit3", MachineAttrScaling0="2.5", ExitCode="3").errors
    ad = errors.split("job: ----- begin condor history message -----\n")[1].split("scan-condor")[0]
    assert "MachineAttrScaling0 = 2.5" in ad.splitlines() and ad.count("\nExitCode = 3") == 1
    assert (CASES / "arc6-exit3/condor.userlog").read_text() in errors


@pytest.mark.parametrize(
    ("case", "changes", "line"),
    [
        (
            "walltime",
            {"RemoveReason": SITE_POLICY},
            f"-1 RemoveReason: {SITE_POLICY[1:-1]} (removed by the site's policy)",
        ),
        (
            "admin-rm",
            {"LastJobStatus": 5, "LastHoldReason": CGROUP, "LastHoldReasonCode": 34},
            f"271 job killed: vmem; held: {CGROUP[1:-1]}",
        ),
        (
            "held-released",
            {"LastHoldReason": CGROUP, "LastHoldReasonCode": 34},
            f"271 job killed: vmem; held: {CGROUP[1:-1]}",
        ),
        (
            "admin-rm",
            {
                "LastJobStatus": 5,
                "HoldReason": '"disk"',
                "HoldReasonCode": 34,
                "HoldReasonSubCode": 104,
            },
            "-1 RemoveReason: node drained (by user condor); held: disk",
        ),
        (
            "admin-rm",
            {"LastHoldReason": CGROUP, "LastHoldReasonCode": 34, "RemoveReason": r'"a \"b\" c\d"'},
            r'-1 RemoveReason: a "b" c\d',
        ),
        (
            "memory",
            {"ResidentSetSize": 125000, "ResidentSetSize_RAW": 100001},
            "271 job killed: vmem; used 98 MB, requested 100 MB; HTCondor rounds that up to 123 MB",
        ),
    ],
)
def test_variations_on_a_recorded_ad(run, case, changes, line):
    assert run(f"arc6-{case}", **changes).result == line


def test_a_job_that_never_ran_has_no_start_and_no_memory(run):
    usage = run("arc6-cancel-idle", CompletionDate=0).usage
    assert not {"lrmsstarttime", "maxresidentmemory", "averagetotalmemory"} & usage.keys()
    assert usage["lrmsendtime"].startswith("2027")


def test_every_attempt_counts(run):
    usage = run("arc6-exit3", CumulativeRemoteUserCpu=40.0, RemoteWallClockTime=60.0).usage
    assert (usage["usertime"], usage["walltime"]) == ("40s", "60s")


def test_the_record_of_another_job_with_the_same_number_is_not_taken(run):
    assert run("arc6-exit3", Iwd='"/srv/session/another"').result is None


def test_a_removed_job_with_exit_code_0_is_no_success(tmp_path, monkeypatch):
    job = replay("arc6-exit0", tmp_path, monkeypatch, JobStatus=3, RemoveReason='"drained"')
    assert "ExitCode = 0" in job.errors and job.result == "-1 RemoveReason: drained"


def test_a_name_that_looks_like_the_syntax_shifts_nothing(tmp_path, monkeypatch):
    name = r'"\n*** ClusterId = 9 \" ExitBySignal = true"'
    job = replay("arc6-exit3", tmp_path, monkeypatch, JobDescription=name)
    assert job.result == "3 Job failed with exit code 3" and name in job.errors


@pytest.mark.parametrize(
    ("code", "subcode", "start"),
    [
        (34, 102, "271 job killed: vmem"),
        (34, 104, "-1 Job was evicted"),
        (1014, 0, "-1 Job was ev"),
    ],
)
def test_a_job_that_was_requeued_and_not_held(tmp_path, monkeypatch, code, subcode, start):
    vacated = {"VacateReason": '"why"', "VacateReasonCode": code, "VacateReasonSubCode": subcode}
    line = replay("arc7-evicted", tmp_path, monkeypatch, **vacated).result
    assert line.startswith(start) and "why" in line


def test_the_start_and_the_end_are_those_of_the_attempt_that_ran(run):
    failed_transfer = {"JobStartDate": 1798900000, "LastVacateTime": 1798900005}
    usage = run("arc6-walltime", NumShadowStarts=2, **failed_transfer).usage
    assert (usage["lrmsstarttime"], usage["lrmsendtime"]) == ("20270102170047Z", "20270102170109Z")


def test_a_completed_job_that_was_cleared_from_the_queue_keeps_its_exit_code(run):
    job = run("arc6-exit3", JobStatus=3, LastJobStatus=4, RemoveReason=SITE_POLICY)
    assert job.result == "3 Job failed with exit code 3"


@pytest.mark.parametrize(("case", "start"), [("exit0", "0"), ("exit3", "-1 RemoveReason")])
def test_a_policy_that_takes_a_job_as_it_exits_fails_no_success(run, case, start):
    assert run(f"arc6-{case}", JobStatus=3, RemoveReason=SITE_POLICY).result.startswith(start)


def test_with_no_history_a_job_whose_log_shows_no_end_waits(run):
    assert run("arc6-walltime", history=False, log=lambda log: log.split("009 (")[0]).result is None
