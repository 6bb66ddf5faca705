import gzip
import os
import pwd

import pytest

from backends import accounts, process
from backends.base import QUERY_DEADLINE_S, BackendUnavailable, Cause, NoRecord, Provisional
from backends.sge import accounting_file
from backends.sge.search import Search
from tests.backends.sge.replay import ACCEPTED_AT, NOW, altered, job, line_of, recorded

EXIT0, EXIT3 = line_of("exit0"), line_of("exit3")
LAST_YEAR = ACCEPTED_AT - 365 * 86400
QACCT = r"""awk -v RS='=+\n' -v n="$2" -v m="$3" '
    $0 ~ "jobnumber +" n " " && !(m == "-m" && /exit_status  1 /) || n == "-b" {
        printf "==============================\n%s", $0; found = 1 }
    END { if (!found) print "error: job id " n " not found" >"/dev/stderr"; exit !found }' qacct.txt
"""


def others(count, at):
    return [altered(EXIT0, f6=900000, f9=at, f10=at, f11=at)] * count


@pytest.fixture
def bytes_read(monkeypatch):
    """The size of each read of an accounting file. Children become calls, to be counted."""
    sizes, pread = [], os.pread
    monkeypatch.setattr(process, "call", lambda what, function: function())
    monkeypatch.setattr(
        os, "pread", lambda *arguments: sizes.append(arguments[1]) or pread(*arguments)
    )
    monkeypatch.setattr(accounting_file, "_BLOCK_SIZE", 4096)
    return sizes


def test_a_missing_file_in_a_readable_directory_is_not_yet(cell):
    cell.program("qacct", "cat qacct-no-file.stderr >&2; exit 1")
    assert cell.ask(job(1)) is NoRecord.NOT_YET
    assert cell.backend.check_accounting().endswith("accounting, which does not exist yet")
    cell.write([EXIT0])
    assert cell.ask(job(1)).exit_code == 0
    assert cell.backend.check_accounting() == f"{cell.common}/accounting"


def test_a_half_written_or_damaged_record_is_not_yet_and_harms_no_other(cell):
    cell.write(f"{line_of('h_rt')[:90]}\n\0\0\n{EXIT3}\n{EXIT0[:-1]}")
    damaged, whole, unfinished = cell.ask(job(5), job(2), job(1))
    assert (damaged, whole.exit_code, unfinished) == (NoRecord.NOT_YET, 3, NoRecord.NOT_YET)


def test_rotations_are_read_the_newest_first(cell):
    cell.write(others(2, NOW))
    cell.write([line_of("h_rt")], "accounting.0", NOW - 1)
    cell.write(b"\x1f\x8b\x08 cut off", "accounting.1.gz", NOW - 2)
    cell.write(gzip.compress(f"{EXIT3}\n{EXIT0}\n".encode()), "accounting-20270102.gz", NOW - 3)
    cell.write([altered(EXIT3, f13=9), line_of("colon")], "accounting.10", NOW - 4)
    cell.write([line_of("pe2")], "accounting.11", LAST_YEAR)
    answers = cell.ask(*map(job, (5, 2, 1, 20, 17)))
    assert [ending.usage.wall_s for ending in answers[:4]] == [6, 0, 2, 0]
    assert (answers[1].exit_code, answers[4]) == (3, NoRecord.NOT_YET)
    (cell.common / "accounting").unlink()
    assert cell.ask(job(2)).exit_code == 3


def test_a_reused_number_does_not_get_the_old_record(cell):
    old = altered(EXIT3, f9=LAST_YEAR, f10=LAST_YEAR, f11=LAST_YEAR)
    untimed = altered(line_of("prolog", "accounting-queues"), f9=0, f10=0, f11=0, f12=8)
    cell.write([old, untimed, *others(1, LAST_YEAR), altered(EXIT3, f4="root"), EXIT0])
    assert cell.ask(job(2)) == Provisional()
    cell.write([old, untimed, EXIT0])
    assert cell.ask(job(2)).ending.cause is Cause.NEVER_STARTED
    cell.write([old, altered(EXIT3, f13=0)])
    assert cell.ask(job(2)).exit_code == 0


def test_an_older_job_that_ran_late_does_not_lend_its_record(cell):
    cell.write([altered(EXIT3, f9=LAST_YEAR)])
    assert cell.ask(job(2)).ending is None


