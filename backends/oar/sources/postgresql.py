"""OAR's database, through its read-only account. The queries fit OAR 2's schema and OAR 3's."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from backends import process
from backends.base import QUERY_DEADLINE_S, ConfigError
from backends.oar.extras import require
from backends.oar.records import (
    STARTED_STATES,
    UNFINISHED_STATES,
    Fields,
    Record,
    Resource,
    parse_booking,
    parse_resource,
)
from backends.oar.sources import SURVEY_DEADLINE_S, Schedule, Source, read_password

require("psycopg", "postgresql")
import psycopg  # noqa: E402
from psycopg.conninfo import conninfo_to_dict  # noqa: E402
from psycopg.rows import dict_row  # noqa: E402


def _among(states: Sequence[str]) -> str:
    """As literals, which fit both a column of text and one of an enumerated type."""
    return f"j.state IN ({', '.join(map(repr, states))})"


# moldable_job_id is a job's id in moldable_job_descriptions, and a moldable_id everywhere else.
_JOBS = """
    SELECT j.job_id, j.state::text, j.job_user AS owner, j.queue_name, j.exit_code, j.message,
        j.submission_time, j.start_time, j.stop_time, m.moldable_walltime AS walltime,
        j.launching_directory,
        cores.ids AS assigned_resources, cores.hosts AS assigned_network_address,
        (SELECT json_agg(json_build_object('type', type, 'description', description)
                         ORDER BY event_id)
         FROM event_logs e WHERE e.job_id = j.job_id) AS events
    FROM jobs j
    LEFT JOIN moldable_job_descriptions m ON m.moldable_id = j.assigned_moldable_job
    CROSS JOIN LATERAL (
        SELECT array_agg(resource_id) AS ids, array_agg(DISTINCT network_address::text) AS hosts
        FROM assigned_resources a JOIN resources r USING (resource_id)
        WHERE a.moldable_job_id = j.assigned_moldable_job AND r.type = 'default') cores
    WHERE """
_BOOKINGS = f"""
    SELECT j.job_id, j.state::text, m.moldable_walltime AS walltime,
        COALESCE(p.start_time, j.start_time) AS start_time,
        ARRAY(SELECT type::text FROM job_types t WHERE t.job_id = j.job_id) AS types,
        ARRAY(SELECT resource_id FROM assigned_resources a WHERE a.moldable_job_id = m.moldable_id
              UNION ALL
              SELECT resource_id FROM gantt_jobs_resources_visu g
              WHERE g.moldable_job_id = p.moldable_job_id) AS resource_id
    FROM jobs j
    JOIN moldable_job_descriptions m ON m.moldable_job_id = j.job_id
    LEFT JOIN gantt_jobs_predictions_visu p
        ON p.moldable_job_id = m.moldable_id AND NOT {_among(STARTED_STATES)}
    WHERE {_among(UNFINISHED_STATES)}
        AND (m.moldable_id = j.assigned_moldable_job OR p.moldable_job_id IS NOT NULL)"""


class Postgresql(Source):
    poll_s = 1.0

    def __init__(self, options: Mapping[str, str]) -> None:
        try:
            given = conninfo_to_dict(options.get("oar_database", ""))
        except psycopg.Error:
            # The library's own words would quote the text, which may hold a password.
            raise ConfigError("[oar] database is not like `host=HOST dbname=oar`") from None
        if "password" in given:
            raise ConfigError("[oar] database holds a password: move it to a password_file")
        self._parameters: dict[str, Any] = {"dbname": "oar", "user": "oar_ro", **given}
        self._options = options
        read_password(options)

    def describe(self) -> str:
        host = self._parameters.get("host", "this host")
        return f"the database {self._parameters['dbname']} on {host}"

    def version(self) -> str:
        return str(self._rows("SELECT max(version) AS version FROM schema")[0]["version"])

    def states(self, ids: Collection[int]) -> dict[int, str]:
        rows = self._about("SELECT job_id, state::text FROM jobs WHERE job_id", ids)
        return {row["job_id"]: row["state"] for row in rows}

    def records(self, ids: Collection[int]) -> dict[int, Record]:
        return self._parsed(self._about(_JOBS + "j.job_id", ids))

    def successors(self, records: Sequence[Record]) -> dict[int, int]:
        if not self.is_oar_3():
            return {}
        query = "SELECT resubmit_job_id, job_id FROM jobs WHERE resubmit_job_id"
        rows = self._about(query, [record.id for record in records])
        return {row["resubmit_job_id"]: row["job_id"] for row in rows}

    def unfinished(self) -> list[Record]:
        rows = self._rows(_JOBS + _among(UNFINISHED_STATES), deadline_s=SURVEY_DEADLINE_S)
        return list(self._parsed(rows).values())

    def unfinished_but(self, ids: Collection[int]) -> set[int]:
        rows = self._rows(f"SELECT job_id FROM jobs j WHERE {_among(UNFINISHED_STATES)}")
        return {row["job_id"] for row in rows}.difference(ids)

    def resources(self) -> list[Resource]:
        # Sites add columns of their own, such as vlan and maintenance.
        return list(map(parse_resource, self._rows("SELECT * FROM resources")))

    def schedule(self) -> Schedule:
        bookings = map(parse_booking, self._rows(_BOOKINGS, deadline_s=SURVEY_DEADLINE_S))
        return Schedule(self.resources(), list(filter(None, bookings)))

    def _about(self, query: str, ids: Collection[int]) -> Sequence[Fields]:
        return self._rows(query + " = ANY(%s::bigint[])", [list(ids)]) if ids else []

    def _rows(
        self, query: str, values: Sequence[object] = (), deadline_s: float = QUERY_DEADLINE_S
    ) -> Sequence[Fields]:
        parameters = {
            "client_encoding": "UTF8",
            "application_name": "arcscan",
            **self._parameters,
            "password": read_password(self._options),
        }

        def ask() -> Sequence[Fields]:
            with psycopg.Connection.connect(row_factory=dict_row, **parameters) as connection:
                connection.read_only = True
                # The server would go on with a query whose client has been killed.
                connection.execute(f"SET LOCAL statement_timeout = {deadline_s * 1000:.0f}")
                return connection.execute(query, values).fetchall()

        return process.call("OAR's database", ask, deadline_s)
