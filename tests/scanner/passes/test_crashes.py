"""A kill, or a full disk, at every write of finishing a job."""

import errno
import itertools
import mmap
import os
import shutil
import signal

import pytest

from backends.base import Cause, Ending
from tests.scripted import EXITED, ScriptedSite
from tests.waiting import wait_for

pytestmark = pytest.mark.usefixtures("without_a_store")

ID = "abcdefghi123"
WRITES = ("open", "write", "ftruncate", "fdatasync", "rename", "unlink")
# No times of its own, so that the wrapper's clock, two hours ahead, has to be corrected.
UNTIMED = Ending(Cause.KILLED)
WRAPPER = "nodename=n1\nLRMSStartTime=20270115100000Z\nLRMSEndTime=20270115100010Z\nexitcode=3"


def fresh_site(root, monkeypatch, ending, returned):
    shutil.rmtree(root, ignore_errors=True)
    site = ScriptedSite(root, monkeypatch)
    job = site.ended(ID, ending=ending, accepted_at=1_800_000_000)
    diag = job.session / f"{ID}.diag" if returned else job.diag
    job.write(diag, WRAPPER)
    os.utime(diag, (1_800_000_010, 1_800_000_010))
    job.write(job.comment, "output\n")
    return site, job


def scan_with_fault(site, at_write, fault):
    """Returns whether the pass got as far as that write. The count is shared with its worker."""
    count = mmap.mmap(-1, 1)

    def faulty(name, real):
        def call(target, *rest, **options):
            creates = name != "open" or rest[0] & os.O_CREAT
            path = os.readlink(f"/proc/self/fd/{target}") if isinstance(target, int) else target
            if creates and str(path).startswith(str(site.root)):
                count[0] += 1
                if count[0] == at_write and name == "write":
                    real(target, rest[0][: len(rest[0]) * 2 // 3])
                if count[0] == at_write and fault == "kill":
                    os.killpg(0, signal.SIGKILL)
                if count[0] >= at_write and name not in ("unlink", "ftruncate"):
                    raise OSError(errno.ENOSPC, "No space left on device")
            return real(target, *rest, **options)

        return call

    pid = os.fork()
    if pid == 0:
        status = 70
        try:
            os.setpgid(0, 0)
            for name in WRITES:
                setattr(os, name, faulty(name, getattr(os, name)))
            status = site.scan()
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    is_unfinished = len(list(site.control.glob("*.lrms_done"))) < len(site.records)
    assert status in (int(is_unfinished), -signal.SIGKILL)
    return count[0] >= at_write


@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.parametrize(("ending", "returned"), [(EXITED, True), (UNTIMED, False)])
def test_the_next_pass_leaves_the_same_files(tmp_path, monkeypatch, fault, ending, returned):
    root = tmp_path / "site"
    site, job = fresh_site(root, monkeypatch, ending, returned)
    site.scan()
    undisturbed = site.files()
    assert job.usage["lrmsendtime"] == "20270115080010Z"
    for at_write in itertools.count(1):
        site, job = fresh_site(root, monkeypatch, ending, returned)
        if not scan_with_fault(site, at_write, fault):
            break
        assert job.result in (None, "3 Job failed with exit code 3")
        if job.result:
            assert job.diag.read_bytes() == undisturbed[f"session/{ID}.diag"]
        site.scan()
        assert site.files() == undisturbed, f"after a fault at write {at_write}"
    assert at_write > 10


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_also_with_workers_side_by_side(tmp_path, monkeypatch, fault):
    monkeypatch.setattr("scanner.passes.workers.Workers.have_room", lambda *_: True)

    def three_jobs():
        site, _ = fresh_site(tmp_path / "site", monkeypatch, EXITED, True)
        for number in 2, 3:
            site.ended(f"job{number:09}", str(number), diag=WRAPPER, accepted_at=1_800_000_000)
        return site

    site = three_jobs()
    site.scan()
    undisturbed = site.files()
    for at_write in itertools.count(1):
        site = three_jobs()
        if not scan_with_fault(site, at_write, fault):
            break
        # A killed worker holds its job's lock until it has gone.
        wait_for(lambda site=site: site.scan() == 0 and len(site.files()) >= len(undisturbed))
        site.scan()
        assert site.files() == undisturbed, f"after a fault at write {at_write}"
    assert at_write > 25


def test_everything_is_synced_before_the_result_appears(tmp_path, monkeypatch):
    site, job = fresh_site(tmp_path / "site", monkeypatch, EXITED, False)
    journal, sync = tmp_path / "journal", os.fdatasync

    def noting(descriptor):
        sync(descriptor)
        with open(journal, "a") as file:
            print(os.readlink(f"/proc/self/fd/{descriptor}").split(".")[-1], job.result, file=file)

    monkeypatch.setattr(os, "fdatasync", noting)
    site.scan()
    assert journal.read_text().splitlines() == ["diag None", "errors None", "draft None"]


def test_what_arex_logs_between_two_tries_is_kept(tmp_path, monkeypatch):
    site, job = fresh_site(tmp_path / "site", monkeypatch, EXITED, False)
    site.scan()
    job.path("lrms_done").unlink()
    job.write(job.path("errors"), job.errors + "state change INLRMS -> CANCELING\n")
    site.records["1"] = Ending(Cause.CANCELLED)
    site.scan()
    assert job.errors.count("Result:") == job.errors.count("INLRMS -> CANCELING") == 1
    assert "Result: -1 Job was cancelled" in job.errors
