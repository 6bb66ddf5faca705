"""Asks the PBS server, through its programs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from backends import process
from backends.base import BackendUnavailable, Node
from backends.chunks import chunks
from backends.pbs import qstat
from backends.pbs.dialects import OPENPBS, TORQUE, Dialect
from backends.pbs.records import Record
from backends.text import one_line

_IDS_PER_COMMAND = 500
# Without -E, OpenPBS takes 20 ms for each id.
_MOST_IDS_ONE_BY_ONE = 100
_UNKNOWN_ID_STATUS, _UNAUTHORISED_STATUS = 153, 159
_UNKNOWN_ID = re.compile(r"Unknown Job Id(?: Error)? +(\d+)")
_NO_HISTORY = "not configured to maintain job history"


class Lookup(NamedTuple):
    """By number. The server has said of any other id that it does not know it."""

    records: dict[str, Record]
    hidden: set[str]  # it would not say


class Server:
    def __init__(self, bin_path: str) -> None:
        self._bin_path = bin_path
        self.version = ""  # known once the dialect is

    @cached_property
    def dialect(self) -> Dialect:
        """Either can be behind either of ARC's names, and `-x` means another thing in each."""
        output = self._run("qstat", "--version")
        said = f"{output.checked()}\n{output.stderr}"
        found = re.search(r"^(pbs_version =|[Vv]ersion:) *(\S+)", said, re.M)
        if found is None:
            raise BackendUnavailable(
                f"`qstat --version` is neither OpenPBS's nor Torque's: {one_line(said, 100)!r}"
            )
        self.version = one_line(found[2], 40)
        return OPENPBS if found[1] == "pbs_version =" else TORQUE

    def listing(self) -> dict[str, str]:
        """The state of each job that we may see, by number."""
        options = ["-w"] if self.dialect is OPENPBS else []
        try:
            return qstat.parse_listing(self._run("qstat", *options).checked())
        except BackendUnavailable:
            del self.dialect  # the site may be changing from one to the other
            raise

    def look_up(self, numbers: Iterable[str]) -> Lookup:
        found = Lookup({}, set())
        history = ["-x"]
        for chunk in chunks(dict.fromkeys(numbers), _IDS_PER_COMMAND):
            if self.dialect is TORQUE:
                silent = self._note(self._run("qstat", "-x", *chunk), chunk, found)
            else:
                output = self._run("qstat", *history, "-f", "-w", "-E", *chunk)
                # It then exits with 0, and shows not even the live jobs.
                if _NO_HISTORY in output.stderr:
                    history = []
                    output = self._run("qstat", "-f", "-w", "-E", *chunk)
                silent = self._note_group(output, [*history, "-f", "-w"], chunk, found)
            found.hidden.update(silent)
        return found

    def keeps_history(self) -> bool:
        if self.dialect is TORQUE:
            settings = self._run("qstat", "-B", "-f").checked()
            return bool(re.search(r"^ +keep_completed = [1-9]", settings, re.M))
        output = self._run("qstat", "-x", "-f", "-w", "-E", "1")  # any id will do
        if output.status != _UNKNOWN_ID_STATUS:
            output.checked()
        return _NO_HISTORY not in output.stderr

    def delete(self, numbers: Iterable[str]) -> set[str]:
        """Returns the numbers that the server refused."""
        refused = set()
        for chunk in chunks(dict.fromkeys(numbers), _IDS_PER_COMMAND):
            output = self._run("qdel", *chunk)
            if output.status:
                named = set(re.findall(r" (\d+)(?:\.\S+)?$", output.stderr, re.M)) & set(chunk)
                if not named or (len(named) == len(chunk) and not _is_over(output.stderr)):
                    output.checked()
                refused |= named
        return refused

    def nodes(self) -> dict[str, Node]:
        from backends.pbs import nodes

        if self.dialect is TORQUE:
            return nodes.parse_xml(self._run("pbsnodes", "-x").checked())
        return nodes.parse_json(self._run("pbsnodes", "-a", "-F", "json").checked())

    def _note_group(
        self, output: process.Output, options: Sequence[str], asked: list[str], found: Lookup
    ) -> list[str]:
        """With -E, OpenPBS fails only if it knows none of the ids.

        Otherwise it is as silent about an unknown id as about a job that we may not see.
        """
        while silent := self._note(output, asked, found):
            if len(silent) < len(asked) and output.stdout.strip():
                asked = silent
                output = self._run("qstat", *options, "-E", *asked)
            elif output.status == _UNKNOWN_ID_STATUS:
                break
            else:
                some = silent[:_MOST_IDS_ONE_BY_ONE]
                hidden = self._note(self._run("qstat", *options, *some), some, found)
                return hidden + silent[_MOST_IDS_ONE_BY_ONE:]
        return []

    def _note(self, output: process.Output, asked: Sequence[str], found: Lookup) -> list[str]:
        """Keep the records, and return the ids that the answer says nothing of."""
        if output.status not in (_UNKNOWN_ID_STATUS, _UNAUTHORISED_STATUS):
            output.checked()
        parse = qstat.parse_xml if self.dialect is TORQUE else qstat.parse_full
        records = parse(output.stdout)
        found.records.update({number: records[number] for number in asked if number in records})
        answered = {*records, *_UNKNOWN_ID.findall(output.stderr)}
        return [number for number in asked if number not in answered]

    def _run(self, program: str, *arguments: str) -> process.Output:
        # OpenPBS prints dates in the client's zone, without naming it.
        return process.run([os.path.join(self._bin_path, program), *arguments], {"TZ": "UTC0"})


def _is_over(complaints: str) -> bool:
    """Whether qdel failed only because the jobs had gone by then."""
    return all(re.search("Unknown Job Id|has finished", line) for line in complaints.splitlines())
