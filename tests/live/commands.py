"""Runs arcscan's commands in a lab, as an operator does."""

import json
import shlex
import subprocess

from tests.waiting import wait_for

# It would clear the screen, retitle the window and pass for rich's markup.
ESCAPES = "\x1b[2J\x1b]0;title\x07 [/bold]"


def ask(lab, *words, status=0, user=None):
    done = lab.attempt("arcscan", *words, "--json", user=user)
    assert done.returncode == status, done
    return json.loads(done.stdout)


def checks(lab, *words, user=None):
    """Doctor's checks, by name."""
    done = lab.attempt("arcscan", "doctor", "--json", *words, user=user)
    found = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    assert done.returncode == any(check["result"] == "failed" for check in found.values())
    return found


def not_ok(lab, *words, user=None):
    found = checks(lab, *words, user=user)
    return {name: check["result"] for name, check in found.items() if check["result"] != "ok"}


def result_kept(lab, job):
    """Wait until A-REX is done with the job and the store has its result."""
    job.finish()

    def recent():
        return [each["grid_id"] for each in ask(lab, "status")["recent_results"]]

    wait_for(lambda: job.id in recent(), 30, "the store to have the result", every=0.2)


def on_a_terminal(lab, *words):
    """What a command sends to a terminal of 80 columns."""
    line = f"stty cols 80 rows 50; {shlex.join(words)}"
    script = ["env", "TERM=xterm", "script", "--quiet", "--command", line, "/dev/null"]
    return lab.run(*script, stdin=subprocess.DEVNULL)
