"""arcscan as others get it: built from a copy of the tree, and installed with pip."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.live.lab import LAB_HOME

CHECKOUT = Path(__file__).parents[2]
ENVIRONMENT = "/srv/env"
DATA = "/usr/share/arc"
RELEASE = "7c3e916fa6ae48c44b2f9490d126c97520462ad7"  # 0.1.0


def run(*argv, **options):
    """On the host. What it printed; it must succeed."""
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{argv}: {done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done.stdout


def pip(*words):
    return run(sys.executable, "-m", "pip", "--quiet", *words)


def copy_of_the_tree(directory):
    """A git repository of its own, with what is in the checkout now."""
    left_out = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "dist")
    tree = shutil.copytree(CHECKOUT, directory / "tree", ignore=left_out)
    shutil.rmtree(tree / "build", ignore_errors=True)
    run("git", "init", "--quiet", cwd=tree)
    run("git", "config", "user.name", "lab", cwd=tree)
    run("git", "config", "user.email", "root@ce.lab.test", cwd=tree)
    run("git", "add", ".", cwd=tree)
    run("git", "commit", "--quiet", "--no-gpg-sign", "--message", "A copy", cwd=tree)
    return tree


def copy_of_the_release(directory):
    tree, archive = directory / "tree", directory / "release.tar"
    tree.mkdir(parents=True)
    run("git", "archive", "--output", archive, RELEASE, cwd=CHECKOUT)
    run("tar", "--extract", "--no-same-permissions", "--file", archive, cwd=tree)
    return tree


def example(page, heading):
    """The first block of code under a heading of the manual."""
    text = (CHECKOUT / "docs" / page).read_text()
    return re.search(rf"^#+ {heading}\n.*?^```\w+\n(.*?)^```", text, re.M | re.S)[1]


def wheel_of(source, directory):
    pip("wheel", "--no-deps", "--wheel-dir", directory / "wheel", source)
    (wheel,) = (directory / "wheel").iterdir()
    return wheel


def install_offline(lab, *wheels):
    """In ENVIRONMENT, on the lab's own Python. Its commands come first on the lab's PATH."""
    version = lab.run("/usr/bin/python3", "-c", "import sys; print('%d.%d' % sys.version_info[:2])")
    house = lab.outside("/srv/wheels")
    only = ["--python-version", version.strip(), "--only-binary", ":all:"]
    pip("download", *only, "--dest", house, "pip", *wheels)
    inside = [f"/srv/wheels/{wheel.name}" for wheel in wheels]
    pip_wheel = f"/srv/wheels/{next(house.glob('pip-*.whl')).name}/pip"
    lab.run("/usr/bin/python3", "-m", "venv", "--without-pip", ENVIRONMENT)
    offline = ["--no-index", "--find-links", "/srv/wheels", "--no-compile"]
    lab.run(f"{ENVIRONMENT}/bin/python", pip_wheel, "install", *offline, *inside)
    for name in "python", "arcscan":
        command = lab.outside(f"/srv/bin/{name}")
        command.write_text(f'#!/bin/sh\nexec {ENVIRONMENT}/bin/{name} "$@"\n')
        command.chmod(0o755)


def find_python(version):
    """From PATH or pyenv, else from conda-forge."""
    name = f"python{version}"
    candidates = [shutil.which(name)]
    if shutil.which("pyenv"):
        candidates += Path(run("pyenv", "root").strip()).glob(f"versions/{version}.*/bin/{name}")
    for python in filter(None, candidates):
        # A shim of pyenv's is on PATH even where it refuses to run.
        if subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode == 0:
            return python
    prefix = LAB_HOME / name
    if not (prefix / ".ready").exists():
        assert shutil.which("micromamba"), f"neither {name} nor micromamba is on PATH"
        shutil.rmtree(prefix, ignore_errors=True)
        source = "--override-channels", "--channel", "conda-forge", f"python={version}"
        run("micromamba", "create", "--yes", "--always-copy", "--prefix", prefix, *source)
        run("chmod", "-R", "go-w", prefix)  # or `arcscan install` refuses it
        (prefix / ".ready").touch()
    return prefix / "bin" / name


def listing(lab):
    """Every name in ARC's data directory, with all that can be told about its file."""
    forms = ["-type", "d", "-printf", r"%P\n", "-o", "-printf", r"%P %y %m %U:%G %T@ %n %l\n"]
    names = lab.run("find", DATA, *forms)
    sums = lab.run("sh", "-c", f"sha256sum {DATA}/*-job")
    return sorted((names + sums).splitlines())


def files_in(directory):
    return {
        os.path.relpath(path, directory): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
