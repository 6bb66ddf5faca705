"""Which environments root may run code from."""

import os
import sys

import pytest

import scanner
from backends.base import ConfigError
from scanner.installer import trust

OWNERS = {0, os.getuid()}


@pytest.fixture
def root(tmp_path):
    for name in "opt/env/lib/package/module.py", "base/real/python", "base/site-packages/x.py":
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "hop").mkdir()
    (tmp_path / "hop/python").symlink_to(tmp_path / "base/real/python")
    (tmp_path / "opt/env/python").symlink_to("../../hop/python")
    (tmp_path / "opt/env/loop").symlink_to("loop")
    (tmp_path / "opt/env/lib64").symlink_to(".")
    return tmp_path


def refusal(*paths, owners=OWNERS, **options):
    try:
        trust.check(map(str, paths), owners, **options)
    except ConfigError as error:
        return str(error)
    return None


@pytest.mark.parametrize(("bit", "who"), [(0o020, "its group"), (0o002, "everyone")])
@pytest.mark.parametrize(
    "name",
    ["opt", "opt/env", "opt/env/lib/package/module.py", "hop", "base", "base/real/python"],
)
def test_a_writable_place_above_below_or_behind_a_link_is_named(root, name, bit, who):
    assert refusal(root / "opt/env") is None
    (root / name).chmod((root / name).stat().st_mode | bit)
    assert refusal(root / "opt/env").startswith(f"{root / name} can be written by {who}")


def test_a_sticky_directory_may_be_passed_through_but_not_searched(root):
    (root / "opt").chmod(0o1777)
    assert refusal(root / "opt/env") is None
    assert refusal(root / "opt").startswith(f"{root}/opt can be written")
    assert refusal(root / "opt/python311.zip").startswith(f"{root}/opt can be written")
    assert refusal(root / "base/python311.zip") is None


def test_another_owner_is_refused(root):
    if os.getuid() == 0:
        os.chown(root / "opt/env/lib/package/module.py", 4321, 0)
    assert f"belongs to uid {os.getuid() or 4321}" in refusal(root / "opt/env", owners={0})


def test_packages_count_only_where_they_are_searched(root):
    (root / "base/site-packages/x.py").chmod(0o666)
    assert refusal(root / "base") is None
    assert "x.py can be written" in refusal(root / "base", root / "base/site-packages")


def test_the_paths_are_those_of_an_isolated_interpreter(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    paths = trust.code_paths()
    assert {sys.executable, os.path.dirname(os.__file__), *scanner.__path__} <= set(paths)
    assert str(tmp_path) not in paths
    assert all(map(os.path.isabs, paths))
