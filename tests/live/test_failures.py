"""Each way in which a CE stops working, on a real A-REX and Slurm: named, then cleared.

The rules' waits are cut to seconds here. tests/live/test_rules.py has their real timing.
"""

import os
import re
import time
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from tests.live.commands import ask, not_ok
from tests.live.lab import URL, GridJob, Lab
from tests.live.prometheus import (
    FROM_FILE,
    METRICS_FILE,
    RULES,
    alert_names,
    api,
    now,
    soon,
    start_servers,
)
from tests.live.test_as_root import hanging
from tests.waiting import wait_for

SCANNER = "/usr/share/arc/scan-SLURM-job"
SETTINGS = f"interval = 1s\nmetrics_listen = 9740\nmetrics_file = {METRICS_FILE}\n"


def quick_rules():
    return re.sub(r"for: \d+m", "for: 1s", RULES.read_text()).replace("+ 300", "+ 10")


def configure(lab, text):
    lab.run("sh", "-c", "cat >/etc/draft && mv /etc/draft /etc/arcscan.conf", input=text)


@pytest.fixture(scope="module")
def lab():
    extra = "slurm_wakeupperiod = 2\nslurm_query_retries = 0"
    with Lab(
        "failures", "slurm", SCANNER="stock", LRMS_EXTRA=extra, AREX_EXTRA="wakeupperiod = 2"
    ) as lab:
        start_servers(lab, quick_rules())
        configure(lab, SETTINGS)
        lab.run("sh", "-c", "arcscan install && arcscan doctor")
        soon(lab, "arcscan_backend_up == 1")
        yield lab


def submit(lab, program, count=1):
    name, *arguments = program.split()
    xrsl = f'&(executable="/bin/{name}")(queue="grid")'
    xrsl += "".join(f'(arguments="{each}")' for each in arguments)
    arcsub = "arcsub", "-C", URL, "-T", "arcrest", "-Q", "NONE", "-j", "jobs-@.dat", "-e", xrsl
    numbers = "".join(f"{n}\n" for n in range(count))
    reply = lab.run("xargs", "-P4", "-I@", *arcsub, user="alice", input=numbers)
    jobs = [GridJob(lab, url) for url in re.findall(r"jobid: (\S+)", reply)]
    assert len(jobs) == count
    return jobs


def run_jobs(lab, program, count):
    return [job.finish() for job in submit(lab, program, count)]


def running_job(lab):
    (job,) = submit(lab, "sleep 600")
    job.batch_id()
    soon(lab, 'arcscan_jobs{state="running"} == 1')
    return job


@contextmanager
def partition(lab, state):
    lab.run("scontrol", "update", "PartitionName=grid", f"State={state}")
    try:
        yield
    finally:
        lab.run("scontrol", "update", "PartitionName=grid", "State=UP")


def scanner_pid(lab):
    """Inside the lab, as the log has it."""
    log = lab.outside("/srv/log/job.helper.errors").read_text()
    return re.findall(r"^\d{4}\S+Z \S+ arcscan [\d.]+ has started as process (\d+)", log, re.M)[-1]


def submissions_are_refused(lab):
    with partition(lab, "DRAIN"):
        assert all(run_jobs(lab, "true", 20))
        yield
    assert not any(run_jobs(lab, "true", 3))


def every_job_fails(lab):
    """With those that were refused, it is again over nine in ten."""
    assert all(run_jobs(lab, "false", 10))
    yield
    assert not any(run_jobs(lab, "true", 2))


def arex_hangs(lab):
    job, arex = running_job(lab), lab.run("cat", "/run/arched-arex.pid").strip()
    lab.run("kill", "-STOP", arex)
    try:
        lab.run("scancel", job.batch_id())
        wait_for(job.path("lrms_done").exists, 60, "the result")
        soon(lab, 'arcscan_jobs{state="ended"} == 1')
        assert ask(lab, "status")["jobs"]["ended"] == 1
        for path in job.path("lrms_done"), lab.outside("/srv/control/gm-heartbeat"):
            os.utime(path, (time.time() - 600,) * 2)  # in place of waiting for ten minutes
        yield
    finally:
        lab.run("kill", "-CONT", arex)
    job.finish()
    soon(lab, 'arcscan_jobs{state="ended"} == 0')


def mounted_over(lab, job, *mount):
    lab.run("mount", *mount)
    try:
        lab.run("scancel", job.batch_id())
        yield
    finally:
        lab.run("umount", "--lazy", mount[-1])
    job.finish()


