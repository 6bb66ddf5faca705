"""Where jobs were submitted from, and where they run. A pass asks for neither."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from backends.base import Description
from backends.slurm import fields, records
from backends.slurm.client import IDS_PER_COMMAND, Client, UnknownJob

# A path can hold a `|`, so it comes last.
_COLUMNS = "JobID", "State", "UserID", "AllocNodes", "StartTime", "NodeList", "WorkDir"


def describe_jobs(client: Client, batch_ids: Collection[str]) -> dict[str, Description]:
    # Given several ids, the controller sends every job anyway.
    selection = [records.with_ids(batch_ids)] if len(batch_ids) <= IDS_PER_COMMAND else []
    argv = ["squeue", "--all", "--local", "--sort=i", f"--Format={':|,'.join(_COLUMNS)}:"]
    try:
        return client.ask([*argv, *selection], lambda text: parse(text, set(batch_ids)))
    except UnknownJob:
        return {}


def parse(text: str, wanted: Collection[str]) -> dict[str, Description]:
    lines = [line.split("|", len(_COLUMNS) - 1) for line in records.table("squeue", text, "JOBID|")]
    rows = [dict(zip(_COLUMNS, cells)) for cells in lines if len(cells) == len(_COLUMNS)]
    # A line break in one job's path can add a line under another's id. Neither is believed then.
    claims = Counter(row["JobID"] for row in rows)
    return {
        row["JobID"]: Description(
            row["JobID"],
            fields.number(row["UserID"]),
            (row["WorkDir"],),
            row["AllocNodes"],
            fields.hosts(row["NodeList"]),
            fields.number(row["StartTime"]),
        )
        for row in rows
        if row["JobID"] in wanted and claims[row["JobID"]] == 1 and row["State"] != "COMPLETING"
    }
