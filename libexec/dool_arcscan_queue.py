"""A dool plugin with the counts of `arcscan condor queue`: `dool --arcscan-queue`.

Copy it to ~/.dool/ or /usr/share/dool/. It runs $ARCSCAN, or else `arcscan` from PATH.
"""

# dool executes this text among its own globals, so the methods import what they need themselves.


class dool_plugin(dool):  # noqa: F821
    def __init__(self):
        self.name = "condor queue"
        self.vars = ("jobs", "idle", "running", "held")
        self.nick = ("jobs", "idle", "run", "held")
        self.type = "d"
        self.width = 6
        self.scale = 1

    def check(self):
        """Start one arcscan for the whole run, so that a slow schedd never holds dool up."""
        import atexit
        import os
        import select
        import subprocess

        self.interval_s = max(op.delay, 1)  # noqa: F821
        self.patience_s = 10
        command = [os.environ.get("ARCSCAN", "arcscan"), "condor", "queue", "--json"]
        command += ["--interval", str(self.interval_s), "--timeout", str(self.patience_s)]
        self.child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        atexit.register(self.child.terminate)
        os.set_blocking(self.child.stdout.fileno(), False)
        self.counts, self.heard_at, self.unread = {}, 0, b""
        select.select([self.child.stdout], [], [], self.patience_s)
        self.listen()
        if not self.counts and self.ended:
            raise Exception("`" + " ".join(command[:3]) + "` fails; run it to see why")

    def listen(self):
        import json
        import time

        received = self.child.stdout.read()  # None if there is nothing yet
        self.ended = received == b""
        *lines, self.unread = (self.unread + (received or b"")).split(b"\n")
        if lines:
            self.counts, self.heard_at = json.loads(lines[-1]), time.monotonic()
        elif self.ended or time.monotonic() - self.heard_at > self.interval_s + self.patience_s:
            self.counts = {}

    def extract(self):
        self.listen()
        for name in self.vars:
            count = self.counts.get(name)
            self.val[name] = -1 if count is None else count  # dool shows -1 as a dash
