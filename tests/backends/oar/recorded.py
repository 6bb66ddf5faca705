"""Replays what OAR printed for 30 jobs, one for each kind of ending.

tests/data/oar is OAR 2.5.9. tests/data/oar3 is OAR 3.0.3dev's oarstat, oarnodes and REST API on
the same rows. oarstat-f.json holds a job's Latin-1 command, so it is not valid UTF-8.
"""

import json
import os
import pwd
import re
from functools import cache
from pathlib import Path

from backends import process
from backends.base import Job

DATA = Path(__file__).parents[2] / "data"
NEWEST = "30"


@cache
def _text(name):
    return (DATA / name).read_text(errors="replace")


def recorded(name):
    """With the jobs given to whoever runs the test."""
    return _text(name).replace('"griduser"', json.dumps(pwd.getpwuid(os.getuid()).pw_name))


def job(batch_id, **changes):
    made = Job(f"job{batch_id}", str(batch_id), os.getuid(), os.getgid(), "/s", 1798909600)
    return made._replace(**changes)


class Commands:
    """Stands in for process.run. `views` can be edited, and `calls` has each command line."""

    def __init__(self, version):
        self.version, self.calls = version, []
        folder, letters = ("oar", "sf") if version == 2 else ("oar3", "sfep")
        self.views = {f"-{v}": json.loads(recorded(f"{folder}/oarstat-{v}.json")) for v in letters}
        self.nodes = recorded("oar/oarnodes-dead.json" if version == 2 else "oar3/oarnodes.json")

    def __call__(self, argv, env, deadline_s):
        self.calls.append(argv)
        return process.Output(argv[0], 0, self._answer(argv[0], argv[1:]), "")

    def _answer(self, program, words):
        if program != "oarstat":
            return self.nodes if program == "oarnodes" else ""
        if words == ["-V"]:
            return f"OAR version : {'2.5.9 (Canicule)' if self.version == 2 else '3.0.3dev'}\n"
        if words == ["-J"]:
            return recorded("oar/oarstat-busy.json")
        if words[1] == "--gantt":
            return recorded("oar/oarstat-gantt.json") if self.version == 2 else "{}"
        view = self.views.get(words[1], self.views["-f"])
        ids = re.findall(r"\d+", words[-1]) if "--sql" in words else [w[2:] for w in words[2:]]
        if "resubmit_job_id" in words[-1]:
            ids = [key for key, fields in view.items() if str(fields["resubmit_job_id"]) in ids]
        elif "max(job_id)" in words[-1]:
            ids.append(NEWEST)
        found = {key: view[key] for key in ids if key in view}
        return json.dumps(found) if found or self.version == 3 or words[1] == "-s" else ""
