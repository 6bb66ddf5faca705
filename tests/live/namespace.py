"""A private mount namespace for the scanner, so that a test goes on seeing the real files."""

import subprocess
from contextlib import suppress

import psutil

from tests.live.processes import family

_FUSE_OPTIONS = "rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions"


class Namespace:
    """Use it in a `with`. Its mounts end with it, even if the test is killed."""

    def __init__(self, lab=None):
        self._popen = lab.popen if lab else lambda *argv, **more: subprocess.Popen(argv, **more)
        self._started, self._mounted, self._served = [], {}, []

    def __enter__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._holder = self._popen("unshare", "--mount", "sh", "-c", "echo $$; exec cat", **pipes)
        self._enter = "nsenter", "--mount", "--target", str(int(self._holder.stdout.readline()))
        return self

    def __exit__(self, *_):
        for process in self._started:
            with suppress(psutil.NoSuchProcess):
                for each in family(psutil.Process(process.pid)) if process.poll() is None else ():
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
        for filesystem in self._served:
            filesystem.disconnect()
        for process in self._started:
            process.wait(30)
        self._holder.communicate(timeout=30)

    def popen(self, *argv, **options):
        self._started.append(self._popen(*self._enter, *map(str, argv), **options))
        return self._started[-1]

    def run(self, *argv, **options):
        assert self.popen(*argv, **options).wait(60) == 0, argv

    def cover(self, path, mode="755"):
        """Show a bare mount point there."""
        self.run("mount", "-t", "tmpfs", "-o", f"mode={mode}", "bare", path)

    def mount(self, filesystem, path=None):
        path, device = str(path or filesystem.real), filesystem.connect()
        mount = "mount", "--internal-only", "--no-canonicalize", "--no-mtab", "-t", "fuse"
        self.run(*mount, "-o", f"fd={device},{_FUSE_OPTIONS}", "slow", path, pass_fds=[device])
        filesystem.serve()
        self._mounted[path] = filesystem
        self._served.append(filesystem)
        return filesystem

    def unmount(self, path):
        """By force, as an operator must while files are open."""
        self.detach(path)
        self._mounted.pop(str(path)).disconnect()

    def detach(self, path):
        """Files that are open go on working."""
        self.run("umount", "--internal-only", "--no-canonicalize", "--no-mtab", "--lazy", path)
