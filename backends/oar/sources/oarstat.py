"""OAR's own commands, which need no password."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from backends import process
from backends.base import QUERY_DEADLINE_S, BackendUnavailable, ConfigError
from backends.chunks import chunks
from backends.oar.records import (
    UNFINISHED_STATES,
    Fields,
    Record,
    Resource,
    is_whole,
    number,
    objects,
    parse_booking,
    parse_json,
    parse_resources,
)
from backends.oar.sources import (
    NO_PLAN_IN_OAR_3,
    SURVEY_DEADLINE_S,
    UNTOLD,
    Schedule,
    Source,
)
from backends.text import whole_number

_STATES_AT_ONCE = 10_000
_RECORDS_AT_ONCE = 500
# OAR 2 answers a failed query with nothing and status 0, so we also ask for a row that must exist.
_NEWEST_JOB = "job_id = (SELECT max(job_id) FROM jobs)"
_FAR_AHEAD = "2200-01-01 00:00:00"


class Oarstat(Source):
    def __init__(self, options: Mapping[str, str]) -> None:
        self._directory = options.get("oar_bin_path", "")
        self._version = ""

    def run(
        self, program: str, *words: str, deadline_s: float = QUERY_DEADLINE_S, **env: str
    ) -> process.Output:
        argv = [os.path.join(self._directory, program), *words]
        return process.run(argv, env, deadline_s)

    def describe(self) -> str:
        return "oarstat"

    def version(self) -> str:
        if not self._version:
            said = self.run("oarstat", "-V").checked()
            found = re.search(r"version *: *(\d\S*)", said)
            if not found:
                raise BackendUnavailable(f"oarstat -V names no version: {said[:80]!r}")
            self._version = found[1]
        return self._version

    def states(self, ids: Collection[int]) -> dict[int, str]:
        states: dict[int, str] = {}
        for batch in chunks(sorted(ids), _STATES_AT_ONCE):
            said = self._by_id("-s", *_naming(batch))
            states.update((each, str(said[each] or UNTOLD)) for each in batch if each in said)
        missing = set(ids) - states.keys()
        if missing and not self.is_oar_3():
            for batch in chunks(sorted(missing), _RECORDS_AT_ONCE):
                found = self._jobs("--sql", f"job_id IN ({_listed(batch)}) OR {_NEWEST_JOB}")
                if not found:
                    raise BackendUnavailable("oarstat shows no job at all: its query has failed")
                states.update(
                    (each, str(found[each].get("state") or UNTOLD))
                    for each in batch
                    if each in found
                )
        return states

    def records(self, ids: Collection[int]) -> dict[int, Record]:
        jobs: dict[int, Fields] = {}
        for batch in chunks(sorted(ids), _RECORDS_AT_ONCE):
            found = self._jobs("-f", *_naming(batch))
            if any("Job_Id" in fields for fields in found.values()) or not self.is_oar_3():
                jobs.update((each, fields) for each, fields in found.items() if is_whole(fields))
            else:
                jobs.update(self._completed_by_oar_3(batch, found))
        return self._parsed(jobs.values())

    def successors(self, records: Sequence[Record]) -> dict[int, int]:
        if not self.is_oar_3():
            return {}
        # Without a span of time, --sql would leave out the finished ones.
        span = f"1970-01-02 00:00:00, {_FAR_AHEAD}"
        return {
            number(fields, "resubmit_job_id") or 0: new
            for batch in chunks(sorted(record.id for record in records), _RECORDS_AT_ONCE)
            for new, fields in self._jobs(
                "-f", "--gantt", span, "--sql", f"resubmit_job_id IN ({_listed(batch)})"
            ).items()
        }

    def unfinished(self) -> list[Record]:
        if self.is_oar_3():
            jobs = self._with_resources(self._jobs("-f", deadline_s=SURVEY_DEADLINE_S))
        else:
            jobs = self._jobs(deadline_s=SURVEY_DEADLINE_S)
        return list(self._parsed(jobs.values()).values())

    def unfinished_but(self, ids: Collection[int]) -> set[int]:
        if self.is_oar_3() or not ids:
            return self._jobs().keys() - ids
        # OAR 2 makes several queries for each job that it shows, so the database leaves ours out.
        found: set[int] = set()
        above, live = 0, f"state IN {UNFINISHED_STATES}"
        for batch in chunks(sorted(ids), _STATES_AT_ONCE):
            up_to = "" if batch[-1] == max(ids) else f" AND job_id <= {batch[-1]}"
            others = f"job_id > {above}{up_to} AND job_id NOT IN ({_listed(batch)})"
            found.update(self._jobs("--sql", f"{live} AND {others}"))
            above = batch[-1]
        return found

    def resources(self) -> list[Resource]:
        said = self.run("oarnodes", "-J").checked()
        found = parse_json("oarnodes", said or "{}")
        return parse_resources(
            "oarnodes", list(found.values()) if isinstance(found, dict) else found
        )

    def schedule(self) -> Schedule:
        since = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(time.time() - 600))
        gantt = self._ask("--gantt", f"{since}, {_FAR_AHEAD}", deadline_s=SURVEY_DEADLINE_S)
        if "resources" not in gantt and self.is_oar_3():
            raise ConfigError(NO_PLAN_IN_OAR_3)
        resources = parse_resources("oarstat", gantt.get("resources"))
        jobs = gantt.get("jobs")
        listed = objects(list(jobs.values())) if isinstance(jobs, dict) else []
        return Schedule(resources, list(filter(None, map(parse_booking, listed))))

    def shows_any_job(self) -> bool:
        return self.is_oar_3() or bool(self._jobs("--sql", _NEWEST_JOB))

    def _completed_by_oar_3(self, ids: list[int], found: dict[int, Fields]) -> dict[int, Fields]:
        """OAR 3 has an option for each part, and omits a job that ended without resources."""
        jobs = self._with_resources(found)
        if omitted := [each for each in ids if each not in found]:
            for each, state in self.states(omitted).items():
                if state == "Error":
                    jobs[each] = {"id": each, "state": state}
        events = self._by_id("-e", *_naming(ids))
        return {each: {**fields, "events": events.get(each)} for each, fields in jobs.items()}

    def _with_resources(self, jobs: dict[int, Fields]) -> dict[int, Fields]:
        placed = (each for each, fields in jobs.items() if fields.get("assigned_moldable_job"))
        jobs = dict(jobs)
        for batch in chunks(sorted(placed), _RECORDS_AT_ONCE):
            for each, listed in self._by_id("-p", *_naming(batch)).items():
                cores = [one for one in objects(listed) if one.get("type") == "default"]
                jobs[each] = {**jobs.get(each, {}), "resources": cores, "nodes": cores}
        return jobs

    def _jobs(self, *words: str, deadline_s: float = QUERY_DEADLINE_S) -> dict[int, Fields]:
        found = self._by_id(*words, deadline_s=deadline_s)
        return {each: fields for each, fields in found.items() if isinstance(fields, dict)}

    def _by_id(self, *words: str, deadline_s: float = QUERY_DEADLINE_S) -> dict[int, Any]:
        found = self._ask(*words, deadline_s=deadline_s)
        if None in map(whole_number, found):
            raise BackendUnavailable("oarstat's answer is not keyed by job id")
        return {int(key): value for key, value in found.items()}

    def _ask(self, *words: str, deadline_s: float) -> Fields:
        said = self.run("oarstat", "-J", *words, deadline_s=deadline_s, TZ="UTC").checked()
        if not said and ("-s" in words or "--gantt" in words):
            raise BackendUnavailable("oarstat printed nothing")
        found = parse_json("oarstat", said or "{}")
        if not isinstance(found, dict):
            raise BackendUnavailable(f"oarstat's answer is not a JSON object: {said[:80]!r}")
        return found


def _naming(ids: Iterable[int]) -> list[str]:
    return [f"-j{each}" for each in ids]


def _listed(ids: Iterable[int]) -> str:
    return ",".join(map(str, ids))
