"""A real schedd with many tracked jobs, on whose state any command can be timed."""

import os
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.live.condor_jobs import IDLE, CondorJobs
from tests.live.lab import Lab
from tests.live.processes import family, resident
from tests.waiting import wait_for

_FIRST_CLUSTER = 2_000_000
_HISTORY_FILE_BYTES = 20 << 20
_CONFIG = f"""
SCHEDD_CLUSTER_INITIAL_VALUE = {_FIRST_CLUSTER}
MAX_JOBS_PER_OWNER = 1000000
MAX_HISTORY_LOG = {10 * _HISTORY_FILE_BYTES}
MAX_SCHEDD_LOG = 1 GB
CONDOR_FSYNC = false
NUM_CPUS = 8
SCHEDD_INTERVAL = 300
PERIODIC_EXPR_INTERVAL = 3600
"""
_WRAPPER_DIAG = (
    "runtimeenvironments=\nnodename=node001.example.org\nProcessors=1\nWallTime=1.02s\n"
    "KernelTime=0.01s\nUserTime=0.80s\nCPUUsage=79%\nMaxResidentMemory=52000kB\n"
    "AverageResidentMemory=0kB\nAverageTotalMemory=0kB\nexitcode={}\n"
)
_SUBMISSION_LOG = "a line of the submission log, standing in for the job script\n" * 150


@contextmanager
def condor_pool(name, ended, layout=6, config="", more=""):
    """A Pool in which this many jobs have really run, after 60 MB of older history.

    `config` is more of HTCondor's configuration, and `more` of each queued job's description.
    """
    with Lab(name, arc="none", SCANNER="stock", CONDOR_EXTRA=_CONFIG + config) as lab:
        yield Pool(lab, ended, layout, more)


class Pool:
    """`jobs.scanner` is our command for its control directory, and `lab` is where to run it."""

    def __init__(self, lab, ended, layout, more):
        self.lab, self.jobs, self._more = lab, CondorJobs(lab, layout=layout), more
        self.queued, self._tracked, self._expected = [], set(), {}
        self._run([0])[0].status.unlink()
        self._pad_history()
        self.ended = self._run([3 if number % 10 == 9 else 0 for number in range(ended)])
        self._tracked = set(self.ended)
        for daemon in ("-negotiator", "-startd"):
            lab.run("condor_off", "-fast", daemon)

    def track(self, tracked, ended):
        """Make this many jobs INLRMS, of which `ended` have left the queue, which only grows."""
        missing = tracked - ended - len(self.queued)
        fresh = self.jobs.submit(["true"] * missing, f"{IDLE}\n{self._more}")
        self.queued += fresh
        self._tracked |= set(fresh)
        wanted = {*self.ended[:ended], *self.queued[: tracked - ended]}
        for job in self._tracked - wanted:
            job.status.unlink()
        for job in wanted - self._tracked:
            job.set_state("INLRMS")
        self._tracked = wanted
        self._expected = {job: str(job.code) for job in self.ended[:ended]}
        self.restore()

    def take_queued(self):
        """A tracked job in the queue, for the caller to end and clear away."""
        job = self.queued.pop(0)
        self._tracked.remove(job)
        return job

    def queries(self):
        """So far. The schedd forks to answer each one, and logs that."""
        log = self.lab.outside("/srv/condor/log/SchedLog")
        return log.read_bytes().count(b"Number of Active Workers")

    @contextmanager
    def scanning(self, *flags):
        """Our resident scanner, once it has made its first pass."""
        queries, log = self.queries(), self.lab.state / "log/ours"
        with resident(self.lab, *self.jobs.scanner, *flags, log=log) as scanner:
            wait_for(lambda: self.queries() > queries and not query_of(scanner), 60, every=0.2)
            time.sleep(2)
            yield scanner

    def restore(self):
        """Undo a scanner's work."""
        for job in self._expected:
            restore(job, job.code)
        os.sync()

    def check(self):
        """Exactly the ended jobs have a result, each with its exit code."""
        results = {job: job.result.split()[0] for job in self._tracked if job.result}
        assert results == self._expected, f"{len(results)} results for {len(self._expected)} jobs"

    def _run(self, codes):
        jobs = self.jobs.submit([f"exit {code}" for code in codes])
        for job, code in zip(jobs, codes):
            job.code = code
        self.jobs.wait_until_gone(jobs, 120 + len(jobs))
        return jobs

    def _pad_history(self):
        """Fills the history and two rotations, a day apart, with copies of its one real record."""
        history = self.jobs.history
        record = history.read_text()
        count = _HISTORY_FILE_BYTES // len(record)
        ended_at = record.partition("\nEnteredCurrentStatus = ")[2].partition("\n")[0]
        cluster = record.partition("\nClusterId = ")[2].partition("\n")[0]
        for days in (2, 1, 0):
            then = int(ended_at) - days * 86400 - 3600
            suffix = time.strftime(".%Y%m%dT%H%M%S", time.gmtime(then)) if days else ""
            old = record.replace(ended_at, str(then))
            first = _FIRST_CLUSTER - (days + 1) * count
            with open(f"{history}{suffix}", "a") as file:
                file.writelines(old.replace(cluster, str(first + n)) for n in range(count))
            os.utime(file.name, (then, then))


def query_of(scanner):
    """The child that is asking the schedd, if there is one. It alone loads the bindings."""
    for process in family(scanner):
        with suppress(OSError):
            if "htcondor2" in Path(f"/proc/{process.pid}/maps").read_text():
                return process
    return None


def restore(job, code):
    """Put an ended job's files back as a scanner first finds them."""
    for kind in ("lrms_done", "lrms_job"):
        job.path(kind).unlink(missing_ok=True)
    job.write(job.path("errors"), _SUBMISSION_LOG)
    job.write(job.diag, _WRAPPER_DIAG.format(code))
