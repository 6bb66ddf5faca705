"""The three ways to ask OAR. They give the same values, and raise BackendUnavailable."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from backends.base import ConfigError
from backends.oar.records import (
    Booking,
    Fields,
    Record,
    Resource,
    asks_for_other_types,
    parse_record,
)
from backends.registry import load

SOURCES = {
    "oarstat": "backends.oar.sources.oarstat:Oarstat",
    "postgresql": "backends.oar.sources.postgresql:Postgresql",
    "rest": "backends.oar.sources.rest:Rest",
}
# The state of a job that OAR neither describes nor denies.
UNTOLD = "OAR does not describe it"
# For questions about the whole cluster, which no pass waits for.
SURVEY_DEADLINE_S = 300.0
NO_PLAN_IN_OAR_3 = "OAR 3 shows its plan only in its database: set source = postgresql in [oar]"


class Schedule(NamedTuple):
    resources: list[Resource]
    bookings: list[Booking]


class Source:
    # Between two looks for endings. None where a question starts one of OAR's own programs.
    poll_s: float | None = None

    def describe(self) -> str:
        raise NotImplementedError

    def version(self) -> str:
        raise NotImplementedError

    def states(self, ids: Collection[int]) -> dict[int, str]:
        """To leave one out says that OAR has no such job."""
        raise NotImplementedError

    def records(self, ids: Collection[int]) -> dict[int, Record]:
        """The whole records of final jobs. To leave one out says nothing."""
        raise NotImplementedError

    def successors(self, records: Sequence[Record]) -> dict[int, int]:
        """New ids by old id, for resubmissions after exit code 99, of which OAR 3 logs no event."""
        raise NotImplementedError

    def unfinished(self) -> list[Record]:
        """Everybody's jobs, perhaps without their events."""
        raise NotImplementedError

    def unfinished_but(self, ids: Collection[int]) -> set[int]:
        """The ids of everybody's jobs, except these."""
        raise NotImplementedError

    def resources(self) -> list[Resource]:
        raise NotImplementedError

    def schedule(self) -> Schedule:
        raise NotImplementedError

    def shows_any_job(self) -> bool:
        """If not, an empty answer may be a failed query: OAR 2 does not tell the two apart."""
        return True

    def is_oar_3(self) -> bool:
        return not self.version().startswith("2.")

    def _parsed(self, jobs: Iterable[Fields]) -> dict[int, Record]:
        """The records, with only cores among their slots."""
        records, cores = {}, None
        for fields in jobs:
            record = parse_record(fields)
            if record.slots and asks_for_other_types(fields):
                if cores is None:
                    cores = {each.id for each in self.resources() if each.kind == "host"}
                record = record._replace(slots=tuple(s for s in record.slots if s in cores))
            records[record.id] = record
        return records


def open_source(options: Mapping[str, str], name: str | None = None) -> Source:
    name = (name or options.get("oar_source") or "oarstat").lower()
    if name not in SOURCES:
        raise ConfigError(f"[oar] source is {name[:40]!r}, not one of {', '.join(SOURCES)}")
    source: Source = load(SOURCES[name])(options)
    return source


def read_password(options: Mapping[str, str]) -> str | None:
    path = options.get("oar_password_file")
    if not path:
        return None
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), encoding="utf-8-sig") as file:
            if os.fstat(file.fileno()).st_mode & 0o077:
                raise ConfigError(f"others may open the password file {path}: chmod 600 it")
            lines = [line.strip() for line in file.read(4096).splitlines() if line.strip()]
    except OSError as error:
        # The path is not shown, in case the password itself was typed in its place.
        raise ConfigError(f"cannot read [oar] password_file: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"the password file {path} is not UTF-8 text") from None
    if len(lines) != 1 or "\0" in lines[0]:
        raise ConfigError(f"the password file {path} must hold one line of UTF-8 text")
    return lines[0]
