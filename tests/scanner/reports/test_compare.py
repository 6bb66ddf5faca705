import json
import os
import re

import pytest

from backends.base import Cause, Ending, Limit, Listed, NoRecord, Provisional, State
from tests.scripted import EXITED

# EXITED, as the stock scanner writes it.
DIAG = (
    "Processors=1\nMaxResidentMemory=2000kB\n\nnodename=slot1@node7\nWallTime=10s\nUserTime=4s\n"
    "KernelTime=1s\nAverageTotalMemory=3000kB\nAverageResidentMemory=0kB\n"
    "LRMSStartTime=20270115080000Z\nLRMSEndTime=20270115080010Z\n"
)
OVER_WALL = EXITED._replace(cause=Cause.OVER_LIMIT, limit=Limit.WALL, exit_code=None)
REMOVED = Ending(Cause.CANCELLED, "RemoveReason: by root; after a hold", usage=EXITED.usage)


def by_stock(ce, job, line, diag=DIAG, taken=True, failure=None):
    job.write(job.diag, diag)
    job.write(job.path("lrms_done"), f"{line}\n")
    if taken:
        ce.take_result(job, failure)
    return job


def ended(ce, number, ending=EXITED):
    return ce.ended(f"job{number:09}", str(number), ending)


def differences(answer):
    return {job["batch_id"]: job["differences"] for job in answer["jobs"]}


@pytest.mark.parametrize(("ce", "taken"), [(6, True), (7, True), (7, False)], indirect=["ce"])
def test_only_the_jobs_that_differ_are_listed(ce, taken):
    by_stock(ce, ended(ce, 1), "0 ", taken=taken)
    by_stock(ce, ended(ce, 2, REMOVED), "-1 RemoveReason: by root", taken=taken)
    by_stock(ce, ended(ce, 3, OVER_WALL), "271 job killed: vmem", taken=taken)
    by_stock(ce, ended(ce, 4), "0", DIAG + "UserTime=0s\nLRMSEndTime=20270115090010Z\n", taken)
    by_stock(ce, ended(ce, 5, NoRecord.NEVER), "0", taken=taken)
    by_stock(ce, ended(ce, 6), "-1 Job was killed by Condor", taken=taken)
    ce.listed["6"] = Listed(State.RUNNING)
    answer = ce.ask("compare")
    assert differences(answer) == {"3": ["result"], "4": ["cpu_s", "ended_at"], "6": ["result"]}
    assert (answer["compared"], answer["without_record"]) == (5, 1)
    shown = ce.run("compare")
    assert "stock: 271 job killed: vmem" in shown and "ours: 271 job killed: wall" in shown
    assert "stock: 1 s, ours: 5 s" in shown and "the job is still running" in shown


def test_what_arex_leaves_of_other_endings_is_not_taken_for_a_difference(ce):
    by_stock(ce, ended(ce, 1, REMOVED), "-1 x", failure="Job is canceled by external request\n")
    upload = by_stock(ce, ended(ce, 2), "0", failure="Data upload failed\n")
    upload.write(upload.path("local"), upload.path("local").read_text() + "failedstate=FINISHING\n")
    three = by_stock(ce, ended(ce, 3, EXITED._replace(exit_code=3)), "0")
    three.write(three.path("local"), three.path("local").read_text().replace("code=0", "code=3"))
    answer = ce.ask("compare")
    assert (answer["compared"], answer["jobs"]) == (3, [])


def test_a_provisional_ending_is_compared_too(ce):
    by_stock(ce, ended(ce, 1, Provisional(OVER_WALL)), "271 job killed: vmem")
    assert differences(ce.ask("compare")) == {"1": ["result"]}
    assert "ours: 271 job killed: wall" in ce.run("compare")


def test_old_jobs_and_our_own_are_left_out(ce):
    own = ended(ce, 1)
    ce.scan()
    ce.take_result(own)
    old = by_stock(ce, ended(ce, 2), "1 wrong")
    os.utime(old.path("diag"), (old.status.stat().st_mtime - 7200,) * 2)
    answer = ce.ask("compare")
    assert (answer["compared"], answer["finished_by_arcscan"]) == (0, 1)
    assert differences(ce.ask("compare", "--since", "3h")) == {"2": ["result"]}


def test_watching_sees_the_figures_that_stock_is_about_to_overwrite(ce, monkeypatch):
    job = ended(ce, 1)
    job.write(job.diag, "UserTime=8.5s\nKernelTime=1s\nexitcode=0\n")
    steps = [lambda: by_stock(ce, job, "0"), lambda: None]

    def between_looks(seconds):
        if seconds > 1:
            if not steps:
                raise KeyboardInterrupt
            steps.pop(0)()

    monkeypatch.setattr("time.sleep", between_looks)
    found, totals = map(json.loads, ce.run("compare", "--watch", "--json").splitlines())
    assert differences(found) == {"1": ["cpu_s"]} and found["jobs"][0]["exact"]
    assert (found["jobs"][0]["ours"]["cpu_s"], totals["compared"]) == (10, 1)
    assert ce.ask("compare")["jobs"] == []


def test_the_totals_say_how_far_the_published_figures_move(ce):
    wide = EXITED._replace(usage=EXITED.usage._replace(cores=4, wall_s=100))
    by_stock(ce, ended(ce, 1, wide), "0", DIAG + "UserTime=0s\nnodename=node7\n")
    by_stock(ce, ended(ce, 2), "0")
    by_stock(ce, ended(ce, 3), "-1 Job was killed by Condor")
    ce.listed["3"] = Listed(State.RUNNING)
    assert ce.ask("compare")["published"] == {
        "stock": {"wall_s": 20, "core_s": 20, "cpu_s": 6, "nodes": 3},
        "ours": {"wall_s": 110, "core_s": 410, "cpu_s": 10, "nodes": 2},
    }
    assert re.search(r"Node count +3 +2 +-33.3%", ce.run("compare"))


def test_results_are_grouped_and_a_success_that_would_fail_comes_first(ce):
    for number in 1, 2:
        over = OVER_WALL._replace(usage=EXITED.usage._replace(wall_s=100 * number))
        by_stock(ce, ended(ce, number, over), "271 job killed: vmem")
    by_stock(ce, ended(ce, 3, EXITED._replace(exit_code=3)), "0")
    by_stock(ce, ended(ce, 4), "1 wrong")
    answer = ce.ask("compare")
    assert [tuple(each.values()) for each in answer["results"]] == [
        ("0", "3 Job failed with exit code 3", True, 1),
        ("271 job killed: vmem", "271 job killed: wall", False, 2),
        ("1 wrong", "0", False, 1),
    ]
    assert answer["jobs"][0]["batch_id"] == "3"


def test_differences_in_memory_alone_are_one_line(ce):
    for number in 1, 2:
        by_stock(ce, ended(ce, number), "0", DIAG + "MaxResidentMemory=0kB\n")
    shown = ce.run("compare")
    assert "2 jobs with no other difference" in shown and "Job 1" not in shown
    assert "Job 1" in ce.run("compare", "--all")
    assert differences(ce.ask("compare")) == {"1": ["resident_kb"], "2": ["resident_kb"]}
