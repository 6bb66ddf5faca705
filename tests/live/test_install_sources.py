"""From a wheel, an sdist and a git URL, on the oldest and the newest Python, with no checkout."""

import json
import shutil
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from scanner import __version__
from tests.live.condor_jobs import CondorJobs
from tests.live.lab import Lab
from tests.live.releases import DATA, copy_of_the_tree, files_in, find_python, listing, run

PYTHONS = ["3.9", "3.14"]  # the last that htcondor has wheels for
SOURCES = ["wheel", "sdist", "git"]


class Installed:
    def __init__(self, directory):
        tree = copy_of_the_tree(directory)
        self.directory = directory
        self.shipped = {name: files_in(tree / name) for name in ("etc", "libexec")}
        # It builds the wheel from the sdist.
        run(sys.executable, "-m", "build", "--outdir", directory / "dist", tree)
        (wheel,), (self.sdist,) = directory.glob("dist/*.whl"), directory.glob("dist/*.tar.gz")
        self._sources = {"wheel": wheel, "sdist": self.sdist, "git": f"git+file://{tree}"}
        with ThreadPoolExecutor() as threads:
            list(threads.map(self._install_each, PYTHONS))
        shutil.rmtree(tree)

    def environment(self, version, source):
        return self.directory / f"{source}-{version}"

    def _install_each(self, version):
        python = find_python(version)
        for name, source in self._sources.items():
            environment = self.environment(version, name)
            run(python, "-m", "venv", environment)
            run(environment / "bin/pip", "install", "--no-compile", source, cwd="/")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Installed(tmp_path_factory.mktemp("sources"))


@pytest.fixture(scope="module")
def lab():
    with Lab("install-sources", "condor", "none", SCANNER="stock") as lab:
        yield lab


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("version", PYTHONS)
def test_demo_install_and_a_real_pass(installed, lab, version, source):
    environment = installed.environment(version, source)
    arcscan = environment / "bin/arcscan"
    jobs = CondorJobs(lab, environment.name)
    success, failure = jobs.submit(["exit 0", "exit 3"])
    assert lab.run(environment / "bin/python", "-V").startswith(f"Python {version}.")
    assert lab.run(arcscan, "--version") == f"arcscan {__version__}\n"
    assert "uninstall" in lab.run(arcscan, "completion", "zsh")
    demo = json.loads(lab.run(arcscan, "demo", "--json"))["results"]
    assert (demo["succeeds"], demo["fails"]) == ("0", "3 Job failed with exit code 3")
    for name, files in installed.shipped.items():
        assert files_in(environment / "share/arcscan" / name) == files

    before = listing(lab)
    lab.run(arcscan, "install", "--systemd")
    try:
        lab.run("systemd-analyze", "verify", "arcscan.service")
        assert str(environment) in lab.run("head", "-1", f"{DATA}/scan-condor-job")
        jobs.wait_until_gone([success, failure])
        lab.run(f"{DATA}/scan-condor-job", *jobs.scanner[1:], "--once")
    finally:
        lab.run(arcscan, "uninstall")
    assert (success.result, failure.result) == ("0", "3 Job failed with exit code 3")
    assert listing(lab) == before


def test_the_sdist_has_what_builds_the_packages(installed):
    with tarfile.open(installed.sdist) as sdist:
        modes = {member.name.partition("/")[2]: member.mode for member in sdist}
    assert modes["packaging/build"] & 0o111
    assert {"Makefile", "packaging/arcscan.spec", "docs/installing.md"} <= modes.keys()
