import time

from backends.base import Listed, State
from scanner.metrics.job_counts import JobCounts, UntakenResults
from scanner.passes.observer import summary_of
from scanner.passes.survey import survey
from scanner.site import Site
from tests.scripted import EXITED


def test_between_passes_the_counts_follow_the_results_as_status_does(ce):
    site, counts = Site(str(ce.config)), JobCounts()
    untaken = UntakenResults(site.controls)
    jobs = [ce.add(f"job00000000{n}", str(n)) for n in range(4)]
    ce.listed.update(dict.fromkeys("0123", Listed(State.RUNNING)))

    def end(number):
        ce.records[str(number)] = EXITED
        del ce.listed[str(number)]
        ce.scan()
        counts.finished(jobs[number].id)

    def agreed():
        untaken.add(counts.take_written())
        untaken.update()
        ours = counts.counts["running"], counts.counts["ended"] + len(untaken.written_at)
        asked = ce.ask("status")["jobs"]
        assert ours == (asked["running"], asked["ended"])
        return ours

    end(0)
    summary = summary_of(survey(site, site.controls), time.time(), 0)
    end(1)  # while that pass was running
    counts.passed(summary)
    assert agreed() == (2, 2)
    end(2)
    assert agreed() == (1, 3)
    ce.take_result(jobs[0]), ce.take_result(jobs[2])
    assert agreed() == (1, 1)
