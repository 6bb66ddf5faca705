"""The deb and the RPM, installed in a lab whose overlays keep the host as it is."""

import os
import select
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.live.lab import Lab
from tests.live.releases import DATA, copy_of_the_tree, listing, run
from tests.waiting import wait_for

# /etc, /run and /var/log are the lab's own already.
OVERLAY = """
for directory in /usr /opt /var/lib /var/cache; do
    layer=/srv/overlays$directory; mkdir -p $layer/upper $layer/work
    options=lowerdir=$directory,upperdir=$layer/upper,workdir=$layer/work
    mount -t overlay overlay -o $options $directory
done
printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d
touch /etc/grid-security/testCA-hostcert.pem  # or ARC's package makes a CA
"""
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
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda kind: run("make", "-C", tree, kind), ["deb", "rpm"]))
    dist = (tree / "dist").rename(directory / "dist")
    shutil.rmtree(tree)
    return dist


@contextmanager
def overlaid_lab(name):
    on_the_host = [Path("/var/lib/dpkg/diversions"), Path(DATA, "scan-fork-job")]
    before = [path.read_bytes() for path in on_the_host]
    with Lab(name, "fork", SCANNER="stock") as lab:
        lab.run("sh", "-ec", OVERLAY)
        yield lab
    assert [path.read_bytes() for path in on_the_host] == before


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


def test_the_deb(dist):
    (deb,) = dist.glob("arcscan_*.deb")
    version = run("dpkg-query", "--show", "--showformat=${Version}", "nordugrid-arc-arex")
    run("apt-get", "download", f"nordugrid-arc-arex={version}", cwd=dist)
    (arc,) = dist.glob("nordugrid-arc-arex_*.deb")
    assert run("dpkg-deb", "--field", deb, "Maintainer") == f"root <root@{os.uname().nodename}>\n"
    with overlaid_lab("package-deb") as lab:

        def dpkg(*words):
            return lab.run("dpkg", "--force-unsafe-io", "--no-triggers", *words, timeout=300)

        def diversions():
            return lab.run("dpkg-divert", "--list")

        before = listing(lab), diversions()
        dpkg("--install", deb)
        assert is_ours(lab)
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
        assert is_ours(lab)
        assert dpkg("--verify", "arcscan") == ""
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
    with overlaid_lab("package-rpm") as lab:
        command = ["rpm", "--dbpath", "/srv/rpm"]

        def rpm(*words):
            return lab.run(*command, "--force-debian", *words, timeout=300)

        def last_line(name):
            return lab.run("tail", "-1", f"{DATA}/{name}")

        alone = lab.attempt(*command, "--force-debian", "--install", package)
        assert "nordugrid-arc-arex" in alone.stderr
        assert alone.returncode
        rpm("--install", package, first)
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
