"""Looks at, and stops, a program that a test has started inside a lab."""

import re
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.waiting import wait_for


@contextmanager
def resident(lab, *argv, log):
    """Yields the psutil.Process of a scanner, whose standard error goes to `log`."""
    with open(log, "ab") as stderr:
        entry = lab.popen(*argv, stderr=stderr)
    scanner = scanner_in(entry)
    try:
        yield scanner
    finally:
        with suppress(psutil.NoSuchProcess):
            scanner.terminate()
        entry.wait(30)


def scanner_in(entry):
    """The psutil.Process of the scanner that Lab.popen() is starting."""

    def started():
        children = psutil.Process(entry.pid).children()
        return next((child for child in children if child.name().startswith("scan-")), None)

    return wait_for(started, 30, "the scanner to start")


def family(process):
    return [process, *process.children(recursive=True)]


def memory_mb(process):
    """Of it and its children together. A page that they share counts once (PSS)."""
    total = 0
    for each in family(process):
        with suppress(psutil.Error):
            total += each.memory_full_info().pss
    return total / 2**20


def heap_mb(process):
    """Its anonymous pages. Unlike PSS, this does not move as other programs map its libraries."""
    with suppress(OSError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return sum(map(int, re.findall(r"RssAnon:\s+(\d+)", status))) / 1024
    return 0


def cpu_s(process):
    """Of it and its children, whether they still run or not."""
    total = 0
    for each in family(process):
        with suppress(psutil.Error):
            total += sum(each.cpu_times()[:4])
    return total