def the_session_root_is_away(lab):
    yield from mounted_over(lab, running_job(lab), "-t", "tmpfs", "empty", "/srv/session")


def a_file_hangs(lab):
    job = running_job(lab)
    with hanging(lab, "/srv/session"):
        lab.run("scancel", job.batch_id())
        yield
    job.finish()


def a_disk_is_full(lab):
    job = running_job(lab)
    fill = "mkdir /srv/full; mount -t tmpfs -o size=4k full /srv/full; cd /srv/full; echo >all"
    lab.run("sh", "-ec", f"{fill}; install -o grid01 /dev/null diag")
    yield from mounted_over(lab, job, "--bind", "/srv/full/diag", f"/srv/session/{job.id}.diag")


def configured(text):
    def cause(lab):
        configure(lab, text)
        try:
            yield
        finally:
            configure(lab, SETTINGS)

    return cause


def stopped(daemon):
    def cause(lab):
        with lab.stopped(daemon):
            yield
            if daemon == "dbd":
                assert len(now(lab, 'arcscan_jobs{state="running"}')) == 2
                assert ask(lab, "status", status=1)["jobs"]["running"] == 0
            if daemon == "arex":
                assert "arcscan_resident 0.0" in lab.outside(METRICS_FILE).read_text()

    return cause


def jobs_are_held(lab):
    with partition(lab, "DOWN"):
        jobs = submit(lab, "true", 10)
        batch_ids = [job.batch_id() for job in jobs]
        lab.run("scontrol", "hold", ",".join(batch_ids[:3]))
        soon(lab, 'arcscan_jobs{state="held"} == 3')
        time.sleep(1.5)  # for the rules to see it
        assert not now(lab, "ALERTS") and not_ok(lab) == {}
        lab.run("scontrol", "hold", ",".join(batch_ids[3:]))
    yield
    lab.run("scontrol", "release", ",".join(batch_ids))
    assert not any(job.finish() for job in jobs)


def the_scanner_is_dead(lab):
    """A-REX tries to start it again, and cannot."""
    spoil = 'install -p -m 644 "$0" "$0.draft"; touch -d -1day "$0.draft"; cp -P "$0" /srv/link'
    lab.run("sh", "-ec", f'{spoil}; mv "$0.draft" "$0"', SCANNER)
    try:
        yield
    finally:
        lab.run("sh", "-ec", 'cp -P /srv/link "$0.draft"; mv "$0.draft" "$0"', SCANNER)


class Failure(NamedTuple):
    cause: Callable  # a generator, which yields between the harm and the repair
    doctor: str  # a pattern for its line
    status: str
    alerts: set
    summary: str = ""  # in one of the alerts'


FAILURES = {
    "every submission is refused": Failure(
        submissions_are_refused,
        r"FAIL +results +20 of 20 jobs .* submission_refused",
        r"Failing +20 of 20 jobs .* submission_refused",
        {"JobsFailing"},
        "100% of the jobs of VO none fail",
    ),
    "every job fails": Failure(
        every_job_fails,
        r"FAIL +results +30 of 33 jobs",
        r"Failing +30 of 33 jobs",
        {"JobsFailing"},
    ),
    "A-REX hangs, and results pile up": Failure(
        arex_hangs,
        r"FAIL +A-REX +it hangs: its heartbeat is 10 min old, and it has left 1 result",
        r"it hangs(.|\n)*1 job with a result that A-REX has not taken",
        {"ArexHangs", "ResultsNotTaken"},
    ),
    "a mount is missing": Failure(
        the_session_root_is_away,
        r"FAIL +jobs +1 job cannot be finished: /srv/session: .* is it mounted",
        r"1 job cannot be finished: /srv/session: .* is it mounted",
        {"JobsBlocked"},
        "/srv/session: it holds nothing",
    ),
    "a file hangs": Failure(
        a_file_hangs,
        r"FAIL +jobs +1 job cannot be finished: /srv/session.*: it gave no answer",
        r"1 job cannot be finished: /srv/session.*: it gave no answer",
        {"JobsBlocked"},
        "/srv/session: it gave no answer",
    ),
    "a disk is full": Failure(
        a_disk_is_full,
        r"FAIL +jobs +1 job cannot be finished: /srv/session/\w+.diag: No space",
        r"1 job cannot be finished: /srv/session/\w+.diag: No space",
        {"JobsBlocked"},
        "/srv/session: No space",
    ),
    "the configuration is refused": Failure(
        configured(f"{SETTINGS}intervall = 5\n"),
        r"FAIL +settings .* line 4: unknown setting",
        r"line 4: unknown setting",
        {"ConfigurationRefused"},
    ),
    "the metrics port is taken": Failure(
        configured(SETTINGS.replace("9740", FROM_FILE)),
        r"FAIL +metrics .* port 9100: .*Address already in use",
        r"port 9100: .*Address already in use",
        {"ExportFails", "MetricsMissing"},
        "metrics_listen does not work",
    ),
    "slurmdbd is down": Failure(
        stopped("dbd"),
        r"ok +batch system.*\nFAIL +records +sacct",
        r"Records +no answer: sacct",
        {"RecordsDown"},
    ),
    "slurmctld is down": Failure(
        stopped("master"),
        r"FAIL +batch system +no answer from Slurm",
        r"no answer from the batch system: ",
        {"BatchSystemDown"},
    ),
    "many jobs are held": Failure(
        jobs_are_held, r"warn +jobs +10 jobs held, of 10", r"10 jobs held, of 10", {"JobsHeld"}
    ),
    "the scanner is dead": Failure(
        the_scanner_is_dead,
        r"FAIL +running +no resident scanner",
        r"no resident scanner runs",
        {"NotScanning", "MetricsMissing"},
    ),
    "A-REX stops, and the scanner with it": Failure(
        stopped("arex"),
        r"FAIL +A-REX +not listening",
        r"A-REX +not listening",
        {"ArexNotListening", "MetricsMissing"},
        "A-REX on 127.0.0.1:9100 has stopped",
    ),
}


