import calendar
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import BackendUnavailable, Job, NoRecord
from backends.condor import history, schedd
from backends.condor.ad import Ad
from backends.condor.backend import CondorBackend
from backends.condor.bindings import has_channel_binding
from backends.condor.ending import ending_of
from backends.condor.userlog import read_user_log
from tests.backends.condor.recorded import CASES, record

NOW = 1_798_909_234


def ad_of(cluster, **changes):
    return record("arc6-exit3", ClusterId=cluster, **{"Iwd": f'"/s/job{cluster}"', **changes})


def job_of(cluster):
    return Job(f"job{cluster}", str(cluster), 0, 0, "/s", NOW - 100)


def backend_with(monkeypatch, **paths):
    answer = schedd.Queue(schedd.Paths(**{name: str(path) for name, path in paths.items()}))
    monkeypatch.setattr(schedd, "read_queue", lambda *_: answer)
    backend = CondorBackend({"condor_config": os.devnull})
    backend.queue([])
    return backend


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


def test_following_gives_each_new_ad_once_and_whole(tmp_path):
    path = tmp_path / "history"

    def append(text):
        with open(path, "a") as file:
            file.write(text)
        return [(ad.cluster, ad.source("Arguments")) for ad in follower.new_ads()]

    path.write_text(ad_of(1) + ad_of(2)[:900])
    follower = history.Follower(str(path), path.stat().st_size)
    assert append(ad_of(2)[900:-1]) == []
    assert append("\n" + ad_of(3)) == [("2", '""'), ("3", '""')]
    with open(path, "a") as file:
        file.write(ad_of(4))
    path.rename(tmp_path / "history.20270102T100000")
    assert append(ad_of(5)) == [("4", '""'), ("5", '""')]
    assert append("") == []


def test_per_job_files_are_news_where_there_is_no_history_file(tmp_path, monkeypatch):
    backend = backend_with(monkeypatch, per_job_dir=tmp_path)
    (tmp_path / "history.3.0").write_text(ad_of(3))
    assert backend.watched_paths() == [str(tmp_path)]
    news = backend.news([f"{tmp_path}/history.3.0", f"{tmp_path}/history.4.0"])
    assert [ended[:2] for ended in news.ended] == [("job3", "3")]


def test_a_user_log_from_the_hour_that_repeats(time_zone):
    time_zone("CET-1CEST,M3.5.0,M10.5.0/3")
    log = (
        (CASES / "arc6-exit3/condor.userlog")
        .read_text()
        .replace("2027-01-02 17:", "2027-10-31 02:")
    )
    for utc_hour in 0, 1:
        ended_at = calendar.timegm((2027, 10, 31, utc_hour, 0, 34))
        usage = read_user_log(job_of(2), log, ended_at).ending.usage
        assert (usage.started_at, usage.ended_at) == (ended_at - 6, ended_at)


def test_a_user_log_says_nothing_of_another_run_or_of_a_live_job():
    log = (CASES / "arc6-exit3/condor.userlog").read_text()
    assert read_user_log(job_of(3), log, NOW).ending is None
    assert read_user_log(job_of(2), log.partition("005 (")[0], NOW).ending is None


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("23.9.6", False),
        ("24.0.21", False),
        ("24.0.22", True),
        ("25.11.0", False),
        ("26.0.1", True),
    ],
)
def test_which_schedds_have_channel_binding(version, expected):
    assert has_channel_binding(f"$CondorVersion: {version} 2026-07-12 $") is expected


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


LOG_LINES = (CASES / "arc6-held-released/condor.userlog").read_text().splitlines()


@given(st.lists(st.sampled_from(LOG_LINES) | st.text(), max_size=60))
def test_any_user_log_is_read(lines):
    ending = read_user_log(job_of(15), "\n".join([*lines, "...", *LOG_LINES[-3:]]), NOW).ending
    assert ending is None or (ending.exit_code is None and (ending.usage.wall_s or 0) >= 0)
