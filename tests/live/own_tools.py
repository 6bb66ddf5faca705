"""What each batch system's own tool says that a job used. No code is shared with the backends."""

import json
from typing import NamedTuple

from tests.waiting import wait_for


class Figures(NamedTuple):
    nodes: int
    cores: int
    wall_s: float
    started_at: float
    ended_at: float
    cpu_s: float = 0  # 0 where the tool has none
    resident_kb: float = 0


def condor_history(lab, batch_id):
    def ask():
        return lab.run("condor_history", "-json", "-limit", "1", batch_id).strip()

    (ad,) = json.loads(wait_for(ask, 60, "the history", every=1))
    started_at, wall_s = ad["JobCurrentStartDate"], ad["RemoteWallClockTime"]
    return Figures(
        nodes=1,
        cores=ad["CpusProvisioned"],
        wall_s=wall_s,
        started_at=started_at,
        ended_at=ad.get("CompletionDate") or started_at + wall_s,
        cpu_s=ad["RemoteUserCpu"] + ad["RemoteSysCpu"],
        resident_kb=ad.get("ResidentSetSize_RAW", 0),
    )


def sacct(lab, batch_id):
    names = ["NNodes", "AllocCPUS", "ElapsedRaw", "Start", "End", "TotalCPU", "MaxRSS"]
    command = "env", "SLURM_TIME_FORMAT=%s", "sacct", "-nP", "--units=K", "-o", ",".join(names)
    lines = lab.run(*command, "-j", batch_id).splitlines()
    job, *steps = (dict(zip(names, line.split("|"))) for line in lines)
    clock = reversed(job["TotalCPU"].split(":"))
    return Figures(
        nodes=int(job["NNodes"]),
        cores=int(job["AllocCPUS"]),
        wall_s=int(job["ElapsedRaw"]),
        started_at=int(job["Start"]),
        ended_at=int(job["End"]),
        cpu_s=sum(float(part) * 60**power for power, part in enumerate(clock)),
        resident_kb=max(float(step["MaxRSS"].rstrip("K") or 0) for step in steps),
    )


def qacct(lab, batch_id):
    lines = lab.run("env", "TZ=UTC", "qacct", "-j", batch_id).splitlines()
    shown = {key: value.strip() for key, _, value in (line.partition(" ") for line in lines)}

    def instant(key):
        return int(lab.run("date", "-u", "+%s", "-d", shown[key]))

    return Figures(
        nodes=1,
        cores=int(shown["slots"]),
        wall_s=float(shown["ru_wallclock"].rstrip("s")),
        started_at=instant("start_time"),
        ended_at=instant("end_time"),
        cpu_s=float(shown["cpu"].rstrip("s")),
        resident_kb=_kilobytes(shown["ru_maxrss"]),
    )


def oarstat(lab, batch_id):
    job = json.loads(lab.run("oarstat", "-J", "-f", "-j", batch_id))[batch_id]
    started_at, ended_at = int(job["startTime"]), int(job["stopTime"])
    return Figures(
        nodes=len(set(job["assigned_network_address"])),
        cores=len(job["assigned_resources"]),
        wall_s=ended_at - started_at,
        started_at=started_at,
        ended_at=ended_at,
    )


def _kilobytes(text):
    """Son of Grid Engine's qacct scales the figure, but takes kilobytes for bytes."""
    number = text.rstrip("KMB")
    return float(number) * {"KB": 1024, "MB": 1024**2}.get(text[len(number) :], 1)
