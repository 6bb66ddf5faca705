"""Why a pilot failed, from its own summary. Every scanner start imports this module."""

from __future__ import annotations

from backends.base import Evidence, Job

_MOST_XML_BYTES = 4 << 20


def read_pilot_summary(job: Job, text: str, modified_at: float) -> Evidence:
    """The failing test and its reason, from a pilot's stdout or stderr."""
    if "XML description of glidein activity" not in text:
        return Evidence()
    from backends.condor.glidein.blocks import ENCODED_SUMMARY, PLAIN_SUMMARY

    output = text.encode(errors="replace")
    for marker in PLAIN_SUMMARY, ENCODED_SUMMARY:
        start = output.rfind(marker)
        if start >= 0 and (finding := _failure(_first_block(output[start:]))):
            return Evidence(finding=finding)
    return Evidence()


def _first_block(output: bytes) -> str:
    from backends.condor.glidein.blocks import Damaged, blocks

    xml = bytearray()
    try:
        for piece in next(blocks([output])).content():
            xml += piece
            if len(xml) > _MOST_XML_BYTES:
                break
    except (Damaged, StopIteration):
        pass
    return xml.decode(errors="replace")


def _failure(xml: str) -> str:
    """Pilots do not escape their text, so no XML parser would take every summary."""
    import re

    from backends.text import one_line

    if "<subtestlist>" in xml:
        xml = xml.partition("</subtestlist>")[2]
    result, _, detail = xml.partition("<detail>")
    if "<status>ERROR</status>" not in result:
        return ""
    metrics = dict(re.findall(r'<metric name="(TestID|failure)"[^<>]*>([^<]*)<', result))
    # A pilot that fails before its first test names none.
    test = metrics.get("TestID", "").strip() or "glidein_startup.sh"
    reason = detail.partition("</detail>")[0].strip().removeprefix(f"Validation failed in {test}.")
    kind = one_line(metrics.get("failure", ""), 40)
    return (
        f"pilot test {one_line(test, 80).replace(':', '_')} failed: "
        f"{one_line(reason, 300) or 'no reason given'}{f' ({kind})' if kind else ''}"
    )
