"""The upgrade by pip, and the way back. test_packages.py has the upgrade by deb."""

import re

import pytest

from tests.live.releases import (
    DATA,
    copy_of_the_release,
    copy_of_the_tree,
    example,
    install_offline,
    listing,
    wheel_of,
)
from tests.live.upgrade import METRICS, check_upgrade, condor_lab, our_scanner, switch
from tests.waiting import wait_for


@pytest.fixture(scope="module")
def lab():
    with condor_lab("upgrade-pip") as lab:
        lab.untouched = state_of(lab)
        yield lab


def state_of(lab):
    return listing(lab), lab.run("dpkg-divert", "--list")


def test_pip_install_is_enough_and_uninstall_leaves_nothing(lab, tmp_path):
    old = wheel_of(copy_of_the_release(tmp_path / "old"), tmp_path / "old")
    new = wheel_of(copy_of_the_tree(tmp_path), tmp_path)
    install_offline(lab, old)
    switch(lab, "arcscan")
    launchers = listing(lab)
    check_upgrade(lab, "arcscan", lambda: install_offline(lab, new))
    # They are the release's own, and they have started this version, which knows them as ours.
    assert listing(lab) == launchers
    assert re.search(r"^ok +installed", lab.run("arcscan", "doctor"), re.M)

    assert "A-REX goes on with arcscan" in lab.run("arcscan", "install")
    assert f"{DATA}/scan-condor-job.stock by arcscan" in lab.run("dpkg-divert", "--list")
    wait_for(lab.outside(METRICS).exists, 60, "the metrics file")
    assert "A-REX starts the stock scanner" in lab.run("arcscan", "uninstall")

    def all_have_gone():  # the scanner, and the exporter that outlives it
        return not lab.attempt("pgrep", "--full", "^/srv/env/bin/python").stdout

    wait_for(all_have_gone, 60, "our processes to exit", every=0.5)
    assert not lab.outside(METRICS).exists()
    assert state_of(lab) == lab.untouched


def test_the_way_back_by_hand_needs_nothing_of_ours(lab):
    switch(lab, "arcscan")
    wait_for(lambda: our_scanner(lab), 120, "our scanner", every=0.5)
    lab.run("mv", "/srv/env", "/srv/broken")
    lab.run("sh", "-ec", example("installing.md", "Going back by hand"))
    assert state_of(lab) == lab.untouched
    wait_for(lambda: not our_scanner(lab), 60, "our scanner to exit", every=0.5)
