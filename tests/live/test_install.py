"""`install` and `uninstall` under a running A-REX."""

import pytest

from tests.live.lab import JOB_USER, Lab
from tests.live.releases import (
    DATA,
    ENVIRONMENT,
    copy_of_the_tree,
    install_offline,
    listing,
    wheel_of,
)
from tests.waiting import wait_for

PID_FILE = "/run/arched-arex.pid"
PLANTED = "open('/srv/tmp/imported', 'w')\n"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("install")
    return wheel_of(copy_of_the_tree(directory), directory)


def our_scanner(lab):
    found = lab.attempt("pgrep", "--oldest", "--full", f"^{ENVIRONMENT}/bin/python -I {DATA}/scan-")
    return found.stdout.strip()


@pytest.mark.parametrize("arc", ["6", "7"])
def test_there_and_back_with_no_restart_and_no_planted_module(wheel, arc):
    with Lab(f"install-{arc}", "fork", arc, SCANNER="stock", AREX_EXTRA="wakeupperiod = 5") as lab:
        lab.run("sh", "-c", f"kill -KILL $(cat {PID_FILE}); rm {PID_FILE}")  # a stop takes 10 s
        # An empty element, as `PYTHONPATH=$PYTHONPATH:/more` leaves, means the working directory.
        lab.run("sh", "-c", "echo export PYTHONPATH=:/more >>/etc/default/arc-arex")
        lab.call("arex_start")
        for name in "scanner", "backends", "psutil":
            lab.outside(f"/srv/log/arccore/{name}.py").write_text(PLANTED)
        install_offline(lab, wheel)
        lab.run("dpkg-divert", "--local", "--no-rename", f"{DATA}/scan-sge-job")  # the site's own
        arex, before = lab.run("cat", PID_FILE), listing(lab)
        diversions = lab.run("dpkg-divert", "--list")

        installed = lab.attempt("arcscan", "install")
        assert (installed.returncode, installed.stderr) == (0, "")
        assert "A-REX needs no restart" in installed.stdout
        where_updates_go = lab.run("dpkg-divert", "--truename", f"{DATA}/scan-fork-job")
        assert where_updates_go == f"{DATA}/scan-fork-job.stock\n"
        scanner = wait_for(lambda: our_scanner(lab), 120, "A-REX to start our scanner", every=0.5)
        assert lab.run("readlink", f"/proc/{scanner}/cwd").endswith("/srv/log/arccore\n")
        assert "PYTHONPATH=:/more\0" in lab.run("cat", f"/proc/{scanner}/environ")
        assert lab.arcsub("exit 3").result() == "3 Job failed with exit code 3"
        assert not lab.outside("/srv/tmp/imported").exists()

        lab.run("arcscan", "uninstall")
        wait_for(lambda: not our_scanner(lab), 60, "our scanner to exit", every=0.5)
        job = lab.arcsub("true")
        assert job.finish() == ""
        assert "scan-fork-job: Result" not in job.read("errors")
        assert (listing(lab), lab.run("dpkg-divert", "--list")) == (before, diversions)
        assert lab.run("cat", PID_FILE) == arex


@pytest.fixture(scope="module")
def oar(wheel):
    with Lab("install-oar", "oar", AREX_EXTRA="wakeupperiod = 5") as lab:
        # The rig has put these in place by hand.
        lab.run("sh", "-c", f"cd {DATA}; rm arcscan *-oar-* OARmod.pm")
        install_offline(lab, wheel)
        yield lab


def refusal(lab, *argv, user=None):
    before = listing(lab)
    done = lab.attempt(*argv, user=user)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert listing(lab) == before
    return done.stderr


@pytest.mark.parametrize(
    ("command", "harm", "repair", "cause"),
    [
        ("chmod", "o+w", "o-w", "{} can be written by everyone"),
        ("chown", JOB_USER, "root", "{} belongs to uid 7001"),
        ("chmod", "o-rx", "o+rx", "each job's owner, who cannot read {}:"),
    ],
)
def test_an_unfit_environment_is_refused_with_the_cause(oar, command, harm, repair, cause):
    path = oar.run("python", "-c", "import rich; print(*rich.__path__)").strip()
    oar.run(command, harm, path)
    try:
        assert cause.format(path) in refusal(oar, "arcscan", "install")
    finally:
        oar.run(command, repair, path)


def test_an_ordinary_user_may_look_but_not_change(oar):
    assert oar.attempt("arcscan", "install", "--check", user=JOB_USER).returncode == 1
    assert "run this as root" in refusal(oar, "arcscan", "install", user=JOB_USER)


def test_oars_scripts_work_for_the_mapped_user(oar):
    oar.run("sh", "-c", "umask 077; arcscan install")
    failure, cancelled = oar.arcsub("exit 3"), oar.arcsub("sleep 300")
    cancelled.batch_id()
    cancelled.cancel()
    assert failure.result() == "3 Job failed with exit code 3"
    assert cancelled.result().startswith("-1 Job was cancelled")
