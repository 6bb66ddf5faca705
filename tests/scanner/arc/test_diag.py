import calendar

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import Cause, Ending, Usage
from scanner.arc.diag import BEGIN, END, block_lines, parse_diag
from scanner.arc.times import format_time, parse_time
from scanner.verdict import Request, decide

OSLO = "CET-1CEST,M3.5.0,M10.5.0/3"


def accounted(text, ending):
    wrapper = parse_diag(text, 0)
    lines = text.split("\n") + block_lines(decide(Request(), ending, wrapper), wrapper, "", "")
    return {key.lower(): value for key, _, value in (line.partition("=") for line in lines)}


def test_keys_in_any_case_and_lines_that_are_not_keys():
    wrapper = parse_diag(
        "Command exited with non-zero status 3\r\nWallTime=5.01s\r\n\r\nwalltime=0\nnodename=a\n"
        "NODENAME=b\nMaxResidentMemory=0kB\naverageresidentmemory=70kB\nexitcode=1\nExitCode = 3",
        0,
    )
    assert wrapper.exit_code == 3
    assert wrapper.usage == Usage(wall_s=5.01, resident_kb=70, hosts=("a", "b"))


@pytest.mark.parametrize("batch_cpu_s", [None, 0, 1])
@pytest.mark.parametrize("wall_s", [3, 86400])
def test_cgroup_milliseconds_never_reach_accounting_as_seconds(batch_cpu_s, wall_s):
    ending = Ending(Cause.EXITED, usage=Usage(wall_s, batch_cpu_s, batch_cpu_s and 0))
    values = accounted(f"usertime=1900\nkerneltime=100\nwalltime={wall_s}\nexitcode=0", ending)
    assert (values["usertime"], values["kerneltime"]) == ("2s", "0s")


@pytest.mark.parametrize(
    ("user_s", "system_s", "written"),
    [
        (0.02, 0.01, ("1s", "0s")),
        (0, 0, ("0s", "0s")),
        (0.1, 0.6, ("0s", "1s")),
        (7.4, 2.4, ("8s", "2s")),
        (0.1 * 3 + 2.4, 0.1 + 0.2, ("3s", "0s")),
        (5, None, ("5s", "0s")),
    ],
)
def test_the_sum_of_cpu_time_is_rounded_and_not_each_part(user_s, system_s, written):
    values = accounted("", Ending(Cause.EXITED, usage=Usage(100, user_s, system_s)))
    assert (values["usertime"], values["kerneltime"]) == written


def test_a_larger_peak_of_the_batch_system_is_not_hidden_by_the_wrappers():
    ending = Ending(Cause.EXITED, usage=Usage(resident_kb=500, virtual_kb=900))
    values = accounted("maxtotalmemory=100kB\nmaxresidentmemory=50kB", ending)
    assert (values["maxtotalmemory"], values["maxresidentmemory"]) == ("900kB", "500kB")


@pytest.mark.parametrize("ce_zone", ["UTC0", OSLO, "NZST-12NZDT,M9.5.0,M4.1.0/3"])
@pytest.mark.parametrize(
    ("shown", "wall_s", "ended"),
    [
        (("20270701130000", "20270701140000"), 3600, (2027, 7, 1, 12, 0, 0)),  # UTC+2
        (("20270701000000", "20270701061500"), 22500, (2027, 7, 1, 0, 30, 0)),  # UTC+5:45
        (("20270328013000", "20270328033000"), 3600, (2027, 3, 28, 1, 30, 0)),  # into summer time
        (("20271031024000", "20271031021000"), 1800, (2027, 10, 31, 1, 10, 0)),  # and out of it
    ],
)
def test_the_wrappers_local_times_become_utc(time_zone, ce_zone, shown, wall_s, ended):
    time_zone(ce_zone)
    ended_at = calendar.timegm(ended)
    text = f"LRMSStartTime={shown[0]}Z\nLRMSEndTime={shown[1]}Z\nwalltime={wall_s}\n"
    usage = parse_diag(text, written_at=ended_at + 3).usage
    assert (usage.started_at, usage.ended_at) == (ended_at - wall_s, ended_at)


def test_a_diag_that_was_copied_much_later_is_read_in_the_ces_zone(time_zone):
    time_zone(OSLO)
    usage = parse_diag("LRMSEndTime=20270701140000Z", written_at=2_000_000_000).usage
    assert format_time(usage.ended_at) == "20270701120000Z"


@given(st.integers(0, 1 << 32))
def test_a_time_survives_its_spelling(instant):
    assert parse_time(format_time(instant)) == instant


@given(st.text("0123456789-_ Z", max_size=20))
def test_any_text_is_a_time_or_none(text):
    assert parse_time(text) is None or isinstance(parse_time(text), int)


KEYS = [
    "WallTime",
    "usertime",
    "exitcode",
    "Processors",
    "LRMSStartTime",
    "LRMSEndTime",
    "nodename",
]
VALUES = st.text() | st.from_regex(r"[0-9]{1,20}(\.[0-9]+)?(s|kB|Z)?", fullmatch=True)


@given(st.lists(st.builds("{}={}".format, st.sampled_from(KEYS), VALUES) | st.just(END)))
def test_any_diag_gives_one_well_formed_block(lines):
    text = "\n".join(lines)
    wrapper = parse_diag(text, 1_800_000_000)
    block = "\n".join(block_lines(decide(Request(), None, wrapper), wrapper, text, "")).split("\n")
    assert (block.index(BEGIN), block.index(END)) == (0, len(block) - 1)
