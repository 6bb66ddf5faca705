import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import Backend
from scanner.arc.control import ControlDir
from tests.site import Site


class Numbered(Backend):
    name = "fork"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("site"))


def control_of(site):
    return ControlDir(str(site.control), Numbered({}))


def test_a_directory_in_the_middle_of_its_conversion(tmp_path):
    Site(tmp_path, layout=6).add("job.status.x", "1", accepted_at=1_800_000_000)
    site = Site(tmp_path, layout=7)
    site.add("0123456789ab", "2")
    (site.control / "processing/job.drafted.statusAb12Cd").touch()
    tracked = control_of(site).tracked()
    assert {job.grid_id: job.batch_id for job in tracked.values()} == {
        "job.status.x": "1",
        "0123456789ab": "2",
    }
    assert tracked["job.status.x"].accepted_at == 1_800_000_000
    assert tracked["job.status.x"].session_dir == f"{tmp_path}/session/job.status.x"


@given(st.text("./\0jobx") | st.just("job.known") | st.just("../processing/job.known"))
def test_an_id_from_outside_finds_no_other_job(site, grid_id):
    site.add("known", "1")
    assert control_of(site).find(grid_id) is None


KEYS = st.sampled_from([b"localid=", b"sessiondir=", b"sessiondir=/", b"starttime=", b"lrms=", b""])


@given(st.lists(st.tuples(KEYS, st.binary(max_size=8) | st.just(b"17")).map(b"".join)))
def test_any_local_gives_a_sound_job_or_none(site, lines):
    written = site.add("fuzzed", "1")
    written.write(written.path("local"), b"\n".join([b"localid=5\nsessiondir=/s/x", *lines, b""]))
    job = control_of(site).tracked().get("fuzzed")
    assert job is None or (job.batch_id.isdigit() and job.session_dir.startswith("/"))


@pytest.mark.parametrize("kind", ["status", "local"])
@pytest.mark.parametrize("oddity", ["link", "fifo"])
def test_a_control_file_is_opened_without_following_a_link_or_blocking(tmp_path, kind, oddity):
    site = Site(tmp_path)
    job, _ = site.add("odd", "1"), site.add("plain", "2")
    path = job.status if kind == "status" else job.path(kind)
    real = path.rename(tmp_path / "real")
    os.mkfifo(path) if oddity == "fifo" else path.symlink_to(real)
    control = control_of(site)
    tracked = control.to_ask_about()
    assert (list(tracked.jobs), tracked.unreadable) == (["plain"], {})
    assert control.refresh("odd", "1") is None
