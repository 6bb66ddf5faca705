"""`arcscan completion`: a static script, so that pressing Tab starts no Python."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping

import shtab

from backends import registry
from backends.commands import Command, Context, Report
from scanner.cli import main, scan


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh"])


def _completion(args: Namespace, _context: Context) -> Iterator[Report]:
    whole = _choice_of(ArgumentParser("arcscan"), every_parser(), main.SUMMARIES)
    whole.add_argument("--version", action="store_true", help="show the version")
    script = shtab.complete(whole, args.shell)
    yield Report({"shell": args.shell, "script": script}, [script])


def every_parser() -> dict[str, ArgumentParser]:
    """By the word that follows `arcscan`. It imports every command, which main never needs."""
    parsers = {"scan": scan.argument_parser("arcscan scan")}
    for name in main.COMMANDS:
        found = main.find_command([name])
        parsers[name] = main.command_parser(found.program, found.command)
    groups = {**registry.installed("arcscan.commands"), **registry.COMMAND_GROUPS}
    for group, target in groups.items():
        commands = main.offered(registry.load(target))
        parsers[group] = _choice_of(
            ArgumentParser(f"arcscan {group}", description=main.group_description(group)),
            {name: main.command_parser(name, each) for name, each in commands.items()},
            {name: each.summary for name, each in commands.items()},
        )
    return parsers


def _choice_of(
    choice: ArgumentParser, parsers: Mapping[str, ArgumentParser], helps: Mapping[str, str]
) -> ArgumentParser:
    commands = choice.add_subparsers(title="commands")
    for name, parser in parsers.items():
        _mark_paths(parser)
        commands.add_parser(name, help=helps.get(name, name), parents=[parser], add_help=False)
    return choice


def _mark_paths(parser: ArgumentParser) -> None:
    for action in parser._actions:
        value = str(action.metavar or action.dest).upper()
        if action.nargs != 0 and value.endswith(("FILE", "PATH", "DIR")):
            kind = shtab.DIRECTORY if value.endswith("DIR") else shtab.FILE
            action.complete = kind  # type: ignore[attr-defined]


COMMAND = Command("Print a shell's completion script.", _add_arguments, _completion)
