"""OAR's REST API. It follows no redirection and uses no proxy, so a password goes to one host."""

from __future__ import annotations

import base64
import http.client
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from backends import process
from backends.base import BackendUnavailable, ConfigError
from backends.chunks import chunks
from backends.oar.records import (
    UNFINISHED_STATES,
    Fields,
    Record,
    Resource,
    is_whole,
    job_id,
    number,
    objects,
    parse_booking,
    parse_json,
    parse_resources,
    text,
)
from backends.oar.sources import (
    NO_PLAN_IN_OAR_3,
    UNTOLD,
    Schedule,
    Source,
    read_password,
)

_WHO = "OAR's REST API"
# Web servers refuse an address of more than 8 kB, and OAR 2 reconnects for each job's details.
_STATES_AT_ONCE = 350
_RECORDS_AT_ONCE = 50
_REQUESTS_AT_ONCE = 3
_PAGE_SIZE = 5000
_MOST_SETBACKS = 20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class _Reply(NamedTuple):
    status: int
    body: str

    def checked(self) -> Fields:
        if self.status != 200:
            raise BackendUnavailable(f"{_WHO} answered {self.status}: {self.complaint()}")
        found = parse_json(_WHO, self.body)
        if not isinstance(found, dict):
            raise BackendUnavailable(f"{_WHO} did not answer with a JSON object")
        return found

    def complaint(self) -> str:
        """Only OAR's own words: a web server's page may quote the request's headers."""
        if self.body.startswith("{") and isinstance(found := parse_json(_WHO, self.body), dict):
            return " ".join(text(found, "message", "detail").split())[:200]
        return http.client.responses.get(self.status, "")


