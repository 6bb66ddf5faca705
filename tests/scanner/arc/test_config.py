import os
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.base import ConfigError
from scanner.arc import environment
from scanner.arc.config import config_path, parse_blocks, read_arc_config
from scanner.arc.grami import requested_limits

CLEAN = (
    '[lrms]\nlrms=condor grid\ncondor_rank="a=b" # c\n[queue:x]\nlrms=no\n[arex]\ncontroldir=/c\n'
)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.rstrip(),
        CLEAN.replace("\n", "  \n\n\t").replace("lrms=", "lrms \t= "),
        CLEAN.replace("controldir", "ControlDir"),
        CLEAN + "[LRMS]\nlrms=fork\n",
        CLEAN + "#controldir=/old\n  # controldir=/older\n",
        "[arex]\nhelperlog=/dropped\n" + CLEAN,
    ],
)
def test_a_file_as_people_save_it(tmp_path, saved):
    (tmp_path / "arc.conf").write_bytes(saved.encode())
    config = read_arc_config(f"{tmp_path}/arc.conf")
    assert config.lrms == {"lrms": "condor grid", "condor_rank": '"a=b" # c'}
    assert (config.lrms_name, config.arex) == ("condor", {"controldir": "/c"})


def test_arc_conf_d_is_merged_in_order(tmp_path):
    (tmp_path / "arc.conf").write_text(CLEAN)
    (tmp_path / "arc.conf.d").mkdir()
    for name in "20.conf", "10.conf", "30.conf~":
        (tmp_path / "arc.conf.d" / name).write_text(f"[lrms]\ncondor_config=/{name}\n")
    config = read_arc_config(f"{tmp_path}/arc.conf")
    assert (config.lrms_name, config.lrms["condor_config"]) == ("condor", "/20.conf")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "no .lrms."), (CLEAN.encode("utf-16"), "UTF-8"), (b"#" * (17 << 20), "larger than")],
    ids=["empty", "utf-16", "huge"],
)
def test_what_is_no_configuration_is_refused(tmp_path, content, cause):
    (tmp_path / "arc.conf").write_bytes(content)
    with pytest.raises(ConfigError, match=cause):
        read_arc_config(f"{tmp_path}/arc.conf")


@pytest.mark.parametrize(("queue", "megabytes"), [("x", 100), ("big", 900), ("odd", 0), ("", 100)])
def test_a_queues_default_memory_comes_first(tmp_path, queue, megabytes):
    (tmp_path / "arc.conf").write_text(
        "[lrms]\ndefaultmemory=100\n[queue:x]\n"
        "[queue: big ]\ndefaultmemory=900\n[queue:odd]\ndefaultmemory=2G\n"
    )
    defaults = read_arc_config(f"{tmp_path}/arc.conf").default_memory_mb
    limits = requested_limits({"joboption_queue": queue}, defaults)
    assert limits.resident_kb == (megabytes * 1024 or None)


@pytest.mark.parametrize("name", ["lrms_name", "control_dir", "default_memory_mb"])
def test_quotes_are_named_as_the_fault(tmp_path, name):
    (tmp_path / "arc.conf").write_text(
        "[lrms]\nlrms='fork'\ndefaultmemory='1'\n[arex]\ncontroldir=\"/c\"\n"
    )
    with pytest.raises(ConfigError, match="is in quotes"):
        getattr(read_arc_config(f"{tmp_path}/arc.conf"), name)


def test_a_substitution_is_never_taken_literally(tmp_path, monkeypatch):
    monkeypatch.setenv("ARC_LOCATION", str(tmp_path))
    (tmp_path / "arc.conf").write_text("[arex]\ncontroldir=/c/$VAR{[common]hostname}\n")
    with pytest.raises(ConfigError, match="controldir needs ARC's own parser"):
        read_arc_config(f"{tmp_path}/arc.conf")


def test_where_the_file_is_looked_for(monkeypatch):
    assert config_path(None) == "/etc/arc.conf"
    monkeypatch.setenv("ARC_CONFIG", "/a")
    assert (config_path(None), config_path("/b")) == ("/a", "/b")


def test_the_sites_environment_is_taken_on(tmp_path, monkeypatch):
    (tmp_path / "nordugrid").write_text("export SGE_CELL=first SGE_ROOT='/a b'\necho noise\n")
    (tmp_path / "arc-arex").write_text("export SGE_CELL=second\nNOT_EXPORTED=1\n")
    monkeypatch.setattr(environment, "_DIRECTORIES", ("/nonexistent", tmp_path))
    monkeypatch.setattr(os, "environ", {"SGE_CELL": "the operator's"})
    environment.adopt_site_environment()
    assert os.environ == {"SGE_CELL": "second", "SGE_ROOT": "/a b"}


WORDS = st.text(string.ascii_lowercase + "_/", min_size=1, max_size=8)


@given(st.dictionaries(WORDS, st.dictionaries(WORDS, st.text("a #=[]\"'").map(str.strip))))
def test_any_blocks_are_read_back(blocks):
    lines = []
    for name, options in blocks.items():
        lines += [f"[{name}]", *(f"{key} = {value}" for key, value in options.items())]
    assert parse_blocks("\n".join(lines)) == blocks
