import time

import pytest

from backends.base import Cause, Ending, Usage
from scanner.log import Log
from scanner.metrics.black_holes import BlackHoles, Hook
from scanner.reports.black_holes import Episode
from scanner.site import Site


@pytest.fixture
def act(ce, tmp_path):
    """Each call is a new scanner's. Returns the hosts that the command has been given so far."""
    ce.state.mkdir()
    ce.configure(f"on_black_hole = sh -c 'echo \"$1\" >>{tmp_path}/given' drain")
    (tmp_path / "given").touch()

    def act(*hosts, since=None):
        episode = Episode(since or time.time() - 100, 9, 9)
        Hook(Site(str(ce.config)), Log("test")).act_on(dict.fromkeys(hosts, episode))
        return (tmp_path / "given").read_text().split()

    return act


def test_the_command_runs_once_for_each_episode(act):
    assert act("wn1") == act("wn1") == ["wn1"]
    assert act("wn1", since=time.time() + 1) == ["wn1", "wn1"]


def test_it_runs_for_only_so_many_hosts_a_day(act, clock, capfd):
    assert act("a", "b", "c", "d") == act("e") == ["a", "b", "c"]
    assert "is not run for d: it has run for 3 hosts" in capfd.readouterr().err
    clock(86401)
    assert act("e") == ["a", "b", "c", "e"]


def test_a_name_that_is_more_than_a_host_is_not_passed_on(act):
    assert act("-all", "n[1-9]", "a,b", "a b") == []


def test_new_results_are_followed_and_counted_once(ce):
    followed, numbers = BlackHoles(Site(str(ce.config))), iter(range(1, 100))

    def end(host, code, count):
        for _, number in zip(range(count), numbers):
            ending = Ending(Cause.EXITED, exit_code=code, usage=Usage(hosts=(host,)))
            ce.ended(f"job{number:09}", str(number), ending)
        ce.scan()
        assert followed.update() and followed.update()
        return {host: episode.failed for host, episode in followed.named.items()}

    assert end("good", 0, 10) == end("bad", 1, 4) == {}
    assert end("bad", 1, 4) == {"bad": 8}
    assert end("bad", 0, 6) == {}
