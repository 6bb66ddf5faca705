"""A fault at every write of three workers. It needs no lab, but starts hundreds of processes."""

import itertools

import pytest

from tests.crashes import WRAPPER, fresh_site, scan_with_fault
from tests.scripted import EXITED

pytestmark = pytest.mark.usefixtures("without_a_store")


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_the_next_pass_leaves_the_same_files(tmp_path, monkeypatch, fault):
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
        site.scan()
        assert site.files() == undisturbed, f"after a fault at write {at_write}"
    assert at_write > 25
