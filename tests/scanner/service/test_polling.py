import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from backends.base import BackendUnavailable, ConfigError, Ended, Listed, State
from scanner.service import polling
from scanner.service.polling import QUIET_AFTER_S, Polling
from scanner.service.scanner import Scanner
from scanner.settings import parse_settings
from scanner.site import Site
from tests.scripted import EXITED, Scripted, ScriptedSite


class Polled(ScriptedSite):
    """A site whose looks run on a clock that the test moves."""

    def __init__(self, root, monkeypatch, stack):
        super().__init__(root, monkeypatch)
        self.now, self.answer_s, self.fails = time.monotonic(), 0, False
        self.over, self.asked, self._stack = {}, [], stack
        monkeypatch.setattr(polling, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(Scripted, "poll_s", 2, raising=False)
        monkeypatch.setattr(Scripted, "quiet_interval_s", 90, raising=False)
        monkeypatch.setattr(Scripted, "poll", lambda _, jobs: self._poll(jobs), raising=False)

    def _poll(self, jobs):
        self.asked.append({job.batch_id for job in jobs})
        self.now += self.answer_s
        if self.fails:
            raise BackendUnavailable("the database is down")
        over = [job for job in jobs if job.batch_id in self.over]
        return [Ended(job.grid_id, job.batch_id, self.over[job.batch_id]) for job in over]

    def start(self):
        self.scanner = self._stack.enter_context(closing(Scanner(Site(str(self.config)), False)))
        self.scanner.controls = self.scanner.site.controls
        self.polling = Polling(self.scanner)
        self.full_pass()

    def submit(self, batch_id, state=State.RUNNING):
        self.listed[batch_id] = Listed(state)
        return self.add(f"job{batch_id:0>9}", batch_id, diag="exitcode=0\n")

    def changed(self, job):
        self.polling.state_changed(self.scanner.controls[0], job.id)

    def full_pass(self):
        self.polling.passed(self.now, self.scanner.full_pass(self.scanner.controls))

    def looks_in(self, seconds):
        before, until = len(self.asked), self.now + seconds
        while self.now < until:
            self.polling.step()
            self.now += 0.5
        self.scanner.finisher.dispatcher.finish()
        return len(self.asked) - before


@pytest.fixture
def site(tmp_path, monkeypatch):
    with ExitStack() as stack:
        site = Polled(tmp_path, monkeypatch, stack)
        site.job = site.submit("1")
        yield site


def test_a_pass_stands_in_for_a_look(site):
    site.start()
    assert site.looks_in(1.5) == 1
    site.full_pass()
    assert (site.looks_in(2), site.looks_in(0.5)) == (0, 1)


def test_a_look_finishes_a_job_once_and_stops_when_none_is_left(site):
    site.start()
    assert (site.looks_in(20), site.job.result) == (10, None)
    site.over["1"] = EXITED
    assert (site.looks_in(20), site.job.result) == (1, "0")


def test_a_job_that_came_since_the_pass_began_is_looked_for(site):
    site.start()
    began_at, surveys = site.now, site.scanner.full_pass(site.scanner.controls)
    site.changed(site.submit("2"))
    site.looks_in(2)
    site.polling.passed(began_at, surveys)
    site.looks_in(2)
    assert site.asked == [{"1", "2"}] * 2


def test_a_job_that_arex_has_submitted_again_is_not_finished_from_its_old_id(site):
    site.start()
    site.over["1"] = EXITED
    site.add(site.job.id, "2")
    assert (site.looks_in(2), site.job.result) == (1, None)


def test_slow_answers_are_asked_for_seldom(site):
    site.start()
    site.answer_s = 4
    assert site.looks_in(100) == 5
    site.answer_s = 0
    assert site.looks_in(20) == 10


def test_failures_are_logged_once_and_backed_off_from(site, capfd):
    site.start()
    site.fails = True
    assert site.looks_in(120) == 5
    assert capfd.readouterr().err.count("the database is down") == 1
    site.fails = False
    site.looks_in(10)
    assert site.looks_in(20) == 10


def test_there_are_no_looks_during_an_outage(site):
    site.start()
    site.queue_is_down = True
    site.full_pass()
    assert site.looks_in(20) == 0


@pytest.mark.parametrize("event", ["nothing", "submitted", "started", "ended"])
def test_after_ten_quiet_minutes_only_a_job_brings_the_looks_back(site, event):
    site.submit("2", State.WAITING)
    site.start()
    assert site.looks_in(QUIET_AFTER_S) == QUIET_AFTER_S / 2
    if event == "submitted":
        site.changed(site.submit("3"))
    else:
        site.listed["2"] = Listed(State.RUNNING if event == "started" else State.WAITING, "why")
        if event == "ended":
            site.listed["2"] = EXITED
        site.full_pass()
    # The pass that saw a start or an end stands in for the first look.
    assert site.looks_in(20) == {"nothing": 0, "submitted": 10}.get(event, 9)
    assert site.polling.pass_interval_s() == (90 if event == "nothing" else 60)


@pytest.mark.parametrize("how", ["look_between_passes = no", "interval = 2", "by the backend"])
def test_looks_can_be_off(site, monkeypatch, how):
    if how == "by the backend":
        monkeypatch.setattr(Scripted, "poll_s", None)
    else:
        (site.root / "settings").write_text(f"state_dir = {site.root}/state\n{how}\n")
        monkeypatch.setenv("ARCSCAN_CONFIG", str(site.root / "settings"))
    site.start()
    assert site.looks_in(20) == 0


def test_a_setting_that_is_neither_yes_nor_no_is_refused():
    with pytest.raises(ConfigError, match="line 1: 'seldom' is neither yes nor no"):
        parse_settings("look_between_passes = seldom", "arcscan.conf")
