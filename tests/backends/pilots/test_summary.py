import base64
import gzip
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import Evidence
from backends.pilots.summary import read_pilot_summary

# Written by glideinWMS's own exit functions, for a pilot whose node check failed.
DATA = Path(__file__).parents[2] / "data/glidein"
STDOUT, STDERR = (DATA / "failed.out").read_text(), (DATA / "failed.err").read_text()
FINDING = (
    "pilot test validate_node.sh failed: "
    "Free space in /scratch is 12 MB < 1024 MB & falling (WN_Resource)"
)


def finding(text):
    return read_pilot_summary(None, text, 0).finding


def encoded(xml):
    digits = base64.encodebytes(gzip.compress(xml.encode())).decode()
    marker = "=== Encoded XML description of glidein activity ==="
    return f"{marker}\nbegin-base64 644 -\n{digits}====\n"


@pytest.mark.parametrize("text", [STDOUT, STDERR, STDOUT + STDERR, STDERR.replace("\n", "\r\n")])
def test_names_the_failing_test_and_never_gives_an_ending(text):
    assert read_pilot_summary(None, text, 0) == Evidence(ending=None, finding=FINDING)


def test_failure_before_the_first_test():
    assert finding((DATA / "early.out").read_text()) == (
        "pilot test glidein_startup.sh failed: "
        "Cannot create temp dir /scratch/glide_x: No space left on device (WN_RESOURCE)"
    )


def test_only_a_failed_summary_is_a_finding():
    assert finding("") == finding("<status>ERROR</status>") == ""
    assert finding(STDOUT.replace("ERROR", "OK")) == ""
    subtest = "<subtestlist><status>ERROR</status>"
    assert finding(encoded(subtest + "</subtestlist><status>OK</status>")) == ""
    assert finding(encoded(subtest)) == ""


def test_summary_cut_off_in_its_detail():
    assert finding(STDOUT[: STDOUT.index(" is 12 MB")]).endswith("/scratch (WN_Resource)")


def test_stops_inflating_an_outsized_summary():
    failure = "<status>ERROR</status>"
    assert finding(encoded(" " * 100_000 + failure))
    assert not finding(encoded(" " * 5_000_000 + failure))


@given(st.text(), st.text())
def test_any_text_gives_one_short_line_that_starts_with_the_test(test, reason):
    text = STDOUT.replace("validate_node.sh", test + ": x").replace("Free space", reason * 50)
    line = finding(text)
    assert line.partition(": ")[0].endswith(" failed")
    assert len(line) < 500 and not set(line) & set("\n\r\x1b\0")


def test_costs_a_scanner_no_imports():
    modules = "scanner.cli.scan, scanner.passes.judge, backends.condor.backend"
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "scanner.passes.judge" in loaded and "backends.pilots" not in loaded
