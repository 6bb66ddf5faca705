"""The job's errors file, which its user and the site's accounting plug-ins read."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from backends.base import Job
from backends.text import one_line, printable
from scanner.arc import activity
from scanner.arc.control import JobFiles
from scanner.arc.files import oddity, open_regular, write_all
from scanner.verdict import Verdict, shares

FINDING = "Finding: "
MOST_RECORD_CHARACTERS = 500_000
# More than the longest block that we write, so that one from an earlier try is always found.
_BLOCK_SEARCH_BYTES = 8 << 20
_TAKEN = re.compile(rb"\n\d{4}-\d\d-\d\dT\S+ Job state change \S+ -> FINISH.*\n")

# Lines that would pass for ours, for a marker or for A-REX's.
_OFFICIAL = r"scan-\S+-job:|-{5}|\d{4}-\d\d-\d\dT"
_LOOKS_OFFICIAL = re.compile(rf"\n(?={_OFFICIAL})")
# The job's own text must not pass for an attribute of its final ClassAd either.
_LOOKS_OFFICIAL_OR_RECORDED = re.compile(rf"\n(?={_OFFICIAL}|\w+ = )")


class Quotation(NamedTuple):
    title: str
    text: str


class ErrorsFile:
    """Nothing in a block depends on when it is written, so a second try gives the same text."""

    def __init__(self, lrms: str, job: Job, files: JobFiles) -> None:
        self._lrms, self._job, self._files = lrms, job, files
        self._prefix = f"scan-{lrms}-job:"

    def result_block(
        self,
        verdict: Verdict,
        output: str,
        logs: Sequence[Quotation],
        record: Quotation,
        notes: Sequence[str],
    ) -> list[str]:
        """The markers are the stock scanners'."""
        name = self._lrms[0].upper() + self._lrms[1:]
        lines = [
            f"--------- Contents of output stream forwarded by {name} ------------",
            *_quoted(output, _LOOKS_OFFICIAL_OR_RECORDED),
            "------------------------- End of output -------------------------",
        ]
        for title, text in logs:
            lines += self._marked(title, _quoted(text, _LOOKS_OFFICIAL_OR_RECORDED))
        title, text = record
        if text:
            lines += self._marked(title, _quoted(text[:MOST_RECORD_CHARACTERS], _LOOKS_OFFICIAL))
        used = shares(verdict.usage, verdict.limits)
        remarks = [f"{share.title}: {share}" for share in used if str(share)]
        remarks += [*(one_line(note, 1000) for note in notes), f"Result: {verdict.line}"]
        lines += [f"{self._prefix} {remark}" for remark in remarks]
        return self._marked(f"result of job {self._job.batch_id}", lines)

    def note_hold(self, reason: str) -> None:
        """A single line is its own marker. It is not synced: thousands are held at one stroke."""
        line = f"{self._prefix} Job {self._job.batch_id} is held: {one_line(reason)}"
        self.append([line], sync=False)

    def note_repeated_cancel(self) -> None:
        words = "was still in the batch system after A-REX cancelled it, and is cancelled again"
        self.append([f"{self._prefix} Job {self._job.batch_id} {words}"], sync=False)

    def append(self, block: list[str], sync: bool = True) -> None:
        """An odd file, such as a link, is left as it is."""
        path, flags = self._files.path("errors"), os.O_RDWR | os.O_APPEND
        activity.touch(path)
        # O_CREAT takes the directory's lock, for which all other workers would wait.
        if not os.path.lexists(path):
            self._files.check_mounted()
            flags |= os.O_CREAT
        try:
            with open_regular(path, flags) as (descriptor, status):
                if not status.st_size and status.st_uid != self._job.uid:
                    os.fchown(descriptor, self._job.uid, self._job.gid)
                _put_block(descriptor, status.st_size, block, sync)
        except OSError as error:
            oddity(error)

    def _marked(self, title: str, lines: list[str]) -> list[str]:
        title = one_line(title)
        return [
            f"{self._prefix} ----- begin {title} -----",
            *lines,
            f"{self._prefix} ----- end {title} -----",
        ]


def with_finding(finding: str, notes: Sequence[str]) -> list[str]:
    return [FINDING + finding, *notes] if finding else list(notes)


def _quoted(text: str, misleading: re.Pattern[str]) -> list[str]:
    text = printable(text).rstrip("\n")
    return [misleading.sub("\n| ", "\n" + text)[1:]] if text else []


def _find_block(descriptor: int, size: int, first_line: str) -> tuple[int, bytes]:
    """Where a block of ours starts, even a torn one, and the bytes from there on."""
    marker = first_line.encode() + b"\n"
    start = max(size - _BLOCK_SEARCH_BYTES, 0)
    tail = os.pread(descriptor, size - start, start)
    # A block that A-REX has acted on stays: `arcresume` can bring its batch id back.
    taken = max((each.end() for each in _TAKEN.finditer(tail)), default=0)
    start, tail = start + taken, tail[taken:]
    found = (b"\n" + tail).find(b"\n" + marker)
    if found < 0:
        last_line = tail.rfind(b"\n") + 1
        found = last_line if marker.startswith(tail[last_line:]) else len(tail)
    return start + found, tail[found:]


def _put_block(descriptor: int, size: int, lines: list[str], sync: bool) -> None:
    """Append lines, in place of any earlier try. The first and last are markers."""
    block = "\n".join([*lines, ""]).encode(errors="replace")
    start, earlier = _find_block(descriptor, size, lines[0])
    if not earlier.startswith(block):
        # What others have added since that try is kept.
        since = earlier.partition(f"\n{lines[-1]}\n".encode())[2]
        if earlier:
            os.ftruncate(descriptor, start)
        line_is_open = start and os.pread(descriptor, 1, start - 1) != b"\n"
        write_all(descriptor, (b"\n" if line_is_open else b"") + block + since)
    if sync:
        os.fdatasync(descriptor)
