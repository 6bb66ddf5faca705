"""A pass that meets a kill, or a full disk, at a chosen write."""

import errno
import fcntl
import mmap
import os
import shutil
import signal

from tests.scripted import ScriptedSite

ID = "abcdefghi123"
WRITES = ("open", "write", "ftruncate", "fdatasync", "rename", "unlink")
WRAPPER = "nodename=n1\nLRMSStartTime=20270115100000Z\nLRMSEndTime=20270115100010Z\nexitcode=3"


def fresh_site(root, monkeypatch, ending, returned):
    shutil.rmtree(root, ignore_errors=True)
    site = ScriptedSite(root, monkeypatch)
    job = site.ended(ID, ending=ending, accepted_at=1_800_000_000)
    diag = job.session / f"{ID}.diag" if returned else job.diag
    job.write(diag, WRAPPER)
    os.utime(diag, (1_800_000_010, 1_800_000_010))
    job.write(job.comment, "output\n")
    return site, job


def scan_with_fault(site, at_write, fault):
    """Returns whether the pass got as far as that write. The count is shared with its worker."""
    count = mmap.mmap(-1, 1)

    def faulty(name, real):
        def call(target, *rest, **options):
            creates = name != "open" or rest[0] & os.O_CREAT
            path = os.readlink(f"/proc/self/fd/{target}") if isinstance(target, int) else target
            if creates and str(path).startswith(str(site.root)):
                count[0] += 1
                if count[0] == at_write and name == "write":
                    real(target, rest[0][: len(rest[0]) * 2 // 3])
                if count[0] == at_write and fault == "kill":
                    os.killpg(0, signal.SIGKILL)
                if count[0] >= at_write and name not in ("unlink", "ftruncate"):
                    raise OSError(errno.ENOSPC, "No space left on device")
            return real(target, *rest, **options)

        return call

    pid = os.fork()
    if pid == 0:
        status = 70
        try:
            os.setpgid(0, 0)
            for name in WRITES:
                setattr(os, name, faulty(name, getattr(os, name)))
            status = site.scan()
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    for path in site.control.glob("*.lock"):
        with open(path, "r+") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)  # a killed worker holds its job until it has gone
    is_unfinished = len(list(site.control.glob("*.lrms_done"))) < len(site.records)
    assert status in (int(is_unfinished), -signal.SIGKILL)
    return count[0] >= at_write
