"""Jobs from arcsub, through a real A-REX and a real HTCondor, and back. One class for each ARC."""

import re

import pytest

from tests.live.lab import Lab
from tests.waiting import wait_for

POOL = """
JOB_TRANSFORM_NAMES = site runtime
JOB_TRANSFORM_site = SET SiteScaling 1.25
JOB_TRANSFORM_runtime = SET SiteRuntime ifThenElse(JobDescription =?= "overdue", 6, 86400)
use POLICY : HOLD_IF_RUNTIME_EXCEEDS(SiteRuntime)
TOO_LARGE = JobDescription =?= "large" && ResidentSetSize > 50 * 1024
HELD_TOO_LONG = JobStatus == 5 && time() - EnteredCurrentStatus > 2
SYSTEM_PERIODIC_REMOVE = JobDescription =?= "unwanted" || $(TOO_LARGE) || $(HELD_TOO_LONG)
"""
BURN = "perl -e 'do { $i++ for 1..1e5 } while (times)[0] < %d'"
EAT = "perl -e '$x = q(a); $x x= %d << 20; sleep %d'"
WALL = '(walltime="%d seconds")'
PILOT_SUMMARY = """=== XML description of glidein activity ===
<OSGTestResult id="glidein_startup.sh"><result><status>ERROR</status>
<metric name="TestID">check_disk.sh</metric><metric name="failure">WN_Resource</metric></result>
<detail>Too little space</detail></OSGTestResult>
=== End XML description of glidein activity ==="""
JOBS = {
    "exit0": (f"{BURN % 2}; {EAT % (40, 1)}", ""),
    "exit5": ("exit 5", ""),
    "wall": ("sleep 600", WALL % 8),
    "cput": (BURN % 600, '(cputime="3 seconds")' + WALL % 600),
    "vmem": (EAT % (300, 600), '(memory="100")'),
    "multicore": (EAT % (200, 600), '(count="4")(memory="100")' + WALL % 12),
    "cancelled": ("sleep 600", ""),
    "evicted": ("sleep 600", ""),
    "policy": ("sleep 600", '(jobname="unwanted")'),
    "site memory": (EAT % (100, 600), '(jobname="large")(memory="500")'),
    "site runtime": ("sleep 600", '(jobname="overdue")'),
    "pilot": (f"cat <<'END'\n{PILOT_SUMMARY}\nEND\nexit 1", ""),
    "survivor": ("sleep 600", ""),
}


