"""Submits and deletes jobs. Both use OAR's commands, which the job's owner can run."""

from __future__ import annotations

import math
import os
import re
import shlex
import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from backends.base import BackendUnavailable, ConfigError
from backends.chunks import chunks
from backends.oar.chains import follow
from backends.oar.sources.oarstat import Oarstat

_SUBMIT_DEADLINE_S = 300
_ALREADY_DELETED = 6
_PAUSE_S = 2
# A fault at the launch brings a new job even after a deletion.
_LAUNCH_WATCH_S = 60


class Request(NamedTuple):
    script: str  # an absolute path; the job starts in its directory
    output: str
    queue: str = ""
    name: str = ""
    cores: int = 1
    cores_per_node: int | None = None
    exclusive: bool = False
    wall_s: int | None = None
    cpu_s: int | None = None


def oarsub_arguments(request: Request, options: Mapping[str, str]) -> list[str]:
    for path in request.script, request.output:
        # OAR pastes these paths into Perl and shell text as they are.
        if not re.fullmatch(r"/[\w@+=:,./-]*", path, re.ASCII):
            raise ConfigError(f"OAR needs an absolute path without special characters: {path!r}")
    name = re.sub(r"[^A-Za-z0-9_]", "_", request.name[:60]) or "gridjob"
    optional = {"queue": request.queue, "property": options.get("oar_properties")}
    # Sourcing reads the script whole, so ARC's wrapper may then move it to the node's scratch.
    command = ["/bin/bash", "-l", "-c", f". {request.script}"]
    return [
        *(f"--{option}={value}" for option, value in optional.items() if value),
        f"--name={name}",
        f"--resource={_resources(request, options)}",
        f"--directory={os.path.dirname(request.script)}",
        f"--stdout={request.output}",
        f"--stderr={request.output}",
        f"exec {shlex.join(command)}",
    ]


def _resources(request: Request, options: Mapping[str, str]) -> str:
    core = options.get("oar_core_resource") or "core"
    if not re.fullmatch(r"\w+", core, re.ASCII):
        raise ConfigError(f"[oar] core_resource is {core!r}, which is not a property's name")
    per_node = min(request.cores_per_node or request.cores, request.cores)
    nodes = f"/network_address={math.ceil(request.cores / per_node)}"
    if request.exclusive:
        if request.cores > 1 and not request.cores_per_node:
            raise ConfigError("an exclusive job of several cores must give its cores per node")
        wanted = nodes
    elif request.cores_per_node:
        wanted = f"{nodes}/{core}={per_node}"
    else:
        wanted = f"/{core}={request.cores}"
    wall_s = request.wall_s or math.ceil((request.cpu_s or 0) / request.cores)
    if wall_s:
        wanted += f",walltime={wall_s // 3600}:{wall_s // 60 % 60:02}:{wall_s % 60:02}"
    return wanted


def submit(options: Mapping[str, str], request: Request) -> int:
    arguments = oarsub_arguments(request, options)
    commands = Oarstat(options)
    # Without its database oarsub tries for ever, and its caller is not allowed to stop it.
    commands.run("oarstat", "-s", "-j1").checked()
    said = commands.run(
        "oarsub", *arguments, deadline_s=_SUBMIT_DEADLINE_S, PWD=os.path.dirname(request.script)
    )
    if found := re.search(r"^OAR_JOB_ID=([1-9][0-9]*)$", said.stdout, re.M):
        return int(found[1])
    raise BackendUnavailable(f"oarsub refused the job: {said.stderr or said.stdout}")


def cancel(options: Mapping[str, str], first_id: int, patience_s: float) -> list[int]:
    """Delete the job's newest attempt, waiting out an outage. Returns the ids that were deleted."""
    deleted: list[int] = []
    give_up_at = time.monotonic() + patience_s
    watch_until = math.inf
    while True:
        try:
            chain = follow(Oarstat(options), [first_id]).get(first_id)
            if chain is None or chain.is_over:
                return deleted
            if chain.last_id not in deleted:
                delete(options, [chain.last_id])
                deleted.append(chain.last_id)
                watch_until = time.monotonic() + _LAUNCH_WATCH_S
                if chain.state in ("Waiting", "Hold"):
                    return deleted
            elif time.monotonic() > watch_until:
                return deleted
        except BackendUnavailable:
            if time.monotonic() > give_up_at:
                raise
        time.sleep(_PAUSE_S)


def delete(options: Mapping[str, str], ids: Collection[int]) -> None:
    for batch in chunks(sorted(ids), 500):
        said = Oarstat(options).run("oardel", *map(str, batch))
        if said.status != _ALREADY_DELETED:
            said.checked()
