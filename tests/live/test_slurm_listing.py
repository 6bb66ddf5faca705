"""A live job that the scanner cannot see, on a real Slurm, is not taken to have gone."""

import os
import time

import pytest

from tests.live.lab import JOB_UID, JOB_USER, Lab
from tests.live.slurm import Scanner, Slurm
from tests.waiting import wait_for

OTHER_USER, OTHER_UID = "alice", 7002
NO_WAIT = "--accounting-wait", "0"


@pytest.fixture(scope="module")
def slurm():
    with Lab("slurm-listing", "slurm", "none") as lab:
        yield Slurm(lab, None)


def set_private_data(slurm, value):
    edit = f"sed -i /^PrivateData/d $0; echo '{value and 'PrivateData=' + value}' >>$0"
    slurm.lab.run("sh", "-c", edit, "/etc/slurm/slurm.conf")
    slurm.lab.run("scontrol", "reconfigure")
    time.sleep(1)


def scanner_of(slurm, name, uid):
    scanner = Scanner(slurm.lab, name, owner=uid)
    os.chown(scanner.site.control, uid, uid)
    return scanner


@pytest.mark.parametrize("private", ["", "jobs"])
@pytest.mark.parametrize("user", [None, JOB_USER, OTHER_USER])
def test_only_a_whole_listing_finishes_a_job_that_is_missing(slurm, private, user):
    set_private_data(slurm, private)
    scanner = scanner_of(
        slurm, f"site-{private}-{user}", OTHER_UID if user == OTHER_USER else JOB_UID
    )
    running = slurm.start("sleep 300", "--partition=hidden")
    live = scanner.track(running)
    lost = scanner.track(running._replace(grid_id="lostjob00000", batch_id=slurm.unused_batch_id))
    for _ in range(2):
        done = scanner.once(*NO_WAIT, user=user)
        assert done.returncode == 0, done.stderr
    may_be_short = bool(private and user)
    assert (live.result, lost.result) == (
        None,
        None if may_be_short else "-1 Job missing from SLURM",
    )
    assert ("PrivateData" in done.stderr) == may_be_short


def test_under_private_data_a_user_still_finishes_its_own_jobs(slurm):
    set_private_data(slurm, "jobs")
    scanner = scanner_of(slurm, "site-own", JOB_UID)
    tracked = scanner.track(slurm.submit("exit 3"))
    wait_for(lambda: scanner.once(user=JOB_USER) and tracked.result, 60, every=1)
    assert tracked.result == "3 Job failed with exit code 3"


def test_an_owner_that_the_name_service_has_lost_hides_no_job(slurm):
    scanner = Scanner(slurm.lab, "site-nameless")
    tracked = scanner.track(slurm.start("sleep 300"))
    slurm.lab.run("sed", "-i", f"/^{JOB_USER}:/s/^/#/", "/etc/passwd")
    try:
        done = scanner.once(*NO_WAIT)
    finally:
        slurm.lab.run("sed", "-i", f"s/^#{JOB_USER}:/{JOB_USER}:/", "/etc/passwd")
    assert (done.returncode, tracked.result) == (0, None), done.stderr
