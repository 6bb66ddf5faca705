"""The tests of Slurm through A-REX, on Debian 13's Slurm under ARC 7."""

import pytest

from tests.live.lab import Lab
from tests.live.test_slurm_arex import *  # noqa: F403


@pytest.fixture(scope="module")
def lab():
    with Lab("slurm-arc7", "slurm", "7", LRMS_EXTRA="slurm_wakeupperiod = 2") as lab:
        yield lab


def test_the_versions_are_current(lab):
    assert lab.run("sinfo", "--version").split()[1] >= "24.11"
    assert " version 7." in lab.run("arched", "--version")
