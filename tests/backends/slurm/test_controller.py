"""Which listing is asked for, and what its silence about a job proves."""

import os
import time
from types import SimpleNamespace

import pytest

from backends.base import BackendUnavailable, Listed, NoRecord, State
from backends.slurm import controller


@pytest.fixture
def user(monkeypatch):
    return lambda uid: monkeypatch.setattr(os, "geteuid", lambda: uid)


def accounts_asked(slurm):
    return [call.partition("--user=")[2] or "all" for call in slurm.calls("squeue")]


def jobs_of(slurm, accounts):
    return [slurm.job("exit0")._replace(grid_id=str(n), uid=7001 + n) for n in range(accounts)]


@pytest.mark.parametrize(("accounts", "asked"), [(3, ["7001", "7002", "7003"]), (200, ["all"])])
def test_a_few_accounts_are_asked_about_one_by_one(slurm, accounts, asked):
    slurm.backend().queue(jobs_of(slurm, accounts))
    assert accounts_asked(slurm) == asked


@pytest.mark.parametrize(("others", "then"), [(0, ["all"]), (5000, ["7001", "7002"])])
def test_a_cluster_that_is_mostly_ours_comes_to_be_listed_whole(slurm, monkeypatch, others, then):
    slurm.prints("squeue", slurm.recorded("squeue-ended") + "99|RUNNING\n" * others)
    backend = slurm.backend()
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 600)
    monkeypatch.setattr(controller, "time", clock)
    for _ in range(2):
        backend.queue(jobs_of(slurm, 2))
    assert accounts_asked(slurm) == ["all", *then]


def test_an_account_that_shows_none_of_its_jobs_is_looked_for_among_everybodys(slurm):
    slurm.moment("busy")
    script = '#!/bin/sh\ncase "$*" in *--user*) head -1 "$0.out";; *) cat "$0.out";; esac\n'
    (slurm.directory / "squeue").write_text(script)
    assert slurm.answer("timeout-trapped") == Listed(State.RUNNING)


def test_with_no_jobs_slurm_is_asked_only_until_it_answers(slurm):
    backend = slurm.backend(slurm_query_retries="0")
    slurm.prints("squeue", "", "no controller", 1)
    with pytest.raises(BackendUnavailable):
        backend.queue([])
    slurm.forget("squeue")
    assert [backend.queue([]) for _ in range(5)] == [{}] * 5
    assert len(slurm.calls("squeue")) == 2


@pytest.mark.parametrize(
    ("uid", "private", "is_kept"),
    [
        (7001, "jobs,usage", True),
        (7001, "usage", False),
        (0, "jobs", False),
        (64030, "jobs", False),
    ],
)
def test_a_job_that_may_be_hidden_is_kept(slurm, user, uid, private, is_kept):
    user(uid)
    slurm.edit("scontrol", "= none", f"= {private}")
    answer = slurm.answer("exit0", batch_id="999")
    assert isinstance(answer, Listed) if is_kept else answer is NoRecord.NOT_YET


def test_a_hidden_job_is_kept_even_if_it_was_listed_before(slurm, user):
    user(7002)
    slurm.moment("busy")
    backend = slurm.backend()
    assert slurm.answer("timeout-trapped", backend) == Listed(State.RUNNING)
    slurm.edit("scontrol", "= none", "= jobs")
    slurm.moment("ended")
    slurm.forget("squeue")
    assert slurm.answer("timeout-trapped", backend).state is State.UNKNOWN


def test_a_job_that_was_seen_to_end_is_not_taken_for_hidden(slurm, user):
    user(7002)
    backend = slurm.backend()
    backend.queue([slurm.job("exit3")])
    slurm.edit("scontrol", "= none", "= jobs")
    slurm.forget("squeue")
    assert slurm.answer("exit3", backend).exit_code == 3


def test_our_own_record_shows_that_a_job_is_not_hidden(slurm, user):
    user(7001)
    slurm.edit("scontrol", "= none", "= jobs")
    slurm.forget("squeue")
    assert slurm.answer("exit3").exit_code == 3


def test_a_listing_that_cannot_be_shown_to_be_whole_is_no_answer(slurm, user):
    user(7001)
    slurm.prints("scontrol", "", "slurm_load_ctl_conf error", 1)
    with pytest.raises(BackendUnavailable, match="scontrol"):
        slurm.answer("exit0", batch_id="999")
