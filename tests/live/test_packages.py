"""The deb and the RPM, installed in a lab whose overlays keep the host as it is."""

import os
import re
import select
import shutil
import textwrap
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.live.lab import Lab
from tests.live.overlays import overlaid
from tests.live.releases import DATA, copy_of_the_release, copy_of_the_tree, example, listing, run
from tests.live.upgrade import check_upgrade, condor_lab, switch
from tests.waiting import wait_for

# Debian has no RPM of ARC. This one has the real scanners, under the real name.
ARC_SPEC = """
%global __os_install_post %{nil}
Name: nordugrid-arc-arex
Version: %{v}
Release: 1
Summary: A stand-in
License: ASL 2.0
AutoReqProv: no
Provides: /bin/sh, libstdc++, %(readlink -f /usr/bin/python3)
%description
%install
install -D -t %{buildroot}/usr/share/arc /usr/share/arc/scan[-_]*
echo '# version %{v}' >>%{buildroot}/usr/share/arc/scan-fork-job
%files
/usr/share/arc/*
"""
ARCSCAN = "/usr/bin/arcscan"
FAILED = "3 Job failed with exit code 3"


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    directory = tmp_path_factory.mktemp("packages")
    tree = copy_of_the_tree(directory)
    release = copy_of_the_release(directory / "release")
    with ThreadPoolExecutor() as threads:
        list(threads.map(partial(run, "make", "-C"), [tree, tree, release], ["deb", "rpm", "deb"]))
    dist = (tree / "dist").rename(directory / "dist")
    (release / "dist").rename(dist / "release")
    shutil.rmtree(tree)
    return dist


def is_ours(lab):
    return "/opt/arcscan/bin/python -I" in lab.run("head", "-1", f"{DATA}/scan-fork-job")


def result_of_a_job(lab):
    def started():
        return lab.attempt("pgrep", "--full", "^/opt/arcscan/bin/python -I").stdout

    wait_for(started, 120, "A-REX to start our scanner", every=0.5)
    return lab.arcsub("exit 3").result()


def assert_tab_completes(lab, *shell):
    """In a terminal, from the files that the package installed."""
    terminal, their_end = os.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], their_end)
    process = lab.popen("env", "TERM=dumb", "setsid", "--ctty", "--wait", *shell, **streams)
    os.close(their_end)
    shown = bytearray()

    def until(text):
        def appeared():
            if select.select([terminal], [], [], 0)[0]:
                shown.extend(os.read(terminal, 4096))
            return text in shown

        wait_for(appeared, 60, f"{shell[0]} to show {text}")

    try:
        os.write(terminal, b"source /srv/completion; PS1=$((6*7))ready\n")
        until(b"42ready")
        os.write(terminal, b"arcscan unin\t--dry\t\n")
        until(b"To do")
    finally:
        os.close(terminal)
        process.wait(30)


def dpkg_in(lab, *words):
    return lab.run("dpkg", "--force-unsafe-io", "--no-triggers", *words, timeout=300)


def play(lab, settings):
    """The manual's tasks for Ansible, with these settings to copy."""
    tasks = textwrap.indent(example("installing.md", "Ansible"), "  ")
    lab.outside("/srv/play.yml").write_text(f"- hosts: all\n  gather_facts: no\n  tasks:\n{tasks}")
    lab.outside("/srv/arcscan.conf").write_text(settings)
    here = "--connection=local", "--inventory=localhost,"
    ansible = "env", "HOME=/srv/tmp", "ANSIBLE_REMOTE_TEMP=/srv/tmp", "ansible-playbook"
    return lab.attempt(*ansible, *here, "/srv/play.yml", input="").stdout


def puppet_applies(lab, settings):
    """Puppet's status for the manual's manifest: 2 means changes, 4 failures."""
    files = lab.outside("/srv/modules/profile/files")
    files.mkdir(parents=True, exist_ok=True)
    (files / "arcscan.conf").write_text(settings)
    options = "--modulepath=/srv/modules", "--detailed-exitcodes", "--execute"
    return lab.attempt("puppet", "apply", *options, example("installing.md", "Puppet")).returncode


def assert_has_manual_pages(lab):
    assert "check-settings" in lab.run("man", "arcscan")
    assert "--dry-run" in lab.run("man", "arcscan", "install")
    oar = lab.run("man", "arcscan-oar")
    assert "--ignore-besteffort" in oar
    assert "submit" not in oar


def test_the_upgrade_from_the_releases_deb(dist):
    (old,), (new,) = dist.glob("release/*.deb"), dist.glob("arcscan_*.deb")
    with overlaid(condor_lab("upgrade-deb")) as lab:
        dpkg_in(lab, "--install", old)
        switch(lab, ARCSCAN)
        check_upgrade(lab, ARCSCAN, lambda: dpkg_in(lab, "--force-confold", "--install", new))
        # The release had no scanner for PBS, and an upgrade switches none.
        assert "python" not in lab.run("head", "-1", f"{DATA}/scan-pbs-job")


