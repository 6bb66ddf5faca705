import base64
import gzip
import json
import os
import random
import sys
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.pilots.blocks import SUMMARY, Damaged, blocks
from scanner.cli.main import kestrel, main

DATA = Path(__file__).parents[3] / "data/glidein"
LINES = b"".join(b"01/02/27 line %d: %x\n" % (n, n**9) for n in range(400))


def block(name, packed, width=76, mode=b"644", end=b"===="):
    digits = base64.b64encode(packed)
    lines = [digits[start : start + width] for start in range(0, len(digits), width)]
    head = [name, b"======== gzip | uuencode =============", b"begin-base64 %s -" % mode]
    return b"\n".join([*head, *lines, end, b""])


def startd(text=LINES, **form):
    return block(b"StartdLog", gzip.compress(text), **form)


@pytest.fixture
def log(tmp_path, capfdbinary):
    def run(content, *flags):
        (tmp_path / "err").write_bytes(content)
        status = main(["glidein", "log", str(tmp_path / "err"), *flags])
        out, err = capfdbinary.readouterr()
        return status, out, err.decode()

    return run


def test_recorded_output_under_the_kestrel_name(monkeypatch, capfd):
    monkeypatch.setattr(sys, "argv", ["kestrel_unzip_log", str(DATA / "failed.err")])
    assert kestrel() == 0
    expected = "01/02/27 19:00:00 first line of StartdLog\n01/02/27 19:00:01 last line\n"
    assert capfd.readouterr() == (expected, "")


@pytest.mark.parametrize(
    "content",
    [
        startd(width=60, mode=b"600"),
        startd(mode=b"664"),
        startd(width=10**6),
        startd(end=b"==== }"),
        startd().replace(b"\n", b"\r\n"),
        startd().replace(b"\n", b" \n"),
        startd().rstrip(),
        b"\xef\xbb\xbf" + startd(),
        b"\xff\xfe no newline \x80" + startd().replace(b"\n", b"\xe9\n"),
        startd().replace(b" -\n", b" -\nwarning: from another process\n"),
        block(b"StartdLog", gzip.compress(LINES[:99]) + gzip.compress(LINES[99:])),
        startd(LINES[:99]) + b"second pilot\n" + startd(LINES[99:]),
        block(b"StartdLog.monitor", b"x") + block(b"MyStartdLog", b"x") + startd(),
        block(b"MasterLog", gzip.compress(LINES))[:500] + b"\n" + startd(),
        b"StartdLog\n" + b"=" * 50 + b"\n" + LINES + b"-" * 50 + b"\n",
    ],
    ids=lambda _: "",
)
def test_reads_every_form(log, content):
    assert log(content) == (0, LINES, "")


def test_summary_from_stderr_stdout_or_both(log):
    out, err = (DATA / "failed.out").read_bytes(), (DATA / "failed.err").read_bytes()
    assert b"<subtestlist>" in log(err, "-s")[1]
    plain = out[out.index(b"<?xml") : out.index(b"=== End")]
    assert log(out, "--summary") == log(out + err, "-s") == (0, plain, "")


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_absent_log_is_an_error_that_lists_the_others(log, flags):
    status, out, err = log((DATA / "failed.err").read_bytes(), "-c", "Startd", *flags)
    assert (status, out) == (1, b"")
    assert err.endswith(
        "no Startd; there are: MasterLog, StartdLog, StartdLog.monitor, XML summary\n"
    )
    assert "no logs at all" in log(b"Killed\n", *flags)[2]


def test_list(log):
    listed = json.loads(
        log(startd() + block(b"GlideinLog", b"abc", end=b""), "--list", "--json")[1]
    )
    assert [(each["name"], each["complete"]) for each in listed] == [
        ("StartdLog", True),
        ("GlideinLog", False),
    ]


@pytest.mark.parametrize("after", [b"", b"\nKilled by signal 9\n", b"\n" + block(b"NextLog", b"x")])
def test_truncated_log_gives_what_is_there_and_says_so(log, after):
    status, out, err = log(startd()[:3001] + after)
    assert status == 1 and "StartdLog is truncated" in err
    assert len(out) > 3000 and LINES.startswith(out)


def test_corrupt_log_gives_what_precedes_the_damage(log):
    status, out, err = log(block(b"StartdLog", gzip.compress(LINES)[:-8] + bytes(8)))
    assert (status, out) == (1, LINES) and "is corrupt" in err


def test_pilot_without_an_encoder(log):
    content = block(b"StartdLog", b"", end=b"ERROR_FAILED_ENCODING\n==== }")
    status, out, err = log(content)
    assert (status, out) == (1, b"") and "no base64 encoder" in err


def test_output_past_the_limit_is_refused(log):
    assert log(startd(bytes(1 << 20)), "--max-size", "1")[0] == 0
    status, out, err = log(startd(bytes(3 << 20)), "--max-size", "1")
    assert (status, len(out)) == (1, 1 << 20) and "more than 1 MiB" in err


def test_json_is_one_object(log):
    text = 'é"\n\x1b' * 100_000
    status, out, _ = log(startd(text.encode() + b"\xff"), "--json")
    assert (status, json.loads(out)) == (
        0,
        {"name": "StartdLog", "text": text + "\ufffd", "complete": True},
    )
    status, out, err = log(startd()[:3000], "--json")
    assert (status, json.loads(out)["complete"]) == (1, False) and "truncated" in err


def test_what_cannot_be_read_gives_one_line(tmp_path, capfd):
    os.mkfifo(tmp_path / "pipe")
    for path, status in (tmp_path, 2), (tmp_path / "absent", 2), (tmp_path / "pipe", 1):
        assert main(["glidein", "log", str(path), "--timeout", "0.05"]) == status
        (line,) = capfd.readouterr().err.splitlines()
        assert str(path) in line


def test_memory_does_not_grow_with_a_line_or_a_log():
    def chunks():
        yield from [b"x" * 100_000] * 100
        yield b"\n" + startd(bytes(10_000_000))

    stream = list(chunks())
    tracemalloc.start()
    size = sum(len(piece) for each in blocks(stream) for piece in each.content())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == 10_000_000 and peak < 2_000_000


def read(content, size):
    found = []
    for each in blocks(content[start : start + size] for start in range(0, len(content), size)):
        text = bytearray()
        try:
            for piece in each.content():
                text += piece
        except Damaged:
            text += b"!"
        found.append((each.name, bytes(text)))
    return found


@given(st.binary(), st.binary(max_size=300), st.integers(1, 200), st.sampled_from([b"\n", b"\r\n"]))
def test_any_log_comes_back_however_the_file_is_read(noise, text, size, newline):
    plain = b"=== XML description of glidein activity ===\n<a>\n=====\n=== End XML description"
    content = noise + b"\n" + startd(text) + plain + b" of glidein activity ==="
    expected = [("StartdLog", text), (SUMMARY, b"<a>\n=====\n")]
    assert read(content.replace(b"\n", newline), size) == expected


@given(st.integers(0, 2**32), st.integers(1, 500))
def test_damage_anywhere_is_only_ever_reported(seed, size):
    chance = random.Random(seed)
    content = bytearray((DATA / "failed.err").read_bytes())
    start = chance.randrange(400)
    content[start : start + chance.randrange(30)] = chance.randbytes(chance.randrange(9))
    assert read(bytes(content), size)[-1][1].endswith(b"</OSGTestResult>\n")