def said(lab, command):
    done = lab.attempt("arcscan", command)
    return done.stdout + done.stderr


def until(look, is_right):
    give_up_at = time.monotonic() + 45
    while not is_right(seen := look()):
        assert time.monotonic() < give_up_at, seen
        time.sleep(0.3)


def firing(lab):
    return alert_names(now(lab, 'ALERTS{alertstate="firing"}'))


@pytest.mark.parametrize("failure", FAILURES.values(), ids=FAILURES)
def test_a_failure_is_named_by_all_three_and_clears(lab, failure):
    with contextmanager(failure.cause)(lab):
        until(lambda: firing(lab), lambda names: names == failure.alerts)
        summaries = [each["annotations"]["summary"] for each in api(lab, "alerts")["alerts"]]
        assert any(failure.summary in each for each in summaries), summaries
        until(lambda: said(lab, "doctor"), re.compile(failure.doctor).search)
        until(lambda: said(lab, "status"), re.compile(failure.status).search)
    until(lambda: now(lab, "ALERTS"), lambda alerts: not alerts)
    until(lambda: not_ok(lab), lambda checks: not checks)
    assert not re.search(failure.status, said(lab, "status"))


def test_a_healthy_busy_ce_raises_nothing_through_a_reload_and_a_restart(lab):
    def raised_since(instant):
        period = f"{time.time() - instant:.0f}s"
        return alert_names(now(lab, f"count_over_time(ALERTS[{period}])"))

    time.sleep(1)
    began_at, jobs = time.time(), submit(lab, "sleep 8", 3) + submit(lab, "false")
    for job in jobs:
        job.batch_id()
    lab.run("kill", "-HUP", scanner_pid(lab))
    soon(lab, f"arcscan_start_timestamp_seconds > {began_at}")
    assert lab.run("arcscan", "doctor", "--nagios").startswith("ARCSCAN OK - ")
    assert lab.attempt("arcscan", "doctor", "--nagios", user="alice").returncode == 3
    with lab.stopped("arex"):
        restarted_at = time.time()
    assert [bool(job.finish()) for job in jobs] == [False, False, False, True]
    soon(lab, f"arcscan_last_pass_timestamp_seconds > {restarted_at}")
    until(lambda: now(lab, "ALERTS"), lambda alerts: not alerts)
    # These two are true for some seconds, and really wait for ten minutes.
    assert raised_since(began_at) <= {"ArexNotListening", "MetricsMissing"}
    assert not_ok(lab) == {}


def test_uninstall_leaves_no_file_and_pages_nobody(lab):
    lab.run("arcscan", "uninstall")
    soon(lab, f'instance:arcscan_expected{{instance="{FROM_FILE}"}} == 0', 1)
    time.sleep(3)  # the scanner and its exporter take their leave
    assert not lab.outside(METRICS_FILE).exists()
    assert not now(lab, f'ALERTS{{instance="{FROM_FILE}"}}')
