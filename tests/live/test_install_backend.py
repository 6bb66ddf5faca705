"""The backend that the docs show, installed as a package of its own."""

import re

import pytest

from tests.contract import BackendContract
from tests.live.lab import JOB_UID, Lab
from tests.live.releases import CHECKOUT, DATA, copy_of_the_tree, install_offline, wheel_of
from tests.live.remote import RemoteBackend
from tests.live.test_slurm import Slurm
from tests.site import Site
from tests.waiting import wait_for

PAGE = (CHECKOUT / "docs/writing-a-backend.md").read_text()
FILES = dict(re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)^```", PAGE, re.M | re.S))


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    ours, theirs = tmp_path_factory.mktemp("arcscan"), tmp_path_factory.mktemp("minislurm")
    for name, text in FILES.items():
        (theirs / name).write_text(text)
    wheels = wheel_of(copy_of_the_tree(ours), ours), wheel_of(theirs, theirs)
    with Lab("install-backend", "slurm", "none", SCANNER="stock", SLURM_DBD="no") as lab:
        install_offline(lab, *wheels)
        with RemoteBackend(lab, "minislurm", {}) as backend:
            yield Slurm(lab, backend)


class TestContract(BackendContract):
    pass


def test_the_whole_package_is_under_100_lines():
    assert FILES.keys() == {"minislurm.py", "pyproject.toml"}
    assert sum(text.count("\n") for text in FILES.values()) < 100


def test_install_gives_it_a_scanner_that_finishes_jobs(system):
    lab = system.lab
    site = Site(lab.outside("/srv/site"), "minislurm", owner=JOB_UID, seen_as="/srv/site")
    waiting = system.submit("true", "--begin=now+3600")
    system.cancel(waiting)
    submitted = [system.submit("exit 3"), system.submit("kill -9 $$"), waiting]
    jobs = [site.add(job.grid_id, job.batch_id) for job in submitted]
    lab.run("arcscan", "install")
    scan = [f"{DATA}/scan-minislurm-job", "--config", "/srv/site/arc.conf", "--once"]

    def results():
        lab.run(*scan)
        return all(job.result for job in jobs) and [job.result for job in jobs]

    failed, killed, cancelled = wait_for(results, 120, "the results", every=0.5)
    assert (failed, cancelled) == ("3 Job failed with exit code 3", "-1 Job was cancelled")
    assert re.fullmatch("-1 .*SIGKILL.*", killed)

    site.add("onemorejob00", system.unused_batch_id)
    lab.run("sh", "-c", r"printf '[minislurm]\nsqueue = /nowhere/squeue\n' >/etc/arcscan.conf")
    assert "cannot run /nowhere/squeue" in lab.attempt(*scan).stderr
