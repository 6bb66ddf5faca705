import time
from contextlib import closing
from threading import Thread

import pytest

from backends.base import Cause, Ended, Ending, Listed, News, State
from scanner.service.events import Events
from scanner.service.pass_loop import PassLoop
from scanner.service.polling import Polling
from scanner.service.scanner import Scanner
from scanner.service.systemd import Systemd
from scanner.site import Site
from tests.scripted import EXITED, Scripted, ScriptedSite
from tests.waiting import wait_for

ID = "abcdefghi123"


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = ScriptedSite(tmp_path, monkeypatch)
    pending = []
    monkeypatch.setattr(Scripted, "watched_paths", lambda _: [], raising=False)
    monkeypatch.setattr(Scripted, "news", lambda *_: News([*pending]), raising=False)
    with closing(Scanner(Site(str(site.config)), resident=False)) as scanner:
        asked = []
        events = Events(scanner, lambda: asked.append(1), Polling(scanner))
        scanner.controls = scanner.site.controls

        def wake(*ended, changed=()):
            pending[:], asked[:] = ended, []
            events.handle([str(path) for path in changed])
            scanner.finisher.dispatcher.finish()
            return bool(asked)

        def full_pass():
            scanner.full_pass(scanner.controls)
            scanner.finisher.dispatcher.finish()

        site.wake, site.full_pass, site.scanner, site.events = wake, full_pass, scanner, events
        yield site


def test_an_event_finishes_its_job_with_no_question_and_no_listing(site):
    job = site.add(ID, "1")
    site.queue_is_down = site.accounting_is_down = True
    site.wake(Ended(ID, "1", EXITED), Ended(ID, "1", EXITED))
    assert (job.result, job.errors.count("Result:")) == ("0", 1)


def test_an_ending_from_before_the_job_is_inlrms_is_kept(site):
    job = site.add(ID, "1", state="SUBMIT")
    site.wake(Ended(ID, "1", EXITED))
    assert job.result is None
    job.set_state("INLRMS")
    site.wake(changed=[job.status])
    assert job.result == "0"


def test_a_job_that_comes_during_the_first_pass_is_noticed(site, monkeypatch):
    noticed, scanner = [], site.scanner
    monkeypatch.setattr(Polling, "state_changed", lambda _, control, name: noticed.append(name))
    scanner.controls, site.during_queue = (), lambda: site.add(ID, "1")
    parts = site.events, PassLoop(scanner, Systemd(False), Polling(scanner))
    threads = [Thread(target=part.run) for part in parts]
    try:
        for thread in threads:
            thread.start()
            time.sleep(0.05)
        assert wait_for(lambda: noticed, 5) == [ID]
    finally:
        scanner.close()
        for thread in threads:
            thread.join()


def test_a_record_that_names_another_users_job_does_not_finish_it(site):
    job = site.add(ID, "1")
    site.wake(Ended(ID, "2", EXITED), Ended(f"job.{ID}", "1", EXITED), changed=[job.status])
    assert job.result is None


def test_when_every_event_is_lost_the_passes_still_follow_a_rerun(site):
    job = site.add(ID, "1")
    site.listed["1"] = Listed(State.RUNNING)
    site.full_pass()
    site.listed, site.records = {}, {"1": EXITED._replace(exit_code=9)}
    site.ended(ID, "2")
    site.full_pass()
    site.full_pass()
    assert job.result == "0"


def test_a_mass_ending_is_read_no_faster_than_it_is_finished(site, monkeypatch):
    monkeypatch.setattr("scanner.service.events._BATCH", 2)
    monkeypatch.setattr("scanner.service.events._MOST_QUEUED", 4)
    jobs = [site.add(f"job{number:09}", str(number)) for number in range(1, 10)]
    unread = [Ended(job.id, str(number), EXITED) for number, job in enumerate(jobs, 1)]
    news = [News(unread.pop() for _ in jobs)]
    monkeypatch.setattr(Scripted, "news", lambda *_: news.pop() if news else News())
    for _ in range(5):
        site.events.handle([])
    assert len(unread) == 5
    for _ in range(5):
        site.wake()
    assert {job.result for job in jobs} == {"0"}


def test_a_job_that_is_queued_for_finishing_is_not_asked_about(site, monkeypatch):
    site.ended(ID, "1")
    site.scanner.full_pass(site.scanner.controls)
    monkeypatch.setattr(Scripted, "queue", lambda _, jobs: asked.extend(jobs) or {})
    asked = []
    (found,) = site.scanner.full_pass(site.scanner.controls)
    assert (asked, found.counts()) == ([], {"ended": 1})


@pytest.mark.parametrize("has_news", [True, False])
@pytest.mark.parametrize(
    ("has_record", "state", "passes"),
    [(False, "CANCELING", 3), (False, "INLRMS", 0), (True, "CANCELING", 0)],
)
def test_a_cancel_that_may_leave_no_record_is_looked_into(
    site, monkeypatch, has_record, state, passes, has_news
):
    if not has_news:
        monkeypatch.setattr(site.events, "_source", None)
    monkeypatch.setattr(Scripted, "records_unstarted_jobs", has_record)
    wanted, start = [site.wake(changed=[site.add(ID, "1", state=state).status])], time.monotonic()
    for second in range(30):
        monkeypatch.setattr(time, "monotonic", lambda second=second: start + second)
        wanted.append(site.wake())
    assert sum(wanted) == passes


def test_an_event_for_a_job_that_we_removed_says_why(site, clock):
    site.scanner.site.settings = site.scanner.site.settings._replace(remove_held_after=60)
    job = site.add(ID, "1")
    site.listed["1"] = Listed(State.HELD, "why")
    site.full_pass()
    clock(61)
    site.full_pass()
    site.wake(Ended(ID, "1", Ending(Cause.CANCELLED)))
    assert job.result == "-1 Job was cancelled: it was held for too long; held: why"
