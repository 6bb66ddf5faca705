from hypothesis import given
from hypothesis import strategies as st

from backends.base import Cause
from backends.slurm import records, states

CELLS = st.sampled_from(
    ["", "0", "1", "0:0", "0:9", "0:31", "1:02", "n[1-2]", "mem=1", "9" * 30, "None", "\r", "a b"]
)
STATES = st.sampled_from(["FAILED", "CANCELLED by 1", "CANCELLED by ", "NODE_FAIL", "TIMEOUT"])


@given(STATES, st.lists(CELLS, max_size=20))
def test_a_job_in_the_queue_is_found_whatever_its_row_holds(state, cells):
    table = "JOBID|STATE\n" + "|".join(["7", state, *cells]) + "\n77|RUNNING\n"
    assert list(records.parse_queue(table, {"7", "8"}).rows) == ["7"]


@given(STATES, st.lists(CELLS, min_size=18, max_size=18), st.lists(CELLS, min_size=17, max_size=21))
def test_a_bad_state_is_no_success_whatever_else_the_record_holds(state, job, step):
    rows = ["JobIDRaw|State", "|".join(["7", state, *job]), "|".join(["7.batch", *step]), ""]
    ending = states.ending(records.parse_accounting("\n".join(rows))["7"])
    assert ending.cause is not Cause.EXITED or ending.exit_code > 0


@given(st.text(st.characters(exclude_characters="\n")))
def test_a_nodes_reason_stays_text(reason):
    nodes = records.parse_nodes(f"NODELIST|STATE|REASON\nn1|down|x{reason}\n")
    assert nodes == {"n1": (False, "down", f"x{reason}")}
