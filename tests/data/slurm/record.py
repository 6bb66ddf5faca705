"""Records one job of each kind, as the backend asks about it. It takes two minutes.

Run it in a fresh Slurm lab, as root: `python - DIRECTORY < record.py`.
"""

import subprocess
import sys
import time
from pathlib import Path

from backends.slurm import records
from backends.slurm.client import Client

PYTHON = "python3 -c 'import time; x = b\"x\" * ({} << 20); sum(range(10**7)); time.sleep({})'"
# Name: (script, sbatch's options). A job's id is its place here, from 1.
CASES = {
    "timeout": ("sleep 400", "-t 1"),
    "timeout-trapped": ("trap 'exit 0' TERM; sleep 400 & wait", "-t 1"),
    "exit0": (PYTHON.format(50, 3), "-t 1-2:03"),
    "exit3": ("exit 3", ""),
    "sigkill": ("kill -KILL $$", ""),
    "over-memory": (PYTHON.format(300, 30), "--mem=100"),
    "cancel-pending": ("true", "--begin=now+3600"),
    "cancel-held": ("true", "--hold"),
    "cancel-running": ("trap '' TERM; sleep 400", ""),
    "requeue": ('[ "$SLURM_RESTART_COUNT" ] || sleep 400', "--requeue"),
    "steps": (f"srun {PYTHON.format(50, 3)}; srun -n1 -N1 false; true", "-N2 -n4"),
    "odd-name": ("true", "-J 'a|b\n4|COMPLETED ExitCode=7:0'"),
    "no-output": ("true", "-o /nonexistent/out"),
    "deadline": ("true", "--deadline=now+90 -t 1 --dependency=afterany:1"),
    "preempted": ("sleep 400", "--hold"),
    "preemptor": ("true", "--hold -p urgent -N2 --exclusive"),
    "node-fail": ("sleep 400", "--hold -w node02"),
    "array": ("exit $((SLURM_ARRAY_TASK_ID - 1))", "-a 1-3%1"),
}
ID = {name: str(place) for place, name in enumerate(CASES, 1)}
directory, client = Path(sys.argv[1]), Client({})


def shell(command, user="root", script=None):
    subprocess.run(["runuser", user, "-c", command], input=script, text=True, check=True)


def wait(name, state):
    while client.run(["squeue", "-h", "-tall", "-o%T", "-j", ID[name]]).strip() != state:
        time.sleep(0.2)


def save(moment):
    (directory / f"squeue-{moment}.txt").write_text(client.run(records.SQUEUE))
    sacct = records.sacct(records.with_ids(ID.values()))
    (directory / f"sacct-{moment}.txt").write_text(client.run(sacct))


directory.mkdir(exist_ok=True)
(directory.parent / "cases.txt").write_text("\n".join(CASES) + "\n")
for script, options in CASES.values():
    shell(f"sbatch -Q -D /srv/grid01 --no-requeue {options}", "grid01", f"#!/bin/sh\n{script}\n")
wait("steps", "COMPLETED")
time.sleep(6)  # for slurmdbd
shell("scancel {cancel-held}; scontrol suspend {timeout}".format_map(ID))
shell("scancel {cancel-pending} {cancel-running}".format_map(ID), "grid01")
shell("scontrol requeue {requeue}".format_map(ID))
time.sleep(1)
save("busy")
shell("scontrol resume {timeout}".format_map(ID))
wait("requeue", "PENDING")
shell("scontrol update job={requeue} StartTime=now".format_map(ID))
for name, state in ("timeout", "TIMEOUT"), ("timeout-trapped", "TIMEOUT"), ("deadline", "DEADLINE"):
    wait(name, state)
wait("requeue", "COMPLETED")
for name, state in ("preempted", "RUNNING"), ("preemptor", "COMPLETED"), ("node-fail", "RUNNING"):
    shell(f"scontrol release {ID[name]}")
    wait(name, state)
    time.sleep(2)
shell("scontrol update node=node02 state=drain reason='bad disk | ticket 12'")
(directory / "sinfo.txt").write_text(client.run(records.SINFO))
shell("scontrol update node=node02 state=down reason=gone")
wait("node-fail", "NODE_FAIL")
time.sleep(8)
save("ended")
