"""How a pilot ended, from its own summary."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

from backends.base import Evidence, EvidenceFile, Job
from backends.text import one_line

_MOST_XML_BYTES = 4 << 20


class FailedTest(NamedTuple):
    test: str
    reason: str
    kind: str  # glideinWMS's class of failure, such as WN_Resource


def read_pilot_summary(job: Job, text: str, written_at: float) -> Evidence:
    """The failing test and its reason, from a pilot's stdout or stderr."""
    if "XML description of glidein activity" not in text:
        return Evidence()
    failure = failure_in(last_summary(text.encode(errors="replace")))
    if failure is None:
        return Evidence()
    kind = failure.kind and f" ({failure.kind})"
    return Evidence(finding=f"pilot test {failure.test} failed: {failure.reason}{kind}")


# The scanner reads these after any job's failure, beside its backend's own evidence.
PILOT_OUTPUT = (
    EvidenceFile("joboption_stdout", read_pilot_summary, only_after_failure=True),
    EvidenceFile("joboption_stderr", read_pilot_summary, only_after_failure=True),
)


def last_summary(output: bytes) -> str:
    """Its XML without the subtests, or nothing if there is none that has a status."""
    from backends.pilots.blocks import ENCODED_SUMMARY, PLAIN_SUMMARY

    for marker in PLAIN_SUMMARY, ENCODED_SUMMARY:
        start = output.rfind(marker)
        xml = _first_block(output[start:]) if start >= 0 else ""
        if "<subtestlist>" in xml:
            xml = xml.partition("</subtestlist>")[2]
        if "</status>" in xml:
            return xml
    return ""


def failure_in(xml: str) -> FailedTest | None:
    """Pilots do not escape their text, so no XML parser would take every summary."""
    result, _, detail = xml.partition("<detail>")
    if "<status>ERROR</status>" not in result:
        return None
    metrics = dict(re.findall(r'<metric name="(TestID|failure)"[^<>]*>([^<]*)<', result))
    # A pilot that fails before its first test names none.
    test = metrics.get("TestID", "").strip() or "glidein_startup.sh"
    reason = detail.partition("</detail>")[0].strip().removeprefix(f"Validation failed in {test}.")
    return FailedTest(
        one_line(test, 80).replace(":", "_"),
        one_line(reason, 300) or "no reason given",
        one_line(metrics.get("failure", ""), 40),
    )


def _first_block(output: bytes) -> str:
    from backends.pilots.blocks import Damaged, blocks

    xml = bytearray()
    with suppress(Damaged, StopIteration):
        for piece in next(blocks([output])).content():
            xml += piece
            if len(xml) > _MOST_XML_BYTES:
                break
    return xml.decode(errors="replace")
