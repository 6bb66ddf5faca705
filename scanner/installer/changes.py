"""The steps of an installation. Each happens whole or not at all, and none writes into a file
that is in place, since a shell may be reading that as its script."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from scanner.arc.files import open_regular, put_in_place, put_whole


class Change(NamedTuple):
    action: str
    path: str
    apply: Callable[[], object]


class File(NamedTuple):
    content: bytes
    mode: int = 0o644


class Link(NamedTuple):
    target: str


def found_at(path: str) -> File | Link | None:
    if os.path.islink(path):
        return Link(os.readlink(path))
    with suppress(FileNotFoundError), open_regular(path) as (descriptor, status):
        return File(os.pread(descriptor, status.st_size, 0), stat.S_IMODE(status.st_mode))
    return None


def put(path: str, wanted: File | Link, draft: str) -> Iterator[Change]:
    """The draft is a free name on the same filesystem."""
    if found_at(path) != wanted:
        if isinstance(wanted, Link):
            link = partial(os.symlink, wanted.target)
            yield Change("link", path, partial(put_in_place, path, draft, link))
        else:
            yield Change(
                "write", path, partial(put_whole, path, wanted.content, wanted.mode, draft)
            )


def keep(path: str, kept: str, draft: str) -> Iterator[Change]:
    """Give a file a second name. Its owner, mode, times and labels stay with it."""
    if not is_same_file(path, kept):
        make = partial(os.link, path, follow_symlinks=False)
        yield Change("keep", kept, partial(put_in_place, kept, draft, make))


def remove(path: str) -> Iterator[Change]:
    if os.path.lexists(path):
        yield Change("remove", path, partial(os.unlink, path))


def is_same_file(one: str, other: str) -> bool:
    return os.path.lexists(other) and os.path.samestat(os.lstat(one), os.lstat(other))
