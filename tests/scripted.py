"""A backend that says what a test tells it to, for testing the core apart from any batch system."""

import os

from backends import registry
from backends.base import (
    Backend,
    BackendUnavailable,
    Cause,
    Description,
    Ending,
    Listed,
    NoRecord,
    State,
    Usage,
)
from scanner.cli.scan import scan
from tests.site import Site

EXITED = Ending(
    Cause.EXITED,
    exit_code=0,
    usage=Usage(10, 4, 1, 2000, 3000, 1_800_000_000, 1_800_000_010, 1, ("node7",)),
    record="Scaling = 1.5",
)


class Scripted(Backend):
    name = "scripted"
    script = None

    def queue(self, jobs):
        self.script.during_queue()
        if self.script.queue_is_down:
            raise BackendUnavailable("the master is down")
        listed = self.script.listed
        self.asked_about = {job.batch_id for job in jobs} if self.notes_others else None
        return {job.grid_id: listed[job.batch_id] for job in jobs if job.batch_id in listed}

    def accounting(self, jobs):
        if self.script.accounting_is_down:
            raise BackendUnavailable("the database is down")
        records = self.script.records
        return {job.grid_id: records.get(job.batch_id, NoRecord.NOT_YET) for job in jobs}

    def remove_held(self, jobs, held_for_s):
        for job in jobs:
            del self.script.listed[job.batch_id]
            self.script.records[job.batch_id] = NoRecord.NEVER

    def describe_jobs(self, batch_ids):
        self.script.described_ids.append(sorted(batch_ids))
        shown = self.script.descriptions
        return {each: shown[each] for each in batch_ids if each in shown}

    def other_ids(self):
        return self.script.listed.keys() - self.asked_about

    def cancel(self, batch_ids):
        self.script.cancelled += batch_ids


class ScriptedSite(Site):
    def __init__(self, root, monkeypatch, layout=6):
        super().__init__(root, "scripted", layout)
        self.listed, self.records = {}, {}
        self.descriptions, self.described_ids, self.cancelled = {}, [], []
        self.queue_is_down = self.accounting_is_down = False
        self.during_queue = lambda: None
        monkeypatch.setitem(registry.BACKENDS, "scripted", "tests.scripted:Scripted")
        monkeypatch.setattr(Scripted, "script", self)

    def ended(self, grid_id, batch_id="1", ending=EXITED, **details):
        self.records[batch_id] = ending
        return self.add(grid_id, batch_id, **details)

    def runs(self, batch_id, directory, **details):
        """The batch system has a running job of ours that was submitted from there."""
        self.listed[batch_id] = Listed(State.RUNNING)
        description = Description(batch_id, os.getuid(), (str(directory),))
        self.descriptions[batch_id] = description._replace(**details)

    def scan(self, *words):
        return scan("scripted", ["--config", str(self.config), "--once", *map(str, words)])

    def files(self):
        """Every file's content, but for the scanner's lock."""
        paths = (path for path in self.root.rglob("*") if path.is_file() and path.suffix != ".lock")
        return {str(path.relative_to(self.root)): path.read_bytes() for path in paths}
