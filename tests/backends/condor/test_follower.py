import os
import tracemalloc

import pytest

from backends.base import Listed, State
from backends.condor import follower, schedd
from backends.condor.backend import CondorBackend
from tests.backends.condor.recorded import ad_of, backend_with, job_of


class History:
    """Written and rotated as the schedd does."""

    def __init__(self, directory):
        self.path, self._count = directory / "history", 0

    def append(self, text):
        with open(self.path, "a") as file:
            file.write(text)

    def rotate(self, keep=2):
        self._count += 1
        self.path.rename(f"{self.path}.20270102T{self._count:06}")
        for old in sorted(self.path.parent.glob("history.2*"), reverse=True)[keep:]:
            old.unlink()


@pytest.fixture
def history(tmp_path):
    return History(tmp_path)


@pytest.fixture
def follow(history, monkeypatch):
    def start():
        backend = backend_with(monkeypatch, history=history.path)
        assert backend.watched_paths() == [str(history.path)]
        return backend

    return start


def clusters(*news):
    return [int(ended.batch_id) for each in news for ended in each.ended]


def open_in(directory):
    links = (os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd"))
    return sum(link.startswith(str(directory)) for link in links)


def test_each_new_ad_is_given_once_and_whole(history, follow):
    history.append(ad_of(9))
    history.rotate()
    long = ad_of(2, Padding=f'"{"x" * 200_000}"')
    history.append(ad_of(1) + long[:100_000])
    backend = follow()
    history.append(long[100_000:-1])
    assert clusters(backend.news([])) == []
    history.append("\n" + ad_of(3))
    second, third = backend.news([]).ended
    assert 'Arguments = ""' in second.ending.record and "x" * 200_000 in second.ending.record
    assert third.grid_id == "job3" and clusters(backend.news([])) == []


@pytest.mark.parametrize("existed", [True, False])
def test_no_rotation_is_skipped_when_several_come_between_two_calls(history, follow, existed):
    history.append(ad_of(9))
    history.rotate()
    if existed:
        history.append(ad_of(8))
    backend = follow()
    for cluster in 1, 2, 3:
        history.append(ad_of(cluster))
        history.rotate(keep=2 if existed else 3)
    history.append(ad_of(4))
    assert clusters(backend.news([])) == [1, 2, 3, 4]
    history.rotate()
    assert clusters(backend.news([])) == []
    history.append(ad_of(5))
    assert clusters(backend.news([])) == [5]


def test_a_file_that_was_emptied_is_read_from_its_start(history, follow):
    history.append(ad_of(1) + ad_of(2))
    backend = follow()
    history.path.write_text(ad_of(3))
    assert clusters(backend.news([])) == [3]


def test_news_is_read_late_from_deleted_files_and_takes_little_memory(history, follow):
    backend, news, ads = follow(), [], ad_of(1) * 300
    tracemalloc.start()
    for _ in range(10):
        history.append(ads)
        news.append(backend.news([]))
        history.rotate(keep=0)
    tracemalloc.reset_peak()
    assert sum(1 for each in news for _ in each.ended) == 3000
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(ads) and open_in(history.path.parent) == 1


def test_open_files_are_bounded_and_what_is_still_on_disk_comes_later(history, follow, monkeypatch):
    monkeypatch.setattr(follower, "MOST_OPEN_FILES", 4)
    backend, news = follow(), []
    for cluster in range(10):
        history.append(ad_of(cluster))
        news.append(backend.news([]))
        history.rotate(keep=99)
    history.append(ad_of(10))
    assert open_in(history.path.parent) == 4
    seen = clusters(*news)
    for _ in range(3):
        seen += clusters(backend.news([]))
    assert seen == list(range(11))


def test_following_starts_before_the_first_pass(history, monkeypatch):
    monkeypatch.setattr(schedd, "read_paths", lambda _: schedd.Paths(str(history.path)))
    backend = CondorBackend({"condor_config": os.devnull})
    assert backend.watched_paths() == [str(history.path)]
    history.append(ad_of(1))
    assert clusters(backend.news([])) == [1]


def test_a_pass_leaves_jobs_that_have_gone_to_a_long_backlog(history, follow, monkeypatch):
    backend = follow()
    answer = schedd.Queue(schedd.Paths(str(history.path)), statuses=b"\0")
    monkeypatch.setattr(schedd, "read_queue", lambda *_: answer)
    for finish_with in clusters, lambda _: None:
        history.append(ad_of(1) * 2000)
        news = backend.news([])
        assert backend.queue([job_of(1)]) == {"job1": Listed(State.ENDING)}
        finish_with(news)
        del news
        assert backend.queue([job_of(1)]) == {}


def test_per_job_files_are_news_where_there_is_no_history_file(tmp_path, monkeypatch):
    backend = backend_with(monkeypatch, per_job_dir=tmp_path)
    (tmp_path / "history.3.0").write_text(ad_of(3))
    assert backend.watched_paths() == [str(tmp_path)]
    news = backend.news([f"{tmp_path}/history.3.0", f"{tmp_path}/history.4.0"])
    assert [(ended.grid_id, ended.batch_id) for ended in news.ended] == [("job3", "3")]
