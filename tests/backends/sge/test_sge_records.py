"""The dialects other than Son of Grid Engine's are written here after their manuals and source."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import Cause, Limit, Limits, Usage
from backends.sge import limits, qacct
from backends.sge.endings import ending_of
from backends.sge.records import parse_line
from tests.backends.sge.replay import ACCEPTED_AT, altered, job, line_of, recorded

START = ACCEPTED_AT + 100
USAGE = Usage(50, 38, 2, 2048, 8192, START, START + 50, 2, ("node7",))
CATEGORY = "-q grid -l h_rt=600,h_vmem=1G,tag=a:b:3 -pe smp 2"


def colons(scale=1, tail=":0:0", failed=0, status=0):
    times = ":".join(str(at * scale) for at in (ACCEPTED_AT, START, START + 50))
    return (
        f"grid:node7:users:nobody:pilot:77:sge:0:{times}:{failed}:{status}:50:30.5:2.0:2048"
        f"{':0' * 14}:NONE:defaultdepartment:smp:2:0:40.0:1.5:0.1:{CATEGORY}:0.000000:NONE:8388608"
        + tail
    )


def univa(deleted_by="NONE", more="", **codes):
    return colons(1000, f":0:0:NONE:{deleted_by}:1024:1024:ce:/home:qsub -l a=b:c x{more}", **codes)


def json_line(totals="eusage", **changes):
    rusage = {"ru_wallclock": 50, "ru_utime": 30.5, "ru_stime": 2.0, "ru_maxrss": 1024}
    usage = {"rusage": rusage, totals: {"cpu": 40.0, "maxvmem": 8388608.0, "maxrss": 2097152.0}}
    times = {"submission_time": ACCEPTED_AT, "start_time": START, "end_time": START + 50}
    fields = {
        "job_number": 77,
        "owner": "nobody",
        "qname": "grid",
        "hostname": "node7",
        "slots": 2,
        **{name: at * 10**6 for name, at in times.items()},
        "category": CATEGORY,
        "failed": 0,
        "exit_status": 0,
        "usage": usage,
        **changes,
    }
    return json.dumps(fields, separators=(",", ":"))


DIALECTS = {
    "SGE 6.1": colons(tail=""),
    "SGE 6.2": colons(),
    "Univa 8.1": colons(tail=":0:0:NONE"),
    "Univa 8.2": univa(),
    "Altair": univa(more=":50.1:9:NONE" + ":0" * 19),
    "Open Cluster Scheduler 9.0": json_line("usage"),
    "Open Cluster Scheduler 9.0.6": json_line(pe_taskid="NONE"),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_figures(cell, dialect):
    line = DIALECTS[dialect]
    cell.write([line], "accounting.jsonl" if line[0] == "{" else "accounting")
    ending = cell.ask(job(77))
    assert (ending.cause, ending.exit_code, ending.usage) == (Cause.EXITED, 0, USAGE)
    assert ending.limits == Limits(wall_s=600, virtual_kb=2 << 20)
    assert ending.record == line


@pytest.mark.parametrize(
    ("line", "cause", "limit"),
    [
        (univa(failed=44, status=137), Cause.OVER_LIMIT, Limit.WALL),
        (univa(failed=45, status=137), Cause.OVER_LIMIT, Limit.CPU),
        (univa(failed=46, status=137), Cause.OVER_LIMIT, Limit.MEMORY),
        (univa(failed=47, status=137), Cause.OVER_LIMIT, Limit.MEMORY),
        (univa(failed=52, status=0), Cause.OVER_LIMIT, Limit.MEMORY),
        (univa("ops@head", failed=100, status=137), Cause.CANCELLED, None),
        (json_line(deleted_by="ops@head"), Cause.CANCELLED, None),
        (json_line(failed=100, exit_status=137, deleted_by="execd@node7"), Cause.OVER_LIMIT, None),
        (json_line(failed=37, exit_status=137, deleted_by="qmaster@head"), Cause.OVER_LIMIT, None),
        (json_line(failed=25, deleted_by="ops@head"), Cause.EVICTED, None),
    ],
)
def test_what_newer_dialects_add(line, cause, limit):
    ending = ending_of(parse_line(line), {})
    assert (ending.cause, ending.limit) == (cause, limit)
    assert cause is not Cause.CANCELLED or ending.words == "Job was cancelled by ops@head"


def test_no_failure_code_is_a_success():
    for code in {*range(1, 200)} - {30}:
        ending = ending_of(parse_line(altered(line_of("exit0"), f12=code)), {})
        assert ending.cause is not Cause.EXITED
        assert ending.words.startswith(f"SGE error {code} : ")


def test_a_task_is_recognised_in_each_spelling():
    assert parse_line(json_line(pe_taskid="1.node7")).is_task
    assert parse_line(json_line(pe_task_id="1.node7")).is_task
    assert parse_line(univa().replace(":NONE:8388608", ":1.node7:8388608")).is_task


def test_what_was_not_measured_is_not_zero():
    assert parse_line(line_of("eqw_output")).usage == Usage(hosts=("labnode",))
    assert parse_line(line_of("exit3")).usage.virtual_kb is None
    assert parse_line(line_of("long", "accounting-queues")).usage.cpu_s is None


def test_cpu_time_covers_children_that_nobody_waited_for():
    assert parse_line(line_of("h_cpu_sum")).usage.cpu_s == pytest.approx(3.09)


@pytest.mark.parametrize(
    ("category", "expected"),
    [
        ("NONE", Limits()),
        ("-l h_rt=60,s_rt=5,h_cpu=10", Limits(wall_s=5, cpu_s=40)),
        ("-l h_rt=1::5,h_vmem=0.512m,h_rss=0x10K", Limits(3605, None, 64, 2000)),
        ("-l h_rt=INFINITY,m_mem_free=1.000G -soft -l h_cpu=3", Limits(resident_kb=4 << 20)),
        ("-soft -l h_cpu=3", Limits()),
    ],
)
def test_limits_are_for_the_whole_job(category, expected):
    assert limits.whole_job(limits.requested(category), 4, soft_too=True) == expected


@pytest.mark.parametrize("value", ["nan", "inf", "-1", "1e400", "", "x"])
def test_an_absurd_record_is_no_record(value):
    assert parse_line(altered(line_of("exit0"), f13=value)) is None


@given(st.sampled_from(sorted(DIALECTS)), st.integers(0, 500), st.integers(0, 20), st.text())
def test_a_damaged_line_raises_nothing(dialect, at, length, text):
    line = DIALECTS[dialect]
    record = parse_line(line[:at] + text + line[at + length :])
    assert record is None or ending_of(record, {}).record == record.text


@given(st.text("abc019:=,_", max_size=30))
def test_colons_in_the_category_shift_nothing(text):
    for line in colons(), univa():
        assert parse_line(line.replace("a:b:3", text)).usage == USAGE


@given(st.integers(0, 1400), st.integers(0, 40), st.text())
def test_damage_to_qacct_output_stays_in_its_record(at, length, text):
    whole = recorded("qacct.txt")
    records = qacct.parse(whole[:at] + text + whole[at + length :], {"1", "5"})
    assert [record.failed for record in records if record.number == "5"] == [37]


def stanza(start, end, wall="50", maxvmem="8.000M"):
    return (
        f"{'=' * 62}\nqname  grid\nhostname  node7\nowner  nobody\njobnumber  77\n"
        f"qsub_time  {start}\nstart_time  {start}\nend_time  {end}\nslots  2\nfailed  0\n"
        f"exit_status  0\nru_wallclock  {wall}\nru_utime  30.500\nru_stime  2.000\n"
        f"ru_maxrss  2048\ncpu  40.000\nmaxvmem  {maxvmem}\n"
    )


@pytest.mark.parametrize(
    "text",
    [
        stanza("Sat Jan  2 17:06:40 2027", "Sat Jan  2 17:07:30 2027"),
        stanza("01/02/2027 17:06:40.000", "01/02/2027 17:07:30.000", "50.000"),
        stanza("2027-01-02 17:06:40.000000", "2027-01-02 17:07:30.000000", maxvmem="8388608"),
    ],
)
def test_every_dialect_of_qacct(zone, text):
    assert [record.usage for record in qacct.parse(text, {"77"})] == [USAGE]


def test_qacct_in_the_hour_that_repeats(zone):
    zone("CET-1CEST,M3.5.0,M10.5.0/3")
    text = stanza("Sun Oct 25 02:50:00 2026", "Sun Oct 25 02:10:00 2026", wall="1200")
    (record,) = qacct.parse(text, {"77"})
    assert (record.usage.started_at, record.usage.ended_at) == (1792889400, 1792890600)
