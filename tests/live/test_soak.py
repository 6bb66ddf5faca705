"""Many endings on a real schedd that is killed and restarted at random. `make soak` runs 50,000."""

import os
import random
import re
import shutil
import statistics
import threading
import time
from collections import Counter

from tests.live.condor_jobs import IDLE, CondorJobs
from tests.live.lab import Lab
from tests.live.processes import family, heap_mb, resident
from tests.waiting import wait_for

ENDINGS = int(os.environ.get("SOAK_ENDINGS", "1500"))
ROUND = min(ENDINGS // 10, 1000)
POOL = """
MAX_HISTORY_LOG = 3000000
MAX_HISTORY_ROTATIONS = 20
CONDOR_FSYNC = false
MASTER_BACKOFF_CONSTANT = 1
MASTER_BACKOFF_CEILING = 1
DAEMON_LIST = MASTER COLLECTOR SCHEDD STARTD
"""


class Arex(threading.Thread):
    """A-REX's side: when kicked, it takes the result and clears the job away."""

    def __init__(self, site):
        super().__init__(daemon=True)
        self.jobs, self.results = {}, {}
        os.mkfifo(site.control / "gm.fifo")
        self._fifo = os.open(site.control / "gm.fifo", os.O_RDWR)

    def run(self):
        unread = b""
        while True:
            *ids, unread = (unread + os.read(self._fifo, 1 << 16)).split(b"\0")
            for grid_id in map(bytes.decode, ids):
                if grid_id not in self.results:
                    self._take(grid_id)

    def _take(self, grid_id):
        job = wait_for(lambda: self.jobs.get(grid_id), 120)
        taken = job.result, job.errors.count("Result:"), job.diag.read_text().count("# arcscan: b")
        for path in job.status, job.diag, job.comment:
            path.unlink()
        for kind in "lrms_done", "local", "grami", "errors":
            job.path(kind).unlink()
        shutil.rmtree(job.session, ignore_errors=True)
        self.results[grid_id] = taken


def test_every_job_is_finished_once_and_rightly(tmp_path):
    chance = random.Random(1)
    with Lab("soak", arc="none", CONDOR_EXTRA=POOL) as lab:
        jobs = CondorJobs(lab)
        arex, expected, samples, restarts = Arex(jobs.site), {}, [], 0
        arex.start()
        bystanders = jobs.submit(["true"] * 50, IDLE)
        with resident(lab, *jobs.scanner, "--interval", "2", log=tmp_path / "log") as scanner:
            for number in range(ENDINGS // ROUND):
                codes = [chance.randrange(4) for _ in range(ROUND // 10)]
                marked = f"+Round = {number}\nhold = true\n"
                # These run on the schedd's own host, which is far quicker than through a slot.
                ran = jobs.submit(
                    [f"exit {code}" for code in codes], marked + "universe = scheduler"
                )
                removed = jobs.submit(["true"] * (ROUND - len(ran)), f"+Round = {number}\n{IDLE}")
                arex.jobs.update({job.id: job for job in ran + removed})
                for job, code in zip(ran, codes):
                    expected[job.id] = f"{code} Job failed with exit code {code}" if code else "0"
                for job in removed:
                    expected[job.id] = f"-1 RemoveReason: round {number} (by user condor)"
                ours = f"Round == {number} && JobUniverse"
                lab.run("condor_release", "-constraint", f"{ours} == 7")
                lab.run("condor_rm", "-reason", f"round {number}", "-constraint", f"{ours} == 5")
                if chance.random() < 0.4:
                    restarts += 1
                    time.sleep(chance.random())
                    lab.call("master_crash")
                wait_for(lambda: len(arex.results) == len(expected), 300, "the round", 0.1)
                samples.append(at_rest(scanner))

        assert arex.results == {grid_id: (line, 1, 1) for grid_id, line in expected.items()}
        logged = Counter(re.findall(r"job: (\w{54}) \d+ -?\d", (tmp_path / "log").read_text()))
        assert logged == Counter(expected.keys())
        assert not any(job.result for job in bystanders) and restarts
        early, late = samples[2 : len(samples) // 2], samples[-3:]
        memory = [statistics.median(mb for mb, _ in part) for part in (early, late)]
        descriptors = [min(count for _, count in part) for part in (early, late)]
        print(f"\n{len(expected)} endings, {restarts} restarts, MB {memory}, fds {descriptors}")
        assert memory[1] < memory[0] + 3 and descriptors[1] <= descriptors[0]


def at_rest(scanner):
    """(MB, descriptors) at a moment when it has only one worker and the store's writer."""

    def sample():
        before = family(scanner)
        figures = sum(map(heap_mb, before)), scanner.num_fds()
        return len(before) == 3 and family(scanner) == before and figures

    return wait_for(sample, 60)
