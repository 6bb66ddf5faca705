import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from backends import process
from backends.base import BackendUnavailable
from tests.waiting import wait_for


def test_arguments_reach_a_program_as_text():
    assert process.run(["printf", "%s", "$(id); *"]).checked() == "$(id); *"


def test_a_failure_is_one_line():
    with pytest.raises(BackendUnavailable, match=r"^sh exited with 3: a b$"):
        process.run(["sh", "-c", "echo a >&2; echo b >&2; exit 3"]).checked()
    with pytest.raises(BackendUnavailable, match="cannot run /nonexistent"):
        process.run(["/nonexistent"])


@pytest.mark.parametrize(
    "hang",
    [
        lambda: process.run(["sh", "-c", "sleep 60; :"], deadline_s=0.1),
        lambda: process.run(["sh", "-c", "exec sleep 60 >&- 2>&-"], deadline_s=0.1),
        lambda: process.call("it", lambda: time.sleep(60), deadline_s=0.1),
    ],
)
def test_a_child_is_killed_at_its_deadline(hang):
    before = set(psutil.Process().children())
    with pytest.raises(BackendUnavailable, match=r"gave no answer in 0\.1 s"):
        hang()
    left = set(psutil.Process().children()) - before
    wait_for(
        lambda: all(
            child.pid not in process.not_gone() and not child.is_running() for child in left
        )
    )


def test_a_function_that_fails_or_dies_is_no_answer():
    assert process.call("it", lambda: "x" * 500_000) == "x" * 500_000
    with pytest.raises(BackendUnavailable, match="it: division by zero"):
        process.call("it", lambda: 1 / 0)
    with pytest.raises(BackendUnavailable, match="cut off"):
        process.call("it", lambda: os.kill(os.getpid(), signal.SIGKILL))


def test_a_programs_whole_process_group_is_killed(tmp_path):
    with pytest.raises(BackendUnavailable):
        process.run(["sh", "-c", f"sleep 60 & echo $! >{tmp_path}/pid; wait"], deadline_s=1)
    stat = Path(f"/proc/{int((tmp_path / 'pid').read_text())}/stat")
    wait_for(lambda: not stat.exists() or ") Z " in stat.read_text())


def test_a_program_that_prints_without_end_is_no_answer(monkeypatch):
    monkeypatch.setattr(process, "MOST_OUTPUT_BYTES", 1 << 20)
    assert len(process.run(["head", "-c", "1M", "/dev/zero"]).checked()) == 1 << 20
    with pytest.raises(BackendUnavailable, match="yes printed more than 1 MiB"):
        process.run(["yes"])


def test_a_child_does_not_take_its_parents_children_for_its_own(monkeypatch):
    monkeypatch.setattr(process, "_unreaped", {os.getpid()})
    assert process.call("it", lambda: (process.call("that", int), process.not_gone())) == (0, set())


def test_a_program_runs_in_the_c_locale(monkeypatch):
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    assert process.run(["printenv", "LC_ALL"]).checked() == "C\n"
