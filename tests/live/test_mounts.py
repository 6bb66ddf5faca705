"""Filesystems that fail, fill, go away and come back, and a name service that does."""

import errno
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.live.slow_filesystem import Error, Hang, SlowFilesystem
from tests.live.troubled_site import INSTALLED, STARTED, assert_whole, of


class TestSessionRoot:
    def test_its_jobs_outwait_the_usual_bound_while_it_is_not_mounted(self, troubled):
        jobs = troubled.ended(5)
        troubled.namespace.cover(troubled.sessions, "1777")
        troubled.start("--accounting-wait", "0")
        troubled.wait_until(lambda: "is it mounted?" in troubled.log)
        assert not any(job.result for job in jobs)
        troubled.namespace.mount(SlowFilesystem(troubled.sessions))
        troubled.succeed(jobs)

    @pytest.mark.parametrize("bare_mode", ["755", "1777"])
    @pytest.mark.parametrize("returned", [False, True])
    def test_it_is_unmounted_between_reading_a_diag_and_completing_it(
        self, troubled, bare_mode, returned
    ):
        jobs, sessions = troubled.ended(), troubled.slow(troubled.sessions, bare_mode)
        if returned:
            jobs[0].diag.rename(jobs[0].session / ".diag")
            troubled.sessions.chmod(0o1777)
        sessions.fault = of(jobs, Hang(), "read", suffix=".diag")
        scanner = troubled.start("--once", program=INSTALLED)
        troubled.wait_until(lambda: sessions.hanging)
        troubled.namespace.detach(troubled.sessions)
        sessions.heal()
        assert scanner.wait(60) == 1 and jobs[0].result is None
        sessions.disconnect()
        troubled.namespace.mount(sessions)
        assert troubled.once() == 0
        assert_whole(jobs)

    def test_a_full_one_holds_results_back_only_for_the_wait(self, troubled, tmp_path):
        failed, lucky = troubled.ended(diag=""), troubled.ended()
        shutil.copytree(troubled.sessions, tmp_path / "copy")
        fill = (
            'mount -t tmpfs -o size=64k,mode=755 full "$1"; cp -r "$2"/. "$1"; '
            'chown -R "$3" "$1"/*; ! cat /dev/zero >"$1/output"'
        )
        words = troubled.sessions, tmp_path / "copy", troubled.owner
        troubled.namespace.run("sh", "-ec", fill, "sh", *words, stderr=subprocess.DEVNULL)
        assert troubled.once() == 1
        assert (failed[0].result, lucky[0].result) == (None, "0")  # its diag's page had room
        assert troubled.once("--accounting-wait", "0") == 0
        assert failed[0].result == "-1 Job died unexpectedly"
        assert "No space left on device" in failed[0].errors


