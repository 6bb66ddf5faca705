"""What needs root: other users' files, real mounts, systemd's checks, and fork under A-REX."""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from scanner.passes import workers
from tests.live.lab import JOB_UID, Lab
from tests.live.processes import family, resident
from tests.site import Site
from tests.waiting import wait_for

GONE = "4194305"  # above the highest pid
ETC = Path(__file__).parents[2] / "etc"
POOL_ACCOUNT = 7500  # with no entry in /etc/passwd


@pytest.fixture(scope="module")
def lab():
    with Lab("root", system="fork") as lab:
        yield lab


@pytest.fixture
def site(lab, request):
    root = f"/srv/{re.sub('[^a-z0-9]', '', request.node.name)[-40:]}"
    return Site(lab.outside(root), owner=JOB_UID, seen_as=root)


def scanner_for(site):
    return "scan-fork-job", "--config", f"{site.seen_as}/arc.conf"


def test_fork_jobs_under_arex(lab):
    jobs = [lab.arcsub(script) for script in ("sleep 3", "exit 3", "sleep 600", "sleep 600")]
    jobs[2].batch_id()
    jobs[2].cancel()
    lab.run("kill", "-KILL", jobs[3].batch_id())
    results = [job.result() for job in jobs]
    assert results[:2] == ["0", "3 Job failed with exit code 3"]
    assert results[2:] == ["-1 Job was cancelled", "-1 Job died unexpectedly"]
    assert re.search(r"Used WallTime: [3-9]", jobs[0].accounting())


class TestTrust:
    @pytest.fixture
    def secret(self, site):
        """Root's files, in a directory that looks like a job's."""
        (site.root / "private").mkdir()
        names = ".diag", ".comment", "/.diag", "/private.diag"
        paths = [Path(f"{site.root}/private{name}") for name in names]
        for path in paths:
            path.write_text("exitcode=42\nthe secret\n")
            path.chmod(0o660)  # root's group must not be lent either
        yield f"{site.seen_as}/private"
        assert [path.read_text() for path in paths] == ["exitcode=42\nthe secret\n"] * 4

    def test_a_forged_session_directory_lends_nothing(self, lab, site, secret):
        job = site.add("forged", GONE)
        job.write(job.path("local"), job.path("local").read_text() + f"sessiondir={secret}\n")
        lab.run(*scanner_for(site), "--once", "--accounting-wait", "0")
        assert job.result == "-1 Job died unexpectedly" and "the secret" not in job.errors

    def test_a_linked_session_directory_lends_nothing(self, lab, site, secret):
        job = site.add("private", GONE)
        job.session.rmdir()
        job.session.symlink_to(secret)
        lab.run(*scanner_for(site), "--once")
        assert job.result == "-1 Job died unexpectedly"
        assert "the secret" not in job.errors + job.diag.read_text()

    @pytest.mark.parametrize("named", ["{secret}.diag", "/proc/self/maps", "/proc/self/environ"])
    def test_a_path_in_the_grami_lends_nothing(self, lab, site, secret, named):
        job = site.add("grami", GONE, grami=f"joboption_stdout={named.format(secret=secret)}\n")
        read = (
            "import sys; from scanner.cli.context import SiteContext as C;"
            "sys.stdout.buffer.writelines(C(sys.argv[1]).job_file('grami', 'joboption_stdout'))"
        )
        assert lab.attempt("python", "-c", read, f"{site.seen_as}/arc.conf").stdout == ""
        job.write(job.path("grami"), f"joboption_stdout={site.seen_as}/arc.conf\n")
        assert "[lrms]" in lab.run("python", "-c", read, f"{site.seen_as}/arc.conf")

    def test_each_owner_is_served_as_itself_and_keeps_its_files(self, lab, site):
        jobs = []
        for site.owner in JOB_UID, POOL_ACCOUNT, POOL_ACCOUNT + 1:
            jobs.append(site.add(f"job{site.owner}", GONE, diag="exitcode=0\n"))
            jobs[-1].path("errors").unlink()
        thief = site.add("thief", GONE)
        stolen = f"sessiondir={site.seen_as}/session/{jobs[0].id}\n"
        thief.write(thief.path("local"), thief.path("local").read_text() + stolen)
        lab.run(*scanner_for(site), "--once")
        assert [job.result for job in jobs] == ["0"] * 3 and thief.result.startswith("-1")
        for job in jobs:
            assert job.diag.read_text().count("LRMSExitcode=0") == 1
            assert f"job{job.path('errors').stat().st_uid}" == job.id

    def test_a_session_root_that_only_a_supplementary_group_may_enter(self, lab, site):
        lab.run("sh", "-c", "echo vo:x:7600:grid01 >> /etc/group")
        job = site.add("member", GONE, diag="exitcode=0\n")
        os.chown(site.sessions, 0, 7600)
        site.sessions.chmod(0o710)
        lab.run(*scanner_for(site), "--once")
        assert job.result == "0"

    def test_a_root_squashed_session_directory(self, lab, site):
        """In a user namespace, root has no power over files whose group is not mapped."""
        job = site.add("squashed", GONE, diag="exitcode=0\n")
        for path in site.sessions, job.diag, job.comment:
            os.chown(path, JOB_UID, 20000)
            path.chmod(0o700)
        script = f'echo; read _; exec sh -c \'! cat {site.seen_as}/session/*.diag && "$@"\' - "$@"'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        entry = lab.popen(
            "unshare", "-U", "sh", "-c", script, "-", *scanner_for(site), "--once", **pipes
        )
        entry.stdout.readline()
        inside = family(psutil.Process(entry.pid))[-1]
        for kind in "uid", "gid":
            Path(f"/proc/{inside.pid}/{kind}_map").write_text("0 0 10000\n")
        entry.communicate(b"\n", 60)
        assert (entry.returncode, job.result, job.usage["lrmsexitcode"]) == (0, "0", "0")

    def test_an_ordinary_users_scanner_takes_only_that_users_jobs(self, lab, site):
        own = site.add("own", GONE, diag="exitcode=0\n")
        site.give(site.control)
        site.owner = POOL_ACCOUNT
        other = site.add("other", GONE, diag="exitcode=0\n")
        for path in other.status, other.path("local"), other.diag:
            path.chmod(0o666)
        lab.run(*scanner_for(site), "--once", user="grid01")
        assert (own.result, other.result) == ("0", None)


