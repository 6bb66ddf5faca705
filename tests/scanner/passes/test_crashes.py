"""A kill, or a full disk, at every write of finishing a job."""

import itertools
import os

import pytest

from backends.base import Cause, Ending
from tests.crashes import ID, fresh_site, scan_with_fault
from tests.scripted import EXITED

pytestmark = pytest.mark.usefixtures("without_a_store")

# No times of its own, so that the wrapper's clock, two hours ahead, has to be corrected.
UNTIMED = Ending(Cause.KILLED)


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
