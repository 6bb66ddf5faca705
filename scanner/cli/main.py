"""`arcscan COMMAND`. Only the command that is asked for is imported."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from backends import registry
from backends.commands import Command
from scanner import __version__
from scanner.cli.common import add_file_arguments, exit_status

DESCRIPTION = "The job scanner for an ARC Compute Element."
# Each is the COMMAND of the module of that name in this package.
COMMANDS = {
    "demo": "scan a few local processes, to show what the scanner does",
    "doctor": "check that the scanner can do its work here",
    "compare": "list the jobs for which the stock scanner's result differs",
    "install": "put our scanners in ARC's data directory",
    "uninstall": "put the stock scanners back",
    "check-settings": "check a settings file, with no CE around it",
    "status": "the tracked jobs, the last pass and recent results",
    "explain": "one job's state, verdict and evidence",
    "results": "list and sum past results: what failed, whose, and why",
    "nodes": "which hosts are failing jobs",
    "accounting": "check A-REX's accounting against the batch system",
    "metrics": "the scanner's figures as Prometheus text",
    "completion": "print a shell's completion script",
}
SUMMARIES = {
    "scan": "run the scanner for the batch system that arc.conf names",
    **COMMANDS,
    "condor": "HTCondor's queue and pool statistics",
    "glidein": "glideinWMS diagnostics",
    "oar": "OAR's planning and network topology",
}
KESTREL_NAMES = {
    "gfactory_entry_requests": "requests",
    "gfactory_frontend_groups": "groups",
    "gfactory_frontend_info": "frontends",
    "gwms_analyze_job": "analyze",
    "gwms_compare_collectors": "compare",
    "gwms_site_summary": "sites",
    "kestrel_unzip_log": "log",
}


class Invocation(NamedTuple):
    program: str  # the command's full name
    command: Command
    words: Sequence[str]  # those that are left for it

    def parse(self, parser_class: type[ArgumentParser] = ArgumentParser) -> Namespace:
        return command_parser(self.program, self.command, parser_class).parse_args(self.words)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["scan"]:
        from scanner.cli.scan import scan

        return scan(None, words[1:])
    return exit_status("arcscan", lambda: _run(find_command(words)))


def kestrel() -> int:
    """The glideinWMS diagnostics under the names that factory operators know."""
    program = os.path.basename(sys.argv[0])
    found = find_command(["glidein", KESTREL_NAMES[program], *sys.argv[1:]])
    return exit_status(program, lambda: _run(found._replace(program=program)))


def find_command(
    words: Sequence[str], parser_class: type[ArgumentParser] = ArgumentParser
) -> Invocation:
    name = words[0] if words else ""
    if name in COMMANDS:
        command = registry.load(f"scanner.cli.{name.replace('-', '_')}:COMMAND")
        return Invocation(f"arcscan {name}", command, words[1:])
    groups = registry.COMMAND_GROUPS
    if name not in groups and not name.startswith("-"):
        groups = registry.installed("arcscan.commands")
    if name not in groups:
        parser = parser_class(prog="arcscan", description=DESCRIPTION)
        _explain_choices(parser, SUMMARIES, words)
    commands: Mapping[str, Command] = registry.load(groups[name])
    if len(words) < 2 or words[1] not in commands:
        choices = {each: command.summary for each, command in offered(commands).items()}
        parser = parser_class(prog=f"arcscan {name}", description=group_description(name))
        _explain_choices(parser, choices, words[1:])
    return Invocation(f"arcscan {name} {words[1]}", commands[words[1]], words[2:])


def group_description(name: str) -> str:
    return f"Commands for {SUMMARIES.get(name, name)}."


def offered(commands: Mapping[str, Command]) -> dict[str, Command]:
    return {name: command for name, command in commands.items() if not command.internal}


def command_parser(
    program: str, command: Command, parser_class: type[ArgumentParser] = ArgumentParser
) -> ArgumentParser:
    parser = parser_class(prog=program, description=command.summary)
    command.add_arguments(parser)
    add_file_arguments(parser)
    forms = {"json": "print JSON, one line for each answer"}
    if command.has_gauges:
        forms["prometheus"] = "print Prometheus text"
    for form, effect in forms.items():
        parser.add_argument(f"--{form}", dest="form", action="store_const", const=form, help=effect)
    return parser


def _run(found: Invocation) -> int:
    try:
        args = found.parse()
    except SystemExit:
        if "--nagios" in found.words:
            return 3  # UNKNOWN: to a monitoring system, argparse's 2 is a CE that has failed
        raise
    from scanner.cli.context import SiteContext
    from scanner.cli.render import show

    return show(found.command.run(args, SiteContext(args.config, args.settings)), args.form)


def _explain_choices(
    parser: ArgumentParser, choices: Mapping[str, str], words: Sequence[str]
) -> None:
    """Print the help, the version or the usage error, and exit."""
    parser.add_argument("--version", action="version", version=f"arcscan {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in choices.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(words[:1])
