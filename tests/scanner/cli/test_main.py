"""The help of `arcscan` and of its groups."""

import pytest

from backends import registry
from scanner.cli.main import SUMMARIES, main


def help_of(capsys, *words):
    with pytest.raises(SystemExit) as stop:
        main([*words, "--help"])
    assert stop.value.code == 0
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("group", registry.COMMAND_GROUPS)
def test_a_groups_help_describes_that_group(capsys, group):
    summary = SUMMARIES[group]
    shown = help_of(capsys, group)
    assert summary in shown
    assert "The job scanner" not in shown


@pytest.mark.parametrize("name", ["submit", "cancel", "info"])
def test_an_internal_command_works_but_is_not_offered(capsys, name):
    assert name not in help_of(capsys, "oar")
    assert help_of(capsys, "oar", name).startswith(f"usage: arcscan oar {name}")