def test_two_jobs_that_claim_one_number_are_judged_apart(cell):
    cell.write([EXIT3])
    foreign, own = cell.ask(job(2, grid_id="other", uid=0), job(2))
    assert (foreign, own.exit_code) == (Provisional(), 3)


def test_a_record_that_is_set_aside_for_its_time_says_so(cell):
    cell.write([EXIT3])
    answer = cell.ask(job(2, accepted_at=ACCEPTED_AT + 3600))
    assert (answer.ending, "clock skew" in answer.reason) == (None, True)


def test_an_account_is_looked_up_once_in_a_while_and_no_answer_ends_no_job(cell, monkeypatch):
    asked, known, nobody = cell.root / "asked", {}, pwd.getpwnam("nobody")

    def getpwnam(name):
        with asked.open("a") as file:  # a child asks too
            file.write(".")
        return known[name]

    monkeypatch.setattr(accounts, "_uids", {})
    monkeypatch.setattr(pwd, "getpwnam", getpwnam)
    cell.write([EXIT0, EXIT3])
    jobs = job(1), job(2, cancelling=True)
    assert (cell.ask(*jobs), asked.read_text()) == ([Provisional()] * 2, ".")
    known["nobody"] = nobody
    for _ in range(3):
        assert [ending.exit_code for ending in cell.ask(*jobs)] == [0, 3]
    assert asked.read_text() == "..."


def test_a_parallel_job_does_not_get_the_record_of_a_task(cell):
    task, own = (x for x in recorded("accounting").splitlines() if "pe2_tight" in x)
    cell.write([task])
    assert cell.ask(job(25)) is NoRecord.NOT_YET
    cell.write([own, task])
    assert cell.ask(job(25)).record == own


def test_reading_stops_at_the_record_or_at_the_age_of_the_job(cell, bytes_read):
    cell.write([*others(2000, LAST_YEAR), *others(100, NOW), EXIT0])
    assert cell.ask(job(1)).exit_code == 0
    assert sum(bytes_read) == 4096
    assert cell.ask(job(2)) is NoRecord.NOT_YET
    assert 100 * len(EXIT0) < sum(bytes_read) < 200 * len(EXIT0)


def test_late_and_untimed_records_do_not_stop_the_reading(cell, bytes_read):
    mixed = (others(5, LAST_YEAR) + others(1, NOW)) * 20
    cell.write([EXIT3, *others(100, 0), *mixed])
    assert cell.ask(job(2)).exit_code == 3


def test_a_search_that_runs_out_of_time_keeps_what_it_found(cell, bytes_read, monkeypatch):
    cell.write([EXIT3, *others(200, NOW), EXIT0])
    monkeypatch.setattr(Search, "is_over", property(lambda _: len(bytes_read) > 1))
    recent, ancient = cell.ask(job(1), job(2, accepted_at=0))
    assert (recent.exit_code, ancient) == (0, NoRecord.NOT_YET)


def test_a_search_gives_up_before_its_query_is_killed(clock):
    search = Search([job(2)])
    clock(QUERY_DEADLINE_S / 2)
    assert not search.is_over
    clock(QUERY_DEADLINE_S / 3)
    assert search.is_over


def test_a_file_that_hangs_is_an_outage_and_does_not_hang_the_watch(cell, monkeypatch):
    call = process.call
    monkeypatch.setattr(process, "call", lambda what, function, *_: call(what, function, 0.1))
    os.mkfifo(cell.common / "accounting")
    with pytest.raises(BackendUnavailable, match="the accounting file gave no answer"):
        cell.backend.accounting([job(1)])
    assert not cell.backend.news([]).look_now


@pytest.mark.parametrize("name", ["exit99", "qmod_rj"])
def test_a_job_that_was_sent_back_waits_for_its_next_record(cell, name):
    first, second = (x for x in recorded("accounting").splitlines() if f":{name}:" in x)
    ours = job(first.split(":")[5])
    for code in 24, 25:
        cell.write([altered(first, f12=code)])
        answer = cell.ask(ours)
        assert (answer.ending.cause, answer.wait_s) == (Cause.EVICTED, None)
    cell.write([first, second])
    assert cell.ask(ours).record == second


def test_a_failed_start_is_not_final_while_a_later_record_may_be_on_its_way(cell):
    failed, rerun = (x for x in recorded("accounting-queues").splitlines() if "-q prolog" in x)
    cell.write([failed])
    for _ in range(2):  # the first pass is like any other
        answer = cell.ask(job(2))
        assert (answer.ending.cause, answer.wait_s) == (Cause.NEVER_STARTED, 30)
    cell.write([failed, rerun])
    assert cell.ask(job(2)).exit_code == 0


