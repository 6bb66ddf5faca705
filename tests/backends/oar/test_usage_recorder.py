"""The part of submit-oar-job that runs beside a job and records its usage."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from scanner.arc.diag import parse_diag
from tests.waiting import wait_for

SCRIPT = Path(__file__).parents[3] / "libexec/submit-oar-job"
RECORDER = SCRIPT.read_text().partition("<<'PERL'\n")[2].partition("\nPERL\n")[0]
SPIN = """
import sys, time
held = b"x" * (30 << 20)
while time.process_time() < 0.3:
    pass
time.sleep(int(sys.argv[1]))
"""


def start(diag, payload):
    wrapper = f'perl - $$ "$1" <<<"$2"; echo nodename=n1 >>"$1"; {payload}; echo exitcode=$? >>"$1"'
    argv = "bash", "-c", wrapper, "wrapper", diag, RECORDER, sys.executable, SPIN
    return subprocess.Popen(argv, start_new_session=True, stdout=subprocess.PIPE)


def recorded(diag):
    return parse_diag(diag.read_text(), 0)


def test_a_killed_job_leaves_the_usage_of_live_and_ended_processes_and_no_exit_code(tmp_path):
    diag = tmp_path / "diag"
    diag.write_text("Benchmark=earlier\n")
    with start(diag, '"$3" -c "$4" 0; "$3" -c "$4" 60') as job:
        try:
            wait_for(lambda: (recorded(diag).usage.cpu_s or 0) > 0.55, 30, "a sample")
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    wrapper = recorded(diag)
    assert (wrapper.exit_code, wrapper.benchmark, wrapper.usage.hosts) == (None, "earlier", ("n1",))
    assert wrapper.usage.cpu_s < 0.85
    assert 30 << 10 < wrapper.usage.resident_kb < 60 << 10
    assert diag.read_text().count("UserTime=") == 1


def test_the_recorder_ends_with_the_job_and_the_wrappers_figures_count(tmp_path):
    diag = tmp_path / "diag"
    with start(diag, 'wait; echo UserTime=7s >>"$1"') as job:
        assert job.wait(30) == 0
        assert job.communicate(timeout=30)[0] == b""  # the recorder holds this pipe open
    assert (recorded(diag).exit_code, recorded(diag).usage.user_cpu_s) == (0, 7)