class Rest(Source):
    def __init__(self, options: Mapping[str, str]) -> None:
        try:
            self._url = urlsplit(options.get("oar_url", "").rstrip("/"))
            self._host, self._port = self._url.hostname or "", self._url.port
        except ValueError:
            self._host = ""
        if not self._host or self._url.scheme not in ("http", "https") or self._url.query:
            raise ConfigError("[oar] url is not like https://oar.example.org/oarapi")
        if "@" in self._url.netloc + self._url.path:
            raise ConfigError("[oar] url holds a login: use user and password_file")
        self._options, self._version = options, ""
        if self._authorization() and self._url.scheme == "http" and self._host not in _LOOPBACK:
            raise ConfigError("[oar] url must be https, or the password would travel in clear")

    def describe(self) -> str:
        return self._url.geturl()

    def version(self) -> str:
        if not self._version:
            self._version = text(self._get("version").checked(), "oar_version").partition(" ")[0]
        if not self._version:
            raise BackendUnavailable(f"{self.describe()} names no version of OAR")
        return self._version

    def states(self, ids: Collection[int]) -> dict[int, str]:
        # One list of all that is unfinished costs less than many requests by id.
        listed = self._listing() if len(ids) > 3 * _STATES_AT_ONCE else {}
        jobs = {each: listed[each] for each in ids if each in listed}
        jobs.update(self._jobs(set(ids) - jobs.keys(), _STATES_AT_ONCE, detailed=False))
        if ids and not jobs and not self.shows_any_job():
            raise BackendUnavailable(f"{_WHO} shows no job at all: its query has failed")
        jobs.update(self._omitted(set(ids) - jobs.keys()))
        return {each: text(fields, "state") or UNTOLD for each, fields in jobs.items()}

    def records(self, ids: Collection[int]) -> dict[int, Record]:
        jobs = self._jobs(ids, _RECORDS_AT_ONCE, detailed=True)
        jobs.update(self._omitted(set(ids) - jobs.keys()))
        return self._parsed(fields for fields in jobs.values() if is_whole(fields))

    def successors(self, records: Sequence[Record]) -> dict[int, int]:
        if not self.is_oar_3():
            return {}
        # Lists cannot be searched by predecessor, but a new job stays in the old one's array.
        old = self._jobs([record.id for record in records], _RECORDS_AT_ONCE, detailed=True)
        arrays = {
            number(fields, "array_id")
            for fields in old.values()
            if "idempotent" in str(fields.get("types"))
        }
        return {
            number(fields, "resubmit_job_id") or 0: new
            for array in filter(None, arrays)
            for new, fields in self._items(f"jobs?details=1&array={array}&").items()
        }

    def unfinished(self) -> list[Record]:
        return list(self._parsed(self._unfinished()).values())

    def unfinished_but(self, ids: Collection[int]) -> set[int]:
        return self._listing().keys() - ids

    def resources(self) -> list[Resource]:
        path = "resources?detailed=true&" if self.is_oar_3() else "resources/details.json?"
        return parse_resources(_WHO, list(self._items(path).values()))

    def schedule(self) -> Schedule:
        if self.is_oar_3():
            raise ConfigError(NO_PLAN_IN_OAR_3)
        bookings = map(parse_booking, self._unfinished())
        return Schedule(self.resources(), list(filter(None, bookings)))

    def shows_any_job(self) -> bool:
        path = "jobs/table.json?from=0&limit=1"
        return self.is_oar_3() or bool(self._get(path).checked().get("items"))

    def _listing(self) -> dict[int, Fields]:
        states = ",".join(UNFINISHED_STATES)
        return self._items("jobs?" if self.is_oar_3() else f"jobs/table.json?state={states}&")

    def _unfinished(self) -> Iterable[Fields]:
        return self._jobs(self._listing(), _RECORDS_AT_ONCE, detailed=True).values()

    def _jobs(self, ids: Iterable[int], at_once: int, detailed: bool) -> dict[int, Fields]:
        """Nearly all of the time is the server's, so a few requests are made side by side."""
        wanted = sorted(ids)
        paths = [self._path(batch, detailed) for batch in chunks(wanted, at_once)]
        found: dict[int, Fields] = {}
        for together in chunks(paths, _REQUESTS_AT_ONCE):
            with ExitStack() as stack:
                calls = (process.calling(_WHO, partial(self._items, path)) for path in together)
                for answer in list(map(stack.enter_context, calls)):
                    found.update(answer())
        return {each: found[each] for each in wanted if each in found}

    def _path(self, ids: Iterable[int], detailed: bool) -> str:
        if self.is_oar_3():
            return "jobs?" + "details=1&" * detailed + "".join(f"job_ids={n}&" for n in ids)
        return f"jobs/{'details' if detailed else 'table'}.json?ids={':'.join(map(str, ids))}&"

    def _omitted(self, ids: Iterable[int]) -> dict[int, Fields]:
        """Lists leave out a job that ended without resources, so each is asked for alone."""
        jobs: dict[int, Fields] = {}
        for each in ids:
            path = f"jobs/{each}?details=true" if self.is_oar_3() else f"jobs/{each}/details.json"
            reply = self._get(path)
            if reply.status == 200:
                jobs[each] = reply.checked()
            # OAR 2 wants a known user here, and OAR 3 answers an unknown id as it does a failure.
            elif (reply.status, reply.complaint()) != (404, "Job not found"):
                jobs[each] = {"id": each, "state": f"{UNTOLD} (HTTP {reply.status})"}
        return jobs

    def _items(self, path: str) -> dict[int, Fields]:
        """By id, from every page. Pages overlap, since a job that ends moves the later ones up."""
        items: dict[int, Fields] = {}
        offset = overlap = setbacks = 0
        while setbacks < _MOST_SETBACKS:
            page = self._get(f"{path}limit={_PAGE_SIZE}&offset={offset}").checked()
            listed = {job_id(fields) or 0: fields for fields in objects(page.get("items"))}
            total = number(page, "total")
            if total is None:
                raise BackendUnavailable(f"{_WHO} did not answer with a list")
            if offset and overlap and items.keys().isdisjoint(listed):
                offset, setbacks = max(0, offset - overlap * 5), setbacks + 1
                continue
            setbacks += listed.keys() <= items.keys()
            items.update(listed)
            if offset + len(listed) >= total:
                return items
            overlap = (len(listed) + 8) // 10
            offset += len(listed) - overlap
        raise BackendUnavailable(f"{_WHO} gave only {len(items)} of {total} items")

    def _authorization(self) -> str:
        user, password = self._options.get("oar_user"), read_password(self._options)
        if bool(user) != bool(password):
            raise ConfigError("[oar] user and password_file go together for the REST API")
        return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}" if user else ""

    def _get(self, path: str) -> _Reply:
        headers = {"Accept": "application/json"}
        if authorization := self._authorization():
            headers["Authorization"] = authorization
        is_secure = self._url.scheme == "https"
        connect = http.client.HTTPSConnection if is_secure else http.client.HTTPConnection

        def ask() -> _Reply:
            with closing(connect(self._host, self._port)) as connection:
                connection.request("GET", f"{self._url.path}/{path}", headers=headers)
                response = connection.getresponse()
                return _Reply(response.status, response.read().decode(errors="replace"))

        return process.call(_WHO, ask)
