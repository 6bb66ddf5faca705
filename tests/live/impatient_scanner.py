"""A program: scan-fork-job, but a file hangs after two seconds, and the queue can be slow or hold.

$QUEUE names a file of JSON: {"delay_s": SECONDS, "held": [GRID_ID...]}.
"""

import json
import os
import sys
import time
from pathlib import Path

from backends import registry
from backends.base import Listed, State
from backends.fork.backend import ForkBackend
from scanner.arc import overlap
from scanner.cli.scan import fork
from scanner.passes import workers


class Told(ForkBackend):
    def queue(self, jobs):
        told = json.loads(Path(os.environ["QUEUE"]).read_text())
        time.sleep(told["delay_s"])
        return dict.fromkeys(told["held"], Listed(State.HELD, "no such file"))


if __name__ == "__main__":
    workers.DEADLINE_S = overlap.DEADLINE_S = 2
    registry.BACKENDS["fork"] = "__main__:Told"
    sys.exit(fork())
