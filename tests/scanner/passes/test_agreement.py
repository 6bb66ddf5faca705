import json

import pytest

from backends.base import Cause, Ending, Listed, NoRecord, Provisional, State
from scanner.cli.main import main
from tests.agreement import assert_agreement
from tests.scripted import EXITED, Scripted

LOST = "-1 Job failed with unknown exit code"


@pytest.mark.parametrize("ce", [6, 7], indirect=True)
@pytest.mark.parametrize("records_are_away", [False, True])
def test_every_state(ce, clock, monkeypatch, capfd, records_are_away):
    monkeypatch.setattr(Scripted, "records_unstarted_jobs", False)
    ce.configure("remove_held_after = 10m")
    jobs = []

    def add(name, listed=None, record=None, **details):
        batch_id = str(len(jobs) + 1)
        jobs.append(ce.add(name.ljust(12, "_"), batch_id, **details))
        ce.listed.update({batch_id: listed} if listed else {})
        ce.records.update({batch_id: record} if record else {})

    def ask(*words):
        capfd.readouterr()
        main([*words, "--json", "--config", str(ce.config)])
        return json.loads(capfd.readouterr().out)

    add("removed", Listed(State.HELD, "why"))
    add("written", EXITED)
    ce.scan()
    clock(500)
    add("waited_out")
    ce.scan()
    clock(101)
    ce.scan()
    clock(500)
    for state in State:
        add(state.value, Listed(state, "why"))
    add("in_queue", EXITED)
    add("recorded", record=Ending(Cause.NODE_FAILURE))
    add("no_record", record=NoRecord.NEVER)
    add("late")
    add("provisional", Provisional(EXITED), diag="UserTime=1s\nexitcode=0\n")
    add("unstarted", state="CANCELING")
    add("started", state="CANCELING")
    (jobs[-1].session / ".comment").touch()
    ce.accounting_is_down = records_are_away

    found = {name.rstrip("_"): each for name, each in assert_agreement(ask, ce.scan, jobs).items()}
    waiting = ("waiting_for_accounting", None)
    needing_records = {
        "waited_out": LOST,
        "recorded": "-1 Node fail",
        "no_record": LOST,
        "unstarted": "-1 Job was cancelled",
    }
    assert found == {
        **{state.value: (state.value, None) for state in State},
        **{
            name: waiting if records_are_away else ("ended", line)
            for name, line in needing_records.items()
        },
        **dict.fromkeys(["late", "started"], waiting),
        **dict.fromkeys(["written", "in_queue"], ("ended", "0")),
        "removed": ("ended", "-1 Job was cancelled: it was held for too long; held: why"),
        "provisional": ("ended", "0") if records_are_away else waiting,
    }
