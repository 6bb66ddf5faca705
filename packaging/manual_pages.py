"""manual_pages.py DIRECTORY: writes arcscan(1), and a page for each command and group."""

from __future__ import annotations

import gzip
import sys
from argparse import ArgumentParser
from pathlib import Path

from argparse_manpage.manpage import Manpage

from scanner import __version__
from scanner.cli.completion import every_parser
from scanner.cli.main import DESCRIPTION, SUMMARIES

_MANUAL = "The manual is in /usr/share/doc/arcscan."


def write_page(directory: Path, parser: ArgumentParser, summary: str, see_also: str) -> None:
    page = Manpage(parser, format="single-commands-section")
    name = parser.prog.replace(" ", "-")
    page.prog, page.description = name, summary
    page.source, page.manual = f"arcscan {__version__}", "arcscan"
    page.add_section("see also", "=", f"{see_also}\n.PP\n{_MANUAL}")
    (directory / f"{name}.1.gz").write_bytes(gzip.compress(str(page).encode(), mtime=0))


def main(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    helps = SUMMARIES
    for name, parser in every_parser().items():
        write_page(directory, parser, helps[name], ".BR arcscan (1)")
    overview = ArgumentParser("arcscan", usage="arcscan COMMAND ...", description=DESCRIPTION)
    commands = overview.add_argument_group("commands")
    for name, summary in helps.items():
        commands.add_argument(name, help=summary)
    pages = "\n".join(f".BR arcscan-{name} (1)," for name in helps).rstrip(",")
    write_page(directory, overview, "the job scanner for an ARC Compute Element", pages)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
