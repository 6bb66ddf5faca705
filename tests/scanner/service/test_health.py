import time

from backends.base import BackendUnavailable
from scanner.passes.finisher import Setback
from scanner.passes.ledger import Obstacle, Trouble
from scanner.passes.observer import PassSummary, summary_of
from scanner.passes.survey import survey
from scanner.service.health import Health
from scanner.site import Site
from tests.scripted import Scripted


def test_an_outage_of_the_records_lasts_until_they_answer(ce, monkeypatch):
    asked = []

    def check(self):
        asked.append(True)
        if ce.accounting_is_down:
            raise BackendUnavailable("still down")

    monkeypatch.setattr(Scripted, "check_accounting", check)
    health, needing_none = Health(Site(str(ce.config))), PassSummary(0, 0, {})
    assert not health.complete(needing_none, 60).records_outage and not asked
    ce.accounting_is_down = True
    health.complete(needing_none._replace(records_outage="down"), 60)
    assert health.complete(needing_none, 60).records_outage == "still down"
    ce.accounting_is_down = False
    assert not health.complete(needing_none, 60).records_outage


def test_a_monitored_ce_with_no_jobs_still_learns_of_an_outage(ce):
    ce.configure("metrics_listen = 9740")
    health, idle = Health(Site(str(ce.config))), PassSummary(0, 0, {})
    ce.queue_is_down = True
    assert [health.complete(idle, 60).outage for _ in range(2)] == ["the master is down"] * 2
    ce.queue_is_down = False
    assert not health.complete(idle, 60).outage


def test_an_obstacle_is_known_without_the_ledger_until_its_job_is_finished(ce):
    job, site = ce.ended("job000000001"), Site(str(ce.config))
    health, full = Health(site), Obstacle(Trouble.FAULT, "No space left on device")

    def obstacles():
        return health.complete(
            summary_of(survey(site, site.controls), time.time(), 0), 60
        ).obstacles

    (found,) = survey(site, site.controls)
    health.note_setbacks([Setback(found.control, found.over[job.id], full)])
    assert obstacles() == {job.id: full}
    ce.scan()
    assert obstacles() == {}
