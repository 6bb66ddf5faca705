"""What every backend must do, shown on its real batch system.

Subclass BackendContract as Test..., with a `system` fixture that gives a System.
"""

import time

import pytest

from backends.base import BackendUnavailable, Cause, Ending, Listed, NoRecord, Provisional
from tests.waiting import wait_for


class System:
    """A batch system that the contract can give work to."""

    backend = None
    unused_batch_id = "4000000"
    keeps_records = True  # of exit codes, owners and times

    def submit(self, script):
        """Start a shell script, and return its backends.base.Job."""
        raise NotImplementedError

    def cancel(self, job):
        raise NotImplementedError

    def outage(self):
        """A context in which the batch system cannot answer."""
        raise NotImplementedError


def answer_for(backend, job):
    """Ask once, as a pass does."""
    answer = backend.queue([job]).get(job.grid_id)
    if answer is None or isinstance(answer, Provisional):
        record = backend.accounting([job])[job.grid_id]
        return (answer and answer.ending) if answer and record is NoRecord.NEVER else record
    return answer


def ending_of(backend, job, seconds=120):
    """Ask as the scanner does, until there is a final answer."""

    def final():
        answer = answer_for(backend, job)
        return isinstance(answer, Ending) and answer

    return wait_for(final, seconds, f"job {job.batch_id} to end", every=0.2)


class BackendContract:
    @pytest.fixture
    def live_job(self, system):
        job = system.submit("sleep 300")
        yield job
        system.cancel(job)

    def test_no_jobs_is_a_valid_question(self, system):
        assert dict(system.backend.queue([])) == {}
        assert dict(system.backend.accounting([])) == {}

    @pytest.mark.parametrize("text", ["", "-1", "1 OR 1=1", "1;id", "$(id)", "\u0661", "9" * 99])
    def test_text_that_is_no_id_is_refused(self, system, text):
        assert system.backend.batch_id(text) is None

    def test_a_live_job_is_listed_every_time(self, system, live_job):
        assert system.backend.batch_id(live_job.batch_id) == live_job.batch_id
        for _ in range(3):
            assert isinstance(system.backend.queue([live_job])[live_job.grid_id], Listed)

    def test_an_unknown_id_is_not_live_and_not_a_success(self, system, live_job):
        unknown = live_job._replace(grid_id="unknownjob00", batch_id=system.unused_batch_id)
        listing = system.backend.queue([unknown, live_job])
        assert isinstance(listing[live_job.grid_id], Listed)
        answer = (
            listing.get(unknown.grid_id) or system.backend.accounting([unknown])["unknownjob00"]
        )
        assert isinstance(answer, NoRecord) or answer.cause is Cause.UNKNOWN

    def test_jobs_that_claim_one_id_are_both_answered(self, system, live_job):
        impostor = live_job._replace(grid_id="impostorjob0")
        for jobs in ([live_job, impostor], [impostor, live_job]):
            assert isinstance(system.backend.queue(jobs)[live_job.grid_id], Listed)

    def test_exit_codes_and_times(self, system):
        before = time.time()
        jobs = {code: system.submit(f"sleep 1; exit {code}") for code in (0, 5)}
        for code, job in jobs.items():
            ending = ending_of(system.backend, job)
            if system.keeps_records:
                assert (ending.cause, ending.exit_code) == (Cause.EXITED, code)
                assert before - 2 <= ending.usage.started_at <= ending.usage.ended_at
                assert ending.usage.ended_at <= time.time() + 2
                assert ending.usage.hosts
                assert ending.record
            else:
                assert (ending.cause, ending.exit_code) == (Cause.UNKNOWN, None)

    def test_a_record_is_not_given_to_another_job(self, system):
        job = system.submit("exit 7")
        ending_of(system.backend, job)
        later = job._replace(grid_id="laterjob0000", accepted_at=int(time.time()) + 3600)
        foreign = job._replace(grid_id="foreignjob00", uid=65534)
        for other in later, foreign:
            answer = answer_for(system.backend, other)
            answer = answer.ending if isinstance(answer, Provisional) else answer
            assert not isinstance(answer, Ending) or answer.exit_code is None

    def test_a_cancelled_job_is_never_a_success(self, system):
        job = system.submit("sleep 300")
        wait_for(lambda: system.backend.queue([job])[job.grid_id].state.value == "running", 120)
        system.cancel(job)
        ending = ending_of(system.backend, job._replace(cancelling=True))
        assert ending.cause in (Cause.CANCELLED, Cause.KILLED, Cause.UNKNOWN)

    def test_an_outage_is_no_answer(self, system, live_job):
        with system.outage(), pytest.raises(BackendUnavailable) as raised:
            system.backend.queue([live_job])
        assert "\n" not in str(raised.value)
        assert isinstance(system.backend.queue([live_job])[live_job.grid_id], Listed)