def test_the_deb(dist):
    (deb,) = dist.glob("arcscan_*.deb")
    version = run("dpkg-query", "--show", "--showformat=${Version}", "nordugrid-arc-arex")
    run("apt-get", "download", f"nordugrid-arc-arex={version}", cwd=dist)
    (arc,) = dist.glob("nordugrid-arc-arex_*.deb")
    assert run("dpkg-deb", "--field", deb, "Maintainer") == f"root <root@{os.uname().nodename}>\n"
    with overlaid(Lab("package-deb", "fork", SCANNER="stock")) as lab:
        dpkg = partial(dpkg_in, lab)

        def diversions():
            return lab.run("dpkg-divert", "--list")

        before = listing(lab), diversions()
        assert "switch with 'arcscan install'" in dpkg("--install", deb)
        assert (listing(lab), diversions()) == before
        assert_has_manual_pages(lab)

        shipped = lab.run("cat", "/etc/arcscan.conf")
        assert "invalid choice: 'qeue'" in play(lab, "[schedule]\nqueue = 5m condor qeue\n")
        assert lab.run("cat", "/etc/arcscan.conf") == shipped
        assert not is_ours(lab)
        assert re.search(r"ok=2 +changed=2 .*failed=0", play(lab, "interval = 5s\n"))
        assert re.search(r"ok=2 +changed=0 .*failed=0", play(lab, "interval = 5s\n"))
        assert lab.run("cat", "/etc/arcscan.conf") == "interval = 5s\n"
        assert is_ours(lab)

        lab.run(ARCSCAN, "uninstall")
        assert (puppet_applies(lab, "interval = soon\n"), is_ours(lab)) == (4, False)
        assert [puppet_applies(lab, "interval = 6s\n") for _ in range(2)] == [2, 0]
        assert (lab.run("cat", "/etc/arcscan.conf"), is_ours(lab)) == ("interval = 6s\n", True)
        lab.run("tee", "/etc/arcscan.conf", input=shipped)

        lab.run("sh", "-c", f"echo '# outdated' >>{DATA}/scan-fork-job.stock")
        dpkg("--install", arc)
        assert is_ours(lab)
        assert "# outdated" not in lab.run("cat", f"{DATA}/scan-fork-job.stock")
        lab.run(ARCSCAN, "install", "--check")
        assert result_of_a_job(lab) == FAILED

        lab.run("test", "-f", "/opt/arcscan/share/arcscan/libexec/dool_arcscan_queue.py")
        lab.run("ln", "-s", ARCSCAN, "/srv/bin")
        setup = lab.outside("/srv/completion")
        setup.write_text(". /usr/share/bash-completion/bash_completion\n")
        assert_tab_completes(lab, "bash", "--norc")
        setup.write_text("autoload compinit; compinit -D -u\n")
        assert_tab_completes(lab, "zsh", "-f")

        lab.run(ARCSCAN, "uninstall")
        assert (listing(lab), diversions()) == before
        dpkg("--install", deb)
        assert not is_ours(lab), "an upgrade has overruled the operator"
        lab.run(ARCSCAN, "install")
        assert f"{DATA}/scan-fork-job.stock by arcscan" in diversions()
        dpkg("--remove", "arcscan")
        assert (listing(lab), diversions()) == before
        dpkg("--install", deb)
        assert not is_ours(lab)
        assert dpkg("--verify", "arcscan") == ""
        lab.run(ARCSCAN, "install")
        dpkg("--purge", "arcscan")
        assert (listing(lab), diversions()) == before
        lab.run("test", "!", "-e", "/opt/arcscan")


def test_the_rpm(dist):
    (package,) = dist.glob("arcscan-*.rpm")
    (dist / "arc.spec").write_text(ARC_SPEC)
    macros = [f"--define=_{name} {dist}/arc" for name in ("topdir", "rpmdir", "dbpath")]
    for version in 1, 2, 3:
        run("rpmbuild", "-bb", *macros, f"--define=v {version}", dist / "arc.spec")
    first, second, third = sorted(dist.glob("arc/*/nordugrid-arc-arex-*.rpm"))
    with overlaid(Lab("package-rpm", "fork", SCANNER="stock")) as lab:
        command = ["rpm", "--dbpath", "/srv/rpm"]

        def rpm(*words):
            return lab.run(*command, "--force-debian", *words, timeout=300)

        def last_line(name):
            return lab.run("tail", "-1", f"{DATA}/{name}")

        alone = lab.attempt(*command, "--force-debian", "--install", package)
        assert "nordugrid-arc-arex" in alone.stderr
        assert alone.returncode
        rpm("--install", package, first)
        assert not is_ours(lab)
        assert_has_manual_pages(lab)
        # The stand-in is rpm's alone, as ARC is on such a system.
        lab.run("sed", "-i", "/scan_common/d", "/var/lib/dpkg/info/nordugrid-arc-arex.list")
        assert lab.attempt(ARCSCAN, "install").stderr == ""
        assert "arcscan" not in lab.run("dpkg-divert", "--list")
        assert is_ours(lab)
        rpm("--upgrade", second)
        assert is_ours(lab)
        assert last_line("scan-fork-job.stock") == "# version 2\n"
        lab.run(ARCSCAN, "install", "--check")
        assert result_of_a_job(lab) == FAILED
        assert lab.run(*command, "--verify", "arcscan") == ""

        lab.run(ARCSCAN, "uninstall")
        rpm("--upgrade", third)
        assert not is_ours(lab), "an update has overruled the operator"
        lab.run(ARCSCAN, "install")
        rpm("--erase", "arcscan")
        assert last_line("scan-fork-job") == "# version 3\n"
        assert lab.run(*command, "--verify", "nordugrid-arc-arex") == ""
        assert not [line for line in listing(lab) if "arcscan" in line or ".stock" in line]
        lab.run("test", "!", "-e", "/opt/arcscan")