def test_a_cancelled_job_waits_only_as_long_as_qmaster_holds_a_record_back(cell):
    cell.write([EXIT0])
    cell.configure(sge_flush_time="1m")
    cancelled, other = cell.ask(job(11, cancelling=True), job(12))
    assert (cancelled.ending.cause, cancelled.wait_s) == (Cause.CANCELLED, 120)
    assert other is NoRecord.NOT_YET


def test_a_site_with_neither_file_nor_qacct_does_not_wait(cell):
    cell.common.rmdir()
    assert (cell.ask(job(1)), cell.backend.check_accounting()) == (NoRecord.NEVER, "")
    cell.program("qacct", "cat qacct-no-file.stderr >&2; exit 1")
    assert (cell.ask(job(1)), cell.backend.check_accounting()) == (NoRecord.NEVER, "")


def test_a_file_that_only_others_may_read_is_left_to_qacct(cell, monkeypatch, zone):
    def refuse(*_, **__):
        raise PermissionError

    cell.write([EXIT0])
    monkeypatch.setattr(accounting_file, "open", refuse, raising=False)
    cell.program("qacct", f"echo 'error: unable to open {cell.common}/accounting' >&2; exit 1")
    assert cell.ask(job(2)) is NoRecord.NEVER
    cell.program("qacct", QACCT)
    assert cell.ask(job(2)).exit_code == 3


def test_a_file_that_goes_out_of_reach_is_an_outage(cell):
    cell.write([EXIT0])
    cell.ask(job(1))
    cell.common.rename(cell.root / "unmounted")
    with pytest.raises(BackendUnavailable, match="no longer"):
        cell.ask(job(1))


def test_the_setting_chooses_the_source(cell):
    cell.write([EXIT0])
    cell.write([altered(EXIT0, f13=9)], "copy")
    cell.configure(sge_accounting=f"{cell.common}/copy")
    assert cell.ask(job(1)).exit_code == 9
    cell.configure(sge_accounting="none")
    assert (cell.ask(job(1)), cell.backend.watched_paths()) == (NoRecord.NEVER, [])
    assert cell.calls("qacct") == []


def test_qacct_says_what_the_file_does(cell, zone):
    jobs = [job(number) for number in (1, 2, 3, 5, 7, 8, 9, 13, 15, 16, 24, 25)]
    cell.write(recorded("accounting"))
    from_file = cell.ask(*jobs)
    cell.common.rename(cell.root / "elsewhere")
    cell.program("qacct", QACCT)
    for answers in zip(cell.ask(*jobs), from_file):
        ours, theirs = (getattr(answer, "ending", answer) for answer in answers)
        assert ours._replace(usage=theirs.usage, record=theirs.record) == theirs
        assert (ours.usage.started_at, ours.usage.ended_at) == (
            theirs.usage.started_at,
            theirs.usage.ended_at,
        )
        for rounded, exact in zip(ours.usage, theirs.usage):
            assert rounded == exact or rounded == pytest.approx(exact, rel=0.001, abs=0.001)
    assert [call.split()[2] for call in cell.calls("qacct")] == ["-b", "13", "25", "25"]
    assert (cell.ask(job(11)), cell.backend.check_accounting()) == (NoRecord.NOT_YET, "qacct")


def test_a_qacct_that_fails_is_an_outage(cell):
    cell.program("qacct", "echo 'head: Permission denied (publickey).' >&2; exit 255")
    with pytest.raises(BackendUnavailable, match="qacct exited with 255"):
        cell.ask(job(1))


def test_the_scanner_is_woken_when_the_file_grows_or_is_replaced(cell):
    def woken(changed=(), after_s=0):
        cell.now += after_s
        return cell.backend.news(changed).look_now

    path = f"{cell.common}/accounting"
    assert {path, str(cell.common)} <= set(cell.backend.watched_paths())
    assert not woken()
    cell.write([EXIT0])
    assert [woken([path]), woken([path]), woken(after_s=5)] == [True, False, False]
    cell.write([EXIT0, EXIT3])
    assert [woken(), woken(after_s=2)] == [False, True]  # with no event, as on NFS
    cell.write([EXIT3, EXIT0], "new")
    (cell.common / "new").rename(path)
    assert woken([path])