class OnAComputeElement:
    arc = None

    @pytest.fixture(scope="class")
    @classmethod
    def lab(cls):
        quick_information = "wakeupperiod = 10"
        name = f"condor-ce-{cls.arc}"
        with Lab(name, arc=cls.arc, CONDOR_EXTRA=POOL, AREX_EXTRA=quick_information) as lab:
            yield lab

    @pytest.fixture(scope="class")
    @classmethod
    def jobs(cls, lab):
        jobs = {name: lab.arcsub(*description) for name, description in JOBS.items()}
        for name in "cancelled", "evicted":
            log = jobs[name].session / "log"
            wait_for(lambda log=log: log.exists() and "Job executing" in log.read_text(), 180)
        jobs["cancelled"].cancel()
        lab.run("condor_vacate_job", jobs["evicted"].batch_id())
        return jobs

    @pytest.mark.parametrize(
        ("name", "line"),
        [
            ("exit0", "0"),
            ("exit5", "5 Job failed with exit code 5"),
            ("wall", r"271 job killed: wall; used \d+ s, requested 8 s"),
            ("cput", r"271 job killed: cput; used \d+ s, requested 3 s"),
            ("vmem", r"271 job killed: vmem; used \d+ MB, requested 100 MB.*"),
            ("multicore", r"271 job killed: wall; used \d+ s, requested 12 s"),
            ("cancelled", r"-1 RemoveReason: via condor_rm \(by user grid01\)"),
            ("evicted", r"-1 Job was evicted on ce\.lab\.test.*"),
            ("policy", r"-1 RemoveReason: .*unwanted.*\(removed by the site's policy\)"),
            ("site memory", r"271 job killed: vmem; used \d+ MB, .*ResidentSetSize > 50 \* 1024.*"),
            ("site runtime", r"271 job killed: wall; held: Error from .*: runtime exceeded max.*"),
        ],
    )
    def test_the_result_reaches_the_user(self, jobs, name, line):
        job = jobs[name]
        assert re.fullmatch(line, job.result()), job.result()
        code, _, message = job.result().partition(" ")
        if name == "exit0":
            assert job.finish() == "" and "State: Finished" in job.arcstat()
        elif name == "cancelled":
            assert "State: Killed" in job.arcstat()
        else:
            assert f"Job Error: LRMS error: ({code}) {message}" in job.arcstat()

    def test_the_usage_reaches_arcstat_and_the_accounting(self, jobs):
        job = jobs["exit0"]
        job.finish()
        shown, accounted = job.arcstat(), job.accounting()
        assert int(re.search(r"Used CPU Time: (\d+) second", shown)[1]) >= 2
        assert int(re.search(r"Used Memory: (\d+)", shown)[1]) >= 40
        assert re.search(r"Used Wall Time: [1-9]", shown)
        assert 2 <= int(re.search(r"Used CPUTime: (\d+)", accounted)[1]) < 30
        assert float(re.search(r"Max physical memory: ([\d.]+)[KM]", accounted)[1]) >= 40
        assert "Used CPUs: 1 on 1 node" in accounted
        assert "Used CPUs: 4 on 1 node" in jobs["multicore"].accounting()

    def test_a_sites_own_attribute_arrives_in_the_errors_file(self, jobs):
        jobs["exit0"].finish()
        assert "SiteScaling = 1.25" in jobs["exit0"].read("errors").splitlines()

    def test_a_failed_pilot_says_why(self, jobs):
        assert jobs["pilot"].result() == "1 Job failed with exit code 1"
        assert re.search(
            r"Finding: .*check_disk.sh.*Too little space", jobs["pilot"].read("errors")
        )

    def test_it_follows_arcs_logrotate_file_and_ends_with_a_killed_arex(self, lab, jobs):
        log = lab.outside("/srv/log/job.helper.errors")
        for name in JOBS.keys() - {"survivor"}:
            jobs[name].finish()
            assert log.read_text().count(jobs[name].id) == 1
        (first,) = self.scanners(lab)
        rules = lab.run("sh", "-c", "cat /etc/logrotate.d/*arc-arex")
        lab.outside("/srv/rotate").write_text(rules.replace("/var/log/arc", "/srv/log"))
        lab.call("logrotate", "--force", "--state", "/srv/rotated", "/srv/rotate")
        assert log.with_suffix(".errors.1").exists()
        wait_for(lambda: lab.run("readlink", f"/proc/{first}/fd/2").strip().endswith(".errors"))
        lab.run("condor_rm", "-reason", "node drained", jobs["survivor"].batch_id())
        assert jobs["survivor"].result() == "-1 RemoveReason: node drained (by user condor)"
        assert jobs["survivor"].id in log.read_text()
        assert self.scanners(lab) == [first]

        lab.run("sh", "-c", "kill -KILL $(cat /run/arched-arex.pid)")
        wait_for(lambda: not self.scanners(lab), 30, "the orphan to exit", every=0.3)

    @staticmethod
    def scanners(lab):
        """Those that A-REX started, without their workers."""
        rows = [row.split() for row in lab.run("ps", "-eo", "pid=,ppid=,comm=").splitlines()]
        ours = {pid: parent for pid, parent, name, *_ in rows if name == "scan-condor-job"}
        return [pid for pid, parent in ours.items() if parent not in ours]
