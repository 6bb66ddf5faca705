from backends.base import Description
from backends.slurm.descriptions import parse

TABLE = """JOBID|STATE|UID|ALLOC_NODES|START_TIME|NODELIST|WORK_DIR
7|RUNNING|7001|ce|1799083000|node[01-02]|/srv/session/a|b
8|COMPLETING|7001|ce|1799083000|node01|/srv/session/c
9|PENDING|7001|ce|N/A||/srv/session/d
"""


def test_jobs_that_are_not_ending_are_described():
    assert parse(TABLE, {"7", "8"}) == {
        "7": Description("7", 7001, ("/srv/session/a|b",), "ce", ("node01", "node02"), 1799083000)
    }


def test_a_line_break_in_a_path_describes_no_other_job():
    assert set(parse(f"{TABLE}7|RUNNING|7001|ce|1|node01|/srv/session/d\n", {"7", "9"})) == {"9"}
