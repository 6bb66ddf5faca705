import os
import re

import pytest

from backends.base import Cause, Ending, Usage
from scanner.arc import diag_file
from scanner.arc.diag import BEGIN, END, block_lines, parse_diag
from scanner.arc.files import open_regular
from scanner.verdict import Request, decide

ENDED_AT = 1_800_000_000
RECORD = Ending(
    Cause.KILLED, usage=Usage(100, 50, 1, None, None, ENDED_AT - 100, ENDED_AT, 1, ("n7",))
)
NO_RECORD = Ending(Cause.UNKNOWN)
STARTED = "runtimeenvironments=ENV/PROXY\nnodename=wn7.example.org\nProcessors=1\n"
# The node's clock is two hours ahead of UTC.
ENDED = (
    "WallTime=99.50s\nKernelTime=1.00s\nUserTime=60.00s\nLRMSStartTime=20270115095820Z\n"
    "LRMSEndTime=20270115100000Z\nwalltime=100\nexitcode=3\n"
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.diag"


def write(path, text):
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    os.utime(path, (ENDED_AT, ENDED_AT))


def finish(path, ending=RECORD, returned="", meanwhile=lambda: None):
    with open_regular(str(path)) as (descriptor, status):
        found = diag_file.read(descriptor, status)
    wrapper = parse_diag(f"{found.text}\n{returned}", found.written_at)
    verdict = decide(Request(cores=1), ending, wrapper)
    meanwhile()
    with open_regular(str(path), os.O_RDWR) as (descriptor, status):
        diag_file.complete(descriptor, status, block_lines(verdict, wrapper, returned, ""))
    return verdict


def values(path, key):
    """Each that A-REX sees."""
    return re.findall(rf"(?im)^{key}=(.*)", path.read_text())


def assert_ours_alone_count(path, user_time="60s"):
    assert values(path, "nodename") == ["n7"]
    assert values(path, "LRMSStartTime") == ["20270115075820Z"]
    assert values(path, "LRMSEndTime") == ["20270115080000Z"]
    assert (values(path, "UserTime")[-1], values(path, "Processors")[-1]) == (user_time, "1")


def test_one_node_one_start_and_one_end_reach_arex_and_nothing_is_lost(path):
    write(path, STARTED + ENDED)
    finish(path)
    assert_ours_alone_count(path)
    assert path.read_text().replace("~", "=").startswith(STARTED + ENDED + BEGIN)


def test_a_returned_diag_is_copied_but_its_figures_do_not_count(path):
    write(path, "")
    finish(path, returned=f"{STARTED}{BEGIN}\n{END}\n{ENDED}")
    assert_ours_alone_count(path)
    assert values(path, "runtimeenvironments") == ["ENV/PROXY"]
    assert "# UserTime=60.00s\n" in path.read_text()


OUR_BLOCK = f"{BEGIN}\nUserTime=70s\nLRMSExitcode=0\nexitcode=0\n{END}\n"


@pytest.mark.parametrize(
    "text",
    [
        f"{BEGIN}\n{END}\n{STARTED}{ENDED}",
        f"{BEGIN}\n{STARTED}{ENDED}",
        f"{BEGIN}\n{STARTED}{ENDED}{END}\n",
        f"{STARTED}{OUR_BLOCK}{ENDED}",
        f"{STARTED}{ENDED}{OUR_BLOCK}",
        f"{STARTED}{BEGIN}\nLRMSExitcode=0\n{ENDED}",
        f"{STARTED}UserTime=60s\n{BEGIN}\nexitcode=3",
        f"{OUR_BLOCK}Processors=4096\nnodename=more\n{ENDED}",
    ],
)
def test_a_jobs_copy_of_our_markers_hides_nothing_and_outranks_nothing(path, text):
    write(path, text)
    assert finish(path).code == 3
    assert_ours_alone_count(path)
    first = path.read_bytes()
    finish(path)
    assert path.read_bytes() == first


def test_the_wrappers_lines_arrive_after_our_block(path):
    write(path, STARTED)
    assert finish(path).code == -1
    path.write_text(path.read_text() + ENDED)
    assert finish(path).code == 3
    assert_ours_alone_count(path)
    assert values(path, "LRMSMessage")[-1] == "Job failed with exit code 3"


def test_the_wrappers_lines_arrive_between_our_reading_and_our_writing(path):
    write(path, STARTED)
    finish(path, meanwhile=lambda: path.write_text(STARTED + ENDED))
    assert_ours_alone_count(path, user_time="50s")


def test_a_figure_that_we_do_not_believe_is_not_left_in_force(path):
    write(path, "UserTime=99999999 or so\nMaxResidentMemory=99999999999999kB\nexitcode=0\n")
    finish(path, NO_RECORD)
    assert values(path, "UserTime") == values(path, "MaxResidentMemory") == []


def test_an_earlier_try_with_another_ending_leaves_no_trace(path):
    write(path, STARTED + ENDED)
    finish(path)
    undisturbed = path.read_bytes()
    write(path, STARTED + ENDED)
    finish(path, Ending(Cause.CANCELLED, usage=RECORD.usage._replace(hosts=("n1", "n2"))))
    finish(path)
    assert path.read_bytes() == undisturbed


@pytest.mark.parametrize(
    ("ending", "beside", "returned"),
    [(RECORD, STARTED + ENDED, ""), (NO_RECORD, STARTED + ENDED[:-1], ""), (RECORD, "", ENDED)],
)
def test_a_crash_at_any_byte_is_mended_to_the_same_bytes(
    path, monkeypatch, ending, beside, returned
):
    monkeypatch.setattr(os, "fdatasync", lambda descriptor: None)
    write(path, beside)
    finish(path, ending, returned)
    undisturbed, size = path.read_bytes(), len(beside)
    # The two writes may reach the disk in either order.
    heads = {undisturbed[:cut] + beside.encode()[cut:] for cut in range(size + 1)}
    for head in heads:
        for end in range(size, len(undisturbed) + 1):
            write(path, head + undisturbed[size:end])
            finish(path, ending, returned)
            assert path.read_bytes() == undisturbed, (head, end)


def test_the_usual_diag_takes_two_reads_two_writes_and_one_sync(path, monkeypatch):
    write(path, STARTED + ENDED)
    calls = []
    for name in "pread", "write", "ftruncate", "fdatasync", "utime":
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *args, n=name, f=real: calls.append(n) or f(*args))
    finish(path)
    assert calls == ["pread", "pread", "write", "write", "fdatasync"]


def test_every_one_of_many_nodenames_is_set_aside(path):
    write(path, "".join(f"nodename=n{number}\n" for number in range(100_000)) + ENDED)
    finish(path)
    assert_ours_alone_count(path)


@pytest.mark.parametrize("spare", [-100, 5000])
def test_a_diag_at_or_above_the_limit_is_completed_once(path, monkeypatch, spare):
    monkeypatch.setattr(diag_file, "MOST_BYTES", 2000)
    write(path, STARTED + "filler\n" * ((2000 + spare - len(STARTED + ENDED)) // 7) + ENDED)
    assert finish(path).code == 3
    assert_ours_alone_count(path)
    first = path.read_bytes()
    finish(path)
    assert path.read_bytes() == first
