"""The completion script, in bash. The live tests press Tab in bash and zsh."""

import contextlib
import io
import subprocess

import pytest

from scanner.cli.main import SUMMARIES, main

ASK = """
source "$1"; shift
read -r -a registered < <(complete -p arcscan)
COMP_WORDS=(arcscan "$@") COMP_CWORD=$#
"${registered[-2]}"
printf '%s\\n' "${COMPREPLY[@]}"
"""


@pytest.fixture(scope="module")
def offered(tmp_path_factory):
    directory = tmp_path_factory.mktemp("completion")
    with contextlib.redirect_stdout(io.StringIO()) as script:
        assert main(["completion", "bash"]) == 0
    (directory / "script").write_text(script.getvalue())
    (directory / "arc.conf").touch()
    (directory / "arcdata").mkdir()

    def ask(line):
        argv = ["bash", "-c", ASK, "bash", "./script", *line.split(" ")]
        return set(subprocess.check_output(argv, cwd=directory, text=True).split())

    return ask


def test_every_command_is_offered(offered):
    assert offered("") == set(SUMMARIES)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("un", {"uninstall"}),
        ("--v", {"--version"}),
        ("install --d", {"--dry-run", "--data-dir", "--divert"}),
        ("scan --acc", {"--accounting-wait"}),
        ("condor q", {"queue"}),
        ("condor queue --pr", {"--prometheus"}),
        ("completion ", {"bash", "zsh"}),
        ("scan --config arc", {"arc.conf", "arcdata"}),
        ("install --data-dir arc", {"arcdata"}),
    ],
)
def test_what_is_offered(offered, line, expected):
    assert offered(line) == expected
