import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import BackendUnavailable, NoRecord
from backends.condor.ad import Ad
from backends.condor.ending import ending_of
from tests.backends.condor.recorded import NOW, ad_of, backend_with, job_of, record


def codes(backend, *clusters):
    answers = backend.accounting([job_of(cluster) for cluster in clusters]).values()
    return [answer if isinstance(answer, NoRecord) else answer.exit_code for answer in answers]


def test_records_are_found_in_every_place_and_the_newest_that_is_the_jobs_wins(
    tmp_path, monkeypatch
):
    (tmp_path / "history.20270102T100000").write_text(ad_of(1, ExitCode=11) + ad_of(2, ExitCode=0))
    (tmp_path / "history").write_text(
        ad_of(2, ExitCode=12) + ad_of(2, Iwd='"/s/other"') + ad_of(40)[:-10]
    )
    (tmp_path / "history.3.0").write_text(ad_of(3, ExitCode=13).rpartition("***")[0])
    backend = backend_with(monkeypatch, history=tmp_path / "history", per_job_dir=tmp_path)
    assert codes(backend, 1, 2, 3, 4, 40) == [11, 12, 13, NoRecord.NOT_YET, NoRecord.NOT_YET]
    assert (tmp_path / "history.3.0").exists()


@pytest.mark.parametrize(("left_in_queue", "found"), [("false", NoRecord.NOT_YET), ("true", 3)])
def test_the_search_stops_at_the_oldest_job_sought(tmp_path, monkeypatch, left_in_queue, found):
    old = ad_of(9).replace(str(NOW), str(NOW - 86400))
    old = old.replace("LeaveJobInQueue = false", f"LeaveJobInQueue = {left_in_queue}")
    (tmp_path / "history").write_text(ad_of(1) + old * 700)
    assert codes(backend_with(monkeypatch, history=tmp_path / "history"), 1) == [found]


def test_no_history_is_never_and_an_unreadable_one_is_an_outage(tmp_path, monkeypatch):
    assert codes(backend_with(monkeypatch), 1) == [NoRecord.NEVER]
    assert codes(backend_with(monkeypatch, history=tmp_path / "none"), 1) == [NoRecord.NOT_YET]
    with pytest.raises(BackendUnavailable, match="cannot read"):
        codes(backend_with(monkeypatch, history=tmp_path), 1)


AD_LINES = record("arc6-walltime").splitlines()
ODD_VALUES = (
    st.sampled_from(["undefined", "-1", "1e999", "nan", '"', "a + b", "1e14", "4"]) | st.text()
)


@given(st.dictionaries(st.sampled_from([line.split()[0] for line in AD_LINES]), ODD_VALUES))
def test_any_ad_gives_sound_figures(changes):
    ending = ending_of(
        Ad(record("arc6-walltime", **changes)) if "ClusterId" not in changes else Ad("")
    )
    assert ending is None or all(
        figure is None or 0 <= figure < 1e15 for figure in ending.usage[:8]
    )