@contextmanager
def hanging(lab, *directories):
    """Covers each with a FUSE filesystem whose server never answers."""
    script = """for d; do exec {fd}<>/dev/fuse
        mount -i -t fuse -o fd=$fd,rootmode=40000,user_id=0,group_id=0,allow_other hang "$d" || exit
    done; echo; read _; umount -i -l -c "$@" """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = lab.popen("bash", "-c", script, "-", *directories, **pipes)
    assert server.stdout.readline()
    try:
        yield
    finally:
        server.communicate(b"\n", 30)


def test_a_session_directory_that_hangs_delays_only_its_own_jobs(lab, site, tmp_path):
    def ended(name):
        return site.add(name, GONE, diag="exitcode=0\n")

    def elsewhere(name):
        job = ended(name)
        local = job.path("local").read_text().replace("/session/", "/nfs/")
        job.diag.rename(site.root / "nfs" / job.diag.name)
        job.write(job.path("local"), local)
        return job

    (site.root / "nfs").mkdir()
    stuck = [ended("stuck")]
    for number in range(60):
        site.owner = POOL_ACCOUNT + number % 10
        stuck.append(elsewhere(f"nfs{number}"))
    site.owner = JOB_UID
    mounts = f"{site.seen_as}/nfs", f"{site.seen_as}/session/stuck"
    with ExitStack() as mounted, ExitStack() as running:
        mounted.enter_context(hanging(lab, *mounts))
        scanner = running.enter_context(resident(lab, *scanner_for(site), log=tmp_path / "log"))
        most_processes, until = 0, time.monotonic() + 2.5 * workers.DEADLINE_S
        while time.monotonic() < until:
            job = ended(f"fine{time.monotonic_ns()}")
            wait_for(lambda job=job: job.result == "0", workers.DEADLINE_S - 1)
            most_processes = max(most_processes, len(family(scanner)))
        assert not any(job.result for job in stuck)
        assert most_processes <= len(stuck) + 4
        assert "gave no answer" in (tmp_path / "log").read_text()
        mounted.close()
        wait_for(lambda: all(job.result == "0" for job in stuck), 60)
        wait_for(lambda: len(family(scanner)) == 3)  # with one worker and the store's writer


@pytest.mark.parametrize("full", ["control", "session"])
def test_a_really_full_disk(lab, site, full):
    job = site.add("job", GONE, diag="filler=" + "x" * 4070 + "\nexitcode=3\n")
    where = f"{site.seen_as}/{full}"
    scan = " ".join([*scanner_for(site), "--once"])
    lab.run(
        "unshare", "-m", "sh", "-ec",
        f"""cp -a {where} {where}.copy; mount -t tmpfs -o size=200k small {where}
        cp -a {where}.copy/. {where}; ! cat /dev/zero > {where}/filler
        {scan} && exit 1; {scan} && exit 1; test ! -e {site.seen_as}/control/job.job.lrms_done
        rm {where}/filler; {scan}; cp -a {where}/. {where}.copy; umount {where}
        cp -a {where}.copy/. {where}""",
    )  # fmt: skip
    assert job.result == "3 Job failed with exit code 3"
    assert job.errors.count("begin result") == job.diag.read_text().count("arcscan: begin") == 1
    assert not list(site.control.glob("*.draft"))


def test_the_unit_passes_systemds_own_check(tmp_path):
    command = Path(sys.executable).with_name("arcscan")
    unit = tmp_path / "arcscan.service"
    unit.write_text((ETC / unit.name).read_text().replace("/usr/bin/arcscan", str(command)))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, "arcscan" in done.stderr) == (0, False), done.stderr


def test_the_units_capabilities_are_enough(lab, site):
    listed = re.search("CapabilityBoundingSet=(.*)", (ETC / "arcscan.service").read_text())[1]
    kept = ",".join(["-all", *(f"+{name[4:].lower()}" for name in listed.split())])
    job = site.add("job", GONE, diag="exitcode=0\n")
    job.path("errors").unlink()
    lab.run("setpriv", f"--bounding-set={kept}", *scanner_for(site), "--once")
    assert (job.result, job.usage["lrmsexitcode"]) == ("0", "0")
