import os
import pty
import sys

import pytest

from backends.commands import Table
from scanner.cli.tables import labelled, table_lines

LONG = " ".join(["word"] * 30)


@pytest.fixture
def terminal(monkeypatch):
    ours, theirs = pty.openpty()
    with open(ours), open(theirs, "w") as stream:

        def of_width(columns):
            monkeypatch.setattr(sys, "stdout", stream)
            monkeypatch.setattr(os, "get_terminal_size", lambda _: os.terminal_size((columns, 24)))

        yield of_width


def test_a_pipe_gets_one_whole_line_for_each_row():
    table = Table(["Job", "Why"], [[12345, LONG], [None, "a\n\x1b[2Jb"]], "Title")
    assert list(table_lines(table)) == ["Title", "Job    Why", f"12345  {LONG}", "-      a ?[2Jb"]


@pytest.mark.parametrize(("columns", "used"), [(60, 60), (120, 120), (200, len(f"Job  {LONG}"))])
def test_a_brief_table_uses_the_terminals_width(terminal, columns, used):
    terminal(columns)
    _, row = table_lines(Table(["Job", "Why"], [[1, LONG]], brief=True))
    assert len(row) == used


def test_other_tables_are_wrapped_and_lose_nothing(terminal):
    terminal(50)
    lines = list(table_lines(Table(["A", "B"], [["x" * 70, LONG]])))
    assert max(map(len, lines)) <= 50
    assert ("".join(lines).count("x"), "".join(lines).count("word")) == (70, 30)


def test_a_labelled_path_stays_in_one_piece(terminal):
    terminal(30)
    path = "/a" * 30
    assert labelled([("File", f"is {path}"), ("Empty", "")]) == f"File  is\n      {path}"
