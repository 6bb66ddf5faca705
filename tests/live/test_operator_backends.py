"""The operator's commands on the other batch systems, each under a real A-REX."""

import pytest

from tests.live.commands import ask, checks, result_kept
from tests.live.lab import Lab
from tests.waiting import wait_for

QUICKLY = {
    "fork": {},
    "slurm": {"LRMS_EXTRA": "slurm_wakeupperiod = 2"},
    "sge": {},
    "oar": {"AREX_EXTRA": "scratchdir = /srv/tmp"},
}


@pytest.mark.parametrize("system", QUICKLY)
def test_each_command_answers(system):
    with Lab(f"operator-{system}", system, **QUICKLY[system]) as lab:
        running, failed = lab.arcsub("sleep 600"), lab.arcsub("exit 3")
        result_kept(lab, failed)
        wait_for(lambda: ask(lab, "status")["jobs"]["running"] == 1, 60, every=0.5)
        assert [check for check in checks(lab).values() if check["result"] != "ok"] == []
        assert ask(lab, "status")["tracked"] == 1
        story = ask(lab, "explain", running.batch_id())
        assert story["batch_state"] == "running" and story["hosts"] and story["started_at"]
        result = ask(lab, "explain", failed.batch_id())["result"]
        assert result["line"] == "3 Job failed with exit code 3"
        nodes = ask(lab, "nodes")
        assert (nodes["ko"], sum(host["failed"] for host in nodes["hosts"])) == (0, 1)
        assert ask(lab, "compare")["finished_by_arcscan"] == 1
        assert 'arcscan_results_total{cause="exit_code"} 1.0' in lab.run("arcscan", "metrics")
