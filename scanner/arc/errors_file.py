"""The job's errors file, which its user and the site's accounting plug-ins read."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from backends.base import Job
from backends.text import one_line, printable
from scanner.arc.control import JobFiles
from scanner.arc.files import open_regular, put_block
from scanner.verdict import Verdict, shares

MOST_RECORD_CHARACTERS = 500_000

# Lines that would pass for ours, for a marker or for A-REX's.
_OFFICIAL = r"scan-\S+-job:|-{5}|\d{4}-\d\d-\d\dT"
_LOOKS_OFFICIAL = re.compile(rf"\n(?={_OFFICIAL})")
# The job's own text must not pass for an attribute of its final ClassAd either.
_LOOKS_OFFICIAL_OR_RECORDED = re.compile(rf"\n(?={_OFFICIAL}|\w+ = )")


class ErrorsFile:
    """Nothing in a block depends on when it is written, so a second try gives the same text."""

    def __init__(self, lrms: str, job: Job, files: JobFiles) -> None:
        self._lrms, self._job, self._files = lrms, job, files
        self._prefix = f"scan-{lrms}-job:"

    def result_block(
        self,
        verdict: Verdict,
        output: str,
        logs: Sequence[tuple[str, str]],
        record: tuple[str, str],
        notes: Sequence[str],
    ) -> list[str]:
        """`logs` and `record` are (title, text). The markers are the stock scanners'."""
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
        used = [(share.title, str(share)) for share in shares(verdict.usage, verdict.limits)]
        remarks = [f"{title}: {figures}" for title, figures in used if figures]
        remarks += [*(one_line(note, 1000) for note in notes), f"Result: {verdict.line}"]
        lines += [f"{self._prefix} {remark}" for remark in remarks]
        return self._marked(f"result of job {self._job.batch_id}", lines)

    def note_hold(self, reason: str) -> None:
        """A single line is its own marker. It is not synced: thousands are held at one stroke."""
        line = f"{self._prefix} Job {self._job.batch_id} is held: {one_line(reason)}"
        self.append([line], sync=False)

    def append(self, block: list[str], sync: bool = True) -> None:
        path, flags = self._files.path("errors"), os.O_RDWR | os.O_APPEND | os.O_CREAT
        with open_regular(path, flags) as (descriptor, status):
            if not status.st_size and status.st_uid != self._job.uid:
                os.fchown(descriptor, self._job.uid, self._job.gid)
            put_block(descriptor, status.st_size, block, sync)

    def _marked(self, title: str, lines: list[str]) -> list[str]:
        title = one_line(title)
        return [
            f"{self._prefix} ----- begin {title} -----",
            *lines,
            f"{self._prefix} ----- end {title} -----",
        ]


def _quoted(text: str, misleading: re.Pattern[str]) -> list[str]:
    text = printable(text).rstrip("\n")
    return [misleading.sub("\n| ", "\n" + text)[1:]] if text else []
