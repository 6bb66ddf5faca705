"""`log --summary` over many pilots: which test fails at which entry, and how often."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from backends.base import BackendUnavailable, ConfigError
from backends.commands import Context, Report, Table
from backends.pilots.blocks import ENCODED_SUMMARY, PLAIN_SUMMARY
from backends.pilots.summary import FailedTest, failure_in, last_summary
from backends.text import some

# A pilot names its entry as it starts, and writes its summary last.
_HEAD_BYTES, _TAIL_BYTES = 16 << 10, 256 << 10
_MOST_WARNINGS = 5
_ENTRY_LINE = re.compile(rb"^glidein_entry *= '([^'\n]{1,200})'", re.MULTILINE)
# Where a factory keeps an entry's logs.
_ENTRY_DIRECTORY = re.compile(r"/entry_([^/]+)/[^/]*$")
_STREAM_SUFFIX = re.compile(r"(?:\.|(?<=/)|^)(?:std)?(?:out|err)$")


class _Ends(NamedTuple):
    head: bytes
    tail: bytes


class _Pilot(NamedTuple):
    source: str
    entry: str
    has_summary: bool
    failure: FailedTest | None


class _Group(NamedTuple):
    entry: str | None
    test: str
    failed: int
    pilots: int  # those of the entry that wrote a summary
    example: str
    reason: str  # the commonest, which the example has


def count_failures(sources: Sequence[str], context: Context) -> Report:
    """Each source is a file, a directory of them, or a job."""
    problems: list[str] = []
    pilots = [_pilot(outputs, problems) for outputs in _outputs(sources, context, problems)]
    pilots = [each for each in pilots if each.has_summary or each.entry]
    groups = _groups([each for each in pilots if each.has_summary])
    failed = sum(group.failed for group in groups)
    silent = sum(not each.has_summary for each in pilots)
    rows = [
        [g.entry, g.test, g.failed, g.pilots, f"{g.failed / g.pilots:.0%}", g.reason]
        for g in groups
    ]
    table = Table(["Entry", "Test", "Failed", "Pilots", "Share", "Reason"], rows)
    total = f"{some(len(pilots), 'pilot')}: {failed} failed, and {silent} wrote no summary."
    data = {
        "pilots": len(pilots),
        "failed": failed,
        "without_summary": silent,
        "failures": [group._asdict() for group in groups],
    }
    if not pilots:
        problems.append("found no pilot's output")
    if len(problems) > _MOST_WARNINGS:
        problems[_MOST_WARNINGS:] = [f"and {len(problems) - _MOST_WARNINGS} more"]
    return Report(data, [table, total] if rows else [total], problems, int(bool(problems)))


def _groups(pilots: Sequence[_Pilot]) -> list[_Group]:
    at_entry = Counter(pilot.entry for pilot in pilots)
    reasons: dict[tuple[str, str], dict[str, list[str]]] = {}
    for pilot in pilots:
        if pilot.failure:
            sources = reasons.setdefault((pilot.entry, pilot.failure.test), {})
            sources.setdefault(pilot.failure.reason, []).append(pilot.source)
    groups = []
    for (entry, test), sources in sorted(reasons.items()):
        reason = max(sources, key=lambda each: len(sources[each]))
        failed = sum(map(len, sources.values()))
        example = sources[reason][0]
        groups.append(_Group(entry or None, test, failed, at_entry[entry], example, reason))
    return sorted(groups, key=lambda group: -group.failed)


def _pilot(outputs: Iterable[tuple[str, _Ends]], problems: list[str]) -> _Pilot:
    """From its stdout and stderr. The second is read only if the first does not say enough."""
    source = entry = xml = ""
    try:
        for name, ends in outputs:
            if named := _ENTRY_LINE.search(ends.head):
                entry = named[1].decode(errors="replace")
            if not xml:
                source, xml = name, last_summary(ends.tail)
            if xml and entry:
                break
    except (ConfigError, BackendUnavailable) as error:
        problems.append(str(error))
    is_pilots_file = xml or os.path.basename(source).startswith("job.")
    if not entry and is_pilots_file and (kept := _ENTRY_DIRECTORY.search(os.path.abspath(source))):
        entry = kept[1]
    return _Pilot(source, entry, bool(xml), failure_in(xml))


def _outputs(
    sources: Sequence[str], context: Context, problems: list[str]
) -> Iterator[Iterator[tuple[str, _Ends]]]:
    """For each pilot, its outputs. NAME.out and NAME.err are one pilot's."""
    by_stem: dict[str, set[str]] = {}
    for source in dict.fromkeys(sources):
        if not is_path(source):
            yield _job_outputs(source, context)
            continue
        for path in _files_in(os.path.normpath(source), problems):
            by_stem.setdefault(_STREAM_SUFFIX.sub("", path), set()).add(path)
    for stem in sorted(by_stem):
        yield ((path, _ends_of_file(path)) for path in sorted(by_stem[stem], reverse=True))


def is_path(source: str) -> bool:
    """As against a job's id or URL."""
    return os.path.lexists(source) or ("/" in source and "://" not in source)


def _files_in(path: str, problems: list[str]) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return

    def complain(error: OSError) -> None:
        problems.append(f"cannot list {error.filename}: {error.strerror}")

    for directory, _, names in os.walk(path, onerror=complain):
        yield from (f"{directory}/{name}" for name in names if _STREAM_SUFFIX.search(name))


@contextmanager
def opened(path: str) -> Iterator[int]:
    """A descriptor to read. Without O_NONBLOCK, a pipe that has no writer would wait for ever."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None


def _ends_of_file(path: str) -> _Ends:
    with opened(path) as descriptor:
        size = os.fstat(descriptor).st_size
        head = os.pread(descriptor, _HEAD_BYTES, 0)
        tail = os.pread(descriptor, _HEAD_BYTES, max(size - _HEAD_BYTES, 0))
        if size > _HEAD_BYTES and PLAIN_SUMMARY not in tail and ENCODED_SUMMARY not in tail:
            tail = os.pread(descriptor, _TAIL_BYTES, max(size - _TAIL_BYTES, 0))
    return _Ends(head, tail)


def _job_outputs(job_id: str, context: Context) -> Iterator[tuple[str, _Ends]]:
    errors = []
    keys = "joboption_stdout", "joboption_stderr"
    for key in keys:
        head = tail = b""
        try:
            for piece in context.job_file(job_id, key):
                head += piece[: _HEAD_BYTES - len(head)]
                tail = (tail + piece)[-_TAIL_BYTES:]
        except ConfigError as error:
            errors.append(error)
        yield job_id, _Ends(head, tail)
    if len(errors) == len(keys):
        raise ConfigError(f"there is no file {job_id}, and as a job: {errors[0]}")
