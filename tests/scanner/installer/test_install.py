"""`install` and `uninstall`, on a directory of the shape of ARC's."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scanner.cli.main import main
from scanner.installer import product, systemd, trust
from scanner.installer.changes import File, Link
from scanner.installer.plan import DataDirectory
from scanner.installer.state import InstallState, installed_state

STOCK = ["scan-condor-job", "scan-fork-job", "scan-SLURM-job", "scan-lsf-job"]
CHECKOUT = Path(__file__).parents[3]


@pytest.fixture
def data(tmp_path, monkeypatch):
    directory = tmp_path / "share/arc"
    directory.mkdir(parents=True)
    for name in [*STOCK, "scan_common.sh"]:
        update(directory / name, f"#!/bin/sh\necho stock {name}\n")
    (tmp_path / "units").mkdir()
    monkeypatch.setenv("ARC_LOCATION", str(tmp_path))
    monkeypatch.setenv("PATH", "")  # no dpkg
    monkeypatch.setattr(systemd, "UNIT_DIRECTORY", str(tmp_path / "units"))
    monkeypatch.setattr(systemd, "RUNNING_MARK", str(tmp_path / "no-systemd"))
    monkeypatch.setattr(systemd, "PACKAGED_UNIT", str(tmp_path / "packaged.service"))
    # A developer's checkout may well be writable by a group. See test_install_trust.py.
    monkeypatch.setattr(trust, "code_paths", list)
    return directory


@pytest.fixture
def arcscan(data, capsys):
    def run(*words, status=0):
        assert main([*words, "--data-dir", str(data)]) == status
        return capsys.readouterr()

    return run


def update(path, text):
    """As a package manager does it."""
    new = path.with_name("new")
    new.write_text(text)
    new.chmod(0o750)
    new.rename(path)


def snapshot(data, exact=True):
    def describe(path):
        status = path.lstat()
        if path.is_dir():
            return status.st_mode
        content = os.readlink(path) if path.is_symlink() else path.read_bytes()
        identity = (status.st_ino, status.st_mtime_ns, status.st_nlink) if exact else ()
        return content, status.st_mode, identity

    root = data.parents[1]
    return {str(path.relative_to(root)): describe(path) for path in root.rglob("*")}


def output_of(*argv, **options):
    return subprocess.run(argv, capture_output=True, text=True, check=True, **options).stdout


def test_ours_are_started_and_the_stock_ones_stay_beside_them(data, arcscan):
    os.umask(0o077)
    arcscan("install")
    assert output_of(data / "scan-SLURM-job", "--help").startswith("usage: scan-SLURM-job")
    assert output_of(data / "scan-SLURM-job.stock") == "stock scan-SLURM-job\n"
    assert output_of(data / "scan-lsf-job") == "stock scan-lsf-job\n"
    assert (data / "arcscan").resolve() == Path(sys.executable).with_name("arcscan").resolve()
    modes = {"submit-oar-job": 0o755, "cancel-oar-job": 0o755, "OARmod.pm": 0o644}
    for name, mode in modes.items():
        assert (data / name).read_bytes() == (CHECKOUT / "libexec" / name).read_bytes()
        assert (data / name).stat().st_mode & 0o777 == mode
    assert (data / "arcscan.d").stat().st_mode & 0o777 == 0o755


def test_uninstall_restores_the_very_same_files(data, arcscan):
    update(data / "submit-oar-job", "the site's own")
    (data / "scan-sge-job").symlink_to("/nowhere/the-sites-own")
    before = snapshot(data)
    arcscan("install", "--systemd")
    arcscan("uninstall")
    assert snapshot(data) == before
    assert "Nothing to change" in arcscan("uninstall", "--check").out


def test_a_second_run_touches_nothing(data, arcscan):
    assert json.loads(arcscan("install", "--systemd", "--json").out)["changed"] is True
    installed = snapshot(data)
    assert json.loads(arcscan("install", "--systemd", "--json").out)["changed"] is False
    assert snapshot(data) == installed


@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_looking_lists_what_doing_does_and_changes_nothing(data, arcscan, command):
    if command == "uninstall":
        arcscan("install")
    before = snapshot(data)
    foreseen = json.loads(arcscan(command, "--dry-run", "--json").out)
    assert "scan-condor-job" in arcscan(command, "--check", status=1).out
    assert snapshot(data) == before
    assert json.loads(arcscan(command, "--json").out) == {**foreseen, "changed": True}
    arcscan(command, "--check")


def test_the_state_through_an_update_of_arc(data, arcscan, monkeypatch):
    def states():
        return {installed_state(lrms) for lrms in ("condor", "slurm", "sge")}

    assert states() == {InstallState.STOCK}
    arcscan("install")
    assert states() == {InstallState.OURS}
    for name in "scan-condor-job", "scan-SLURM-job", "scan-sge-job":  # the last had no stock one
        update(data / name, "newer")
    assert states() == {InstallState.REVERTED}
    arcscan("install", "--check", status=1)
    arcscan("install")
    assert states() == {InstallState.OURS}
    update(data / "scan-condor-job", "newest")
    arcscan("uninstall")
    assert states() == {InstallState.STOCK}
    assert (data / "scan-condor-job").read_text() == "newest"
    assert (data / "scan-sge-job").read_text() == "newer"
    assert not list(data.glob("*.stock"))
    monkeypatch.setenv("ARC_LOCATION", str(data))
    assert states() == {InstallState.NO_ARC}


def test_a_stock_scanner_that_was_copied_through_our_link(data, arcscan):
    before = snapshot(data)
    arcscan("install")
    shutil.copy(data / "scan-fork-job.stock", data / "scan-fork-job")
    assert installed_state("fork") is InstallState.REVERTED
    arcscan("install")
    assert installed_state("fork") is InstallState.OURS
    arcscan("uninstall")
    assert snapshot(data) == before


def test_a_link_that_was_made_by_hand_is_not_taken_for_the_stock_scanner(data, arcscan):
    before = snapshot(data)
    (data / "scan-fork-job").rename(data / "scan-fork-job.stock")
    (data / "scan-fork-job").symlink_to(Path(sys.executable).with_name("scan-fork-job"))
    assert installed_state("fork") is InstallState.OURS
    arcscan("install")
    arcscan("uninstall")
    assert snapshot(data) == before


def test_a_script_that_is_being_read_is_left_whole(data, arcscan):
    with open(data / "scan-fork-job") as stock:
        arcscan("install")
        assert stock.read() == "#!/bin/sh\necho stock scan-fork-job\n"
    update(data / "arcscan.d/submit-oar-job", "an older release's")
    with open(data / "submit-oar-job") as older:
        arcscan("install")
        assert older.read() == "an older release's"
    assert "submit_common.sh" in (data / "submit-oar-job").read_text()


@pytest.mark.parametrize("then", ["install", "uninstall"])
@pytest.mark.parametrize("first", ["install", "uninstall"])
def test_an_interruption_anywhere_needs_only_another_run(data, monkeypatch, first, then):
    ours = product.data_files()["scan-fork-job"]
    files = {"arcscan": Link("/bin/true"), "OARmod.pm": File(b"1;"), "scan-fork-job": ours}
    stock = (data / "scan-fork-job").read_bytes()
    calls_left = -1

    def interruptible(function):
        def call(*arguments, **keywords):
            nonlocal calls_left
            calls_left -= 1
            if calls_left == -1:
                raise KeyboardInterrupt
            return function(*arguments, **keywords)

        return call

    def run(command):
        directory = DataDirectory(str(data))
        plan = directory.install(files, True) if command == "install" else directory.uninstall()
        for change in list(plan):
            change.apply()

    monkeypatch.setattr(os, "fsync", lambda _: None)
    for name in "mkdir", "rmdir", "write", "link", "symlink", "rename", "unlink":
        monkeypatch.setattr(os, name, interruptible(getattr(os, name)))
    expected = {"uninstall": snapshot(data, exact=False)}
    run("install")
    expected["install"] = snapshot(data, exact=False)
    for allowed in range(100):
        run("uninstall" if first == "install" else "install")
        calls_left = allowed
        try:
            run(first)
            break
        except KeyboardInterrupt:
            assert (data / "scan-fork-job").read_bytes() in (stock, ours.content)
        run(then)
        assert snapshot(data, exact=False) == expected[then], f"after {allowed} calls"
    assert 8 < allowed < 99


def test_the_scanner_of_a_backend_that_has_gone_is_taken_out(data, arcscan, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("backends.registry.installed", lambda _: {"lsf": "elsewhere:Backend"})
        arcscan("install")
    assert installed_state("lsf") is InstallState.OURS
    arcscan("install")
    assert output_of(data / "scan-lsf-job") == "stock scan-lsf-job\n"


def test_the_unit_comes_on_request_and_is_then_kept_up(data, arcscan):
    unit = Path(systemd.UNIT_DIRECTORY, "arcscan.service")
    arcscan("install")
    assert not unit.exists()
    arcscan("install", "--systemd")
    unit.write_text(unit.read_text().replace("ExecStart=", "ExecStart=/old"))
    arcscan("install")
    assert f"\nExecStart={Path(sys.executable).with_name('arcscan')} scan\n" in unit.read_text()
    enabled = unit.parent / "multi-user.target.wants/arcscan.service"
    enabled.parent.mkdir()
    enabled.symlink_to(unit)
    arcscan("uninstall")
    assert not unit.exists()
    assert not enabled.is_symlink()


def test_a_running_service_is_stopped_before_its_unit_goes(data, arcscan):
    arcscan("install", "--systemd")
    os.mkdir(systemd.RUNNING_MARK)
    changes = json.loads(arcscan("uninstall", "--dry-run", "--json").out)["changes"]
    assert [change["action"] for change in changes[:3]] == ["stop", "remove", "reload"]


@pytest.mark.parametrize("name", ["share/arc/scan-fork-job.stock", "units/arcscan.service"])
def test_a_file_of_the_sites_that_is_in_the_way_stops_everything(data, arcscan, tmp_path, name):
    (tmp_path / name).write_text("the site's own")
    before = snapshot(data)
    assert f"{name} is not arcscan's" in arcscan("install", "--systemd", status=2).err
    arcscan("uninstall")
    assert snapshot(data) == before


def test_two_runs_do_not_overlap(data, arcscan):
    other = os.open(data, os.O_RDONLY)
    fcntl.flock(other, fcntl.LOCK_EX)
    assert "another process has locked" in arcscan("install", status=2).err
    os.close(other)


def test_without_arex_there_is_one_line(data, arcscan):
    shutil.rmtree(data)
    assert arcscan("install", status=2).err == (
        f"arcscan: A-REX's scripts are not in {data}: install A-REX, or give --data-dir\n"
    )
    assert arcscan("uninstall", status=2).err == f"arcscan: {data} is not a directory\n"


@pytest.mark.parametrize("prefix", ["/opt/my tools", "/opt/" + "x" * 120])
def test_an_interpreter_that_the_kernel_could_not_start_is_refused(arcscan, monkeypatch, prefix):
    monkeypatch.setattr(sys, "prefix", prefix)
    assert "cannot be a script's interpreter" in arcscan("install", status=2).err


def test_a_launcher_ignores_the_working_directory_and_pythons_variables(data, arcscan, tmp_path):
    arcscan("install")
    for directory in tmp_path, data, data / "arcscan.d":
        (directory / "argparse.py").write_text("print('planted'); raise SystemExit")
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": ":"}}
    assert output_of(Path(sys.executable).with_name("scan-fork-job"), **options) == "planted\n"
    assert output_of(data / "scan-fork-job", "--version", **options).startswith("arcscan ")


def test_a_packages_service_is_stopped_and_disabled_too(data, arcscan):
    Path(systemd.PACKAGED_UNIT).touch()
    enabled = Path(systemd.UNIT_DIRECTORY, "multi-user.target.wants/arcscan.service")
    enabled.parent.mkdir()
    enabled.symlink_to(systemd.PACKAGED_UNIT)
    arcscan("install")
    os.mkdir(systemd.RUNNING_MARK)
    changes = json.loads(arcscan("uninstall", "--dry-run", "--json").out)["changes"]
    assert changes[:2] == [
        {"action": "stop", "path": "arcscan.service"},
        {"action": "remove", "path": str(enabled)},
    ]


def test_refreshing_renews_our_files_and_switches_nothing(data, arcscan, monkeypatch):
    before = snapshot(data)
    arcscan("install", "--refresh")
    assert snapshot(data) == before
    with monkeypatch.context() as older_release:
        older_release.setattr("backends.registry.BACKENDS", {"fork": ""})
        arcscan("install")
    update(data / "arcscan.d/submit-oar-job", "an older release's")
    update(data / "scan-fork-job", "from an update of ARC")
    arcscan("install", "--refresh")
    assert "submit_common.sh" in (data / "submit-oar-job").read_text()
    assert installed_state("fork") is InstallState.OURS
    assert installed_state("condor") is InstallState.STOCK


def test_where_an_update_of_arc_would_undo_it_the_remedy_is_named(arcscan):
    assert arcscan("install", "--dry-run").err == ""
    assert "run `arcscan install` after each" in arcscan("install").err


@pytest.fixture
def install_on(arcscan, tmp_path):
    """What `install` says last, where arc.conf has these lines in [lrms]."""
    os.mkfifo(tmp_path / "gm.fifo")

    def last_words(lines, arex_runs=True):
        (tmp_path / "arc.conf").write_text(f"[arex]\ncontroldir = {tmp_path}\n[lrms]\n{lines}\n")
        with open(tmp_path / "gm.fifo" if arex_runs else os.devnull, "r+b", buffering=0):
            said = arcscan("install", "--config", str(tmp_path / "arc.conf")).out
        return said.split("\n\n")[-1]

    return last_words


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("lrms = condor", "a sleep of up to 60 s"),
        ("lrms = slurm grid", "a sleep of up to 30 s"),
        ("lrms = SLURM\nslurm_wakeupperiod = 45", "a sleep of up to 45 s"),
        ("lrms = oar", "A-REX starts arcscan within 10 s."),
        ("lrms = lsf", "goes on with the stock scanner for lsf"),
        ("", "names no batch system"),
    ],
)
def test_it_ends_with_what_happens_next(install_on, lines, expected):
    assert expected in install_on(lines)


def test_what_happens_next_depends_on_arex_and_on_what_was_there(install_on):
    assert "A-REX is not running" in install_on("lrms = fork", arex_runs=False)
    assert "goes on with arcscan" in install_on("lrms = fork")


def test_uninstall_removes_the_metrics_file_last(arcscan, tmp_path):
    metrics = tmp_path / "arcscan.prom"
    metrics.touch()
    Path(os.environ["ARCSCAN_CONFIG"]).write_text(f"metrics_file = {metrics}\n")
    arcscan("install")
    changes = json.loads(arcscan("uninstall", "--json").out)["changes"]
    assert changes[-1] == {"action": "remove", "path": str(metrics)}
    assert not metrics.exists()


def test_spoilt_settings_do_not_bar_the_way_back(data, arcscan):
    arcscan("install")
    Path(os.environ["ARCSCAN_CONFIG"]).write_text("nonsense\n")
    assert "remove it yourself" in arcscan("uninstall").err
    assert installed_state("fork") is InstallState.STOCK