class TestErrors:
    def test_none_at_any_step_changes_a_result(self, troubled):
        """Each job has one kind of error at one operation on one file. One job has none."""
        control, sessions = (troubled.slow(each) for each in (troubled.control, troubled.sessions))
        reads, writes = ["lookup", "open", "read"], ["write", "fsync"]
        places = [(name, each) for name in (".status", ".local", ".grami") for each in reads]
        places += [(name, each) for name in (".diag", ".errors") for each in reads + writes]
        places += [(".draft", each) for each in ("create", *writes)] + [(".comment", "open")]
        errors = Error(), Error(errno.ESTALE), Error(errno.EDQUOT, torn=True), Error(done=True)
        cases = [(*place, error) for place in places for error in errors]
        calm, *jobs = troubled.ended(len(cases) + 1, STARTED + "WallTime=3599.0s\n")
        for job in calm, *jobs:
            os.utime(job.diag, (time.time() // 1000 * 1000,) * 2)
        faults = [of([job], e, op, suffix=name) for job, (name, op, e) in zip(jobs, cases)]

        def fault(*request):
            return next(filter(None, (each(*request) for each in faults)), None)

        control.fault = sessions.fault = fault
        assert troubled.once() == 1
        assert calm.result.startswith("271 job killed: wall")
        assert [case for job, case in zip(jobs, cases) if job.result] == []
        control.heal()
        sessions.heal()
        assert troubled.once() == 0
        for job, case in zip(jobs, cases):
            assert (job.result, job.usage) == (calm.result, calm.usage), case
            assert job.errors.count("Result:") == 1, case


class TestControlDirectory:
    @pytest.mark.parametrize("number", [errno.EIO, errno.EACCES], ids=errno.errorcode.get)
    def test_the_scanner_outlasts_a_server_that_refuses_everything(self, troubled, number):
        control, jobs = troubled.slow(troubled.control, cache_s=0), troubled.ended()
        troubled.start()
        troubled.succeed(jobs)
        control.fault = lambda operation, path: Error(number)
        jobs = troubled.ended(3)
        troubled.wait_until(lambda: "cannot scan" in troubled.log)
        control.heal()
        troubled.succeed(jobs)

    @pytest.mark.parametrize(("operation", "name"), [("read", ".local"), ("fsync", ".errors")])
    def test_nothing_is_read_from_its_bare_mount_point_or_left_there(
        self, troubled, operation, name
    ):
        (job,) = jobs = troubled.ended(diag=STARTED + "WallTime=3599.0s\n")
        control, opened = troubled.slow(troubled.control), []

        def hang_in_the_worker(*request):
            opened.append(request)
            is_worker = opened.count(("open", str(job.path("local")))) > 2  # after the survey
            return is_worker and of(jobs, Hang(), operation, suffix=name)(*request)

        control.fault = hang_in_the_worker
        scanner = troubled.start("--once", program=INSTALLED)
        troubled.wait_until(lambda: control.hanging)
        troubled.namespace.detach(troubled.control)
        control.heal()
        assert scanner.wait(60) == 1
        assert job.usage.get("lrmsexitcode", "271") == "271"
        troubled.namespace.run("test", "!", "-e", job.path("lrms_done"))

    def test_it_goes_on_after_a_fail_over_and_after_a_remount(self, troubled):
        control, jobs = troubled.slow(troubled.control, latency_s=0.002), troubled.ended(60)
        troubled.start()
        troubled.wait_until(lambda: any(job.result for job in jobs))
        control.fail_over()
        troubled.succeed(jobs)
        jobs = troubled.ended(60)
        troubled.wait_until(lambda: any(job.result for job in jobs))
        troubled.namespace.unmount(troubled.control)
        time.sleep(1.5)  # a pass over the bare mount point
        troubled.namespace.mount(control)
        troubled.succeed(jobs + troubled.ended())
        troubled.start()
        troubled.wait_until(lambda: "standing by" in troubled.log)


class TestNameService:
    OWNERS = range(7101, 7111)

    @pytest.fixture
    def names(self, troubled):
        """The accounts come from a slow filesystem, and only their group reaches the sessions."""
        directory, members = troubled.root / "names", [f"pool{uid}" for uid in self.OWNERS]
        accounts = "".join(f"pool{uid}:x:{uid}:{uid}::/:/bin/sh\n" for uid in self.OWNERS)
        directory.mkdir()
        names = SlowFilesystem(directory)
        troubled.namespace.mount(names)
        for name, more in ("passwd", accounts), ("group", f"grid:x:7100:{','.join(members)}\n"):
            (directory / name).write_text(Path("/etc", name).read_text() + more)
            troubled.namespace.run("mount", "--bind", directory / name, f"/etc/{name}")
        os.chown(troubled.sessions, 0, 7100)
        troubled.sessions.chmod(0o750)
        return names

    @pytest.mark.parametrize("fault", [Error(), Hang()], ids=["fails", "hangs"])
    def test_a_job_waits_for_its_groups(self, troubled, names, fault):
        jobs = troubled.ended(4, owners=self.OWNERS[:2])
        names.fault = lambda operation, path: path.endswith("group") and fault
        troubled.start()
        troubled.wait_until(lambda: "will be tried again" in troubled.log)
        assert not any(job.result for job in jobs)
        names.heal()
        troubled.succeed(jobs)

    def test_a_slow_one_is_asked_once_for_each_account(self, troubled, names):
        jobs, asked = troubled.ended(200, owners=self.OWNERS), []
        names.latency_s = 0.05
        names.fault = lambda *request: asked.append(request)
        assert troubled.once() == 0
        assert_whole(jobs)
        assert asked.count(("open", f"{names.real}/group")) == len(self.OWNERS)
