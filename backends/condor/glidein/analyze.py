"""`analyze`: the entries or sites that match a job, and why the others do not."""

from __future__ import annotations

import re
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from backends.base import BackendUnavailable, ConfigError
from backends.commands import Command, Context, Report
from backends.condor.bindings import local_schedd
from backends.condor.glidein import ads
from backends.condor.glidein.outcome import CANNOT_TELL, EXCLUDED, MATCHES
from backends.condor.pool import query
from backends.condor.pool.query import text_of
from backends.text import one_line

_NOT_COUNTED = {3: "removed", 4: "completed", 5: "held"}  # by JobStatus


class Finding(NamedTuple):
    name: str  # of the entry or its site, whichever is listed
    entry: str
    group: str | None
    verdict: str
    check: str
    clause: str
    detail: str


class _Analysis(NamedTuple):
    plural: str  # what is listed, such as "sites"
    findings: list[Finding]  # one for each entry
    warnings: list[str]


def _job_id(text: str) -> str:
    if not re.fullmatch(r"\d{1,10}(\.\d{1,10})?", text, re.ASCII):
        raise ArgumentTypeError(f"{text[:60]!r} is not a job id, such as 1234 or 1234.0")
    return text


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job", type=_job_id, metavar="CLUSTER[.PROC]")
    query.add_pool(parser)
    parser.add_argument(
        "-n", "--name", type=query.host, metavar="SCHEDD", help="the job's schedd (default: local)"
    )
    ads.add_entry_arguments(parser, None)
    parser.add_argument("--all", action="store_true", help="show exclusions beside any matches")
    parser.add_argument("--unsafe", action="store_true", help="accepted, and changes nothing")
    query.add_timeout(parser)
    parser.set_defaults(constraints=())


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    give_up_at = time.monotonic() + args.timeout

    def ask(who: str, question: Any) -> Any:
        return query.ask(who, question, ads.condor_options(context), query.time_left(give_up_at))

    collector = query.the_collector(args.pool)
    location = ask(collector, partial(_locate_schedd, args)) if args.name else None
    schedd = f"the schedd {args.name}" if args.name else "the schedd"
    job = ask(schedd, partial(_fetch_job, args.job, schedd, location))
    analysis: _Analysis = ask(collector, partial(_analyze, args, job))

    report = _report(args.job, analysis.plural, analysis.findings, args.all)
    yield report._replace(warnings=analysis.warnings)


def _locate_schedd(args: Namespace, htcondor: Any) -> dict[str, str]:
    attributes = ["Name", "MyAddress", "CondorVersion"]
    for ad in query.collector_ads(htcondor, args.pool, "Schedd", (), attributes):
        if (text_of(ad, "Name") or "").lower() == args.name.lower():
            return {name: text_of(ad, name) or "" for name in attributes}
    raise BackendUnavailable(f"{query.the_collector(args.pool)} knows no schedd {args.name}")


def _fetch_job(job_id: str, schedd: str, location: dict[str, str] | None, htcondor: Any) -> str:
    """The job's ad, as text."""
    import classad2

    parts = zip(("ClusterId", "ProcId"), job_id.split("."))
    constraint = " && ".join(f"{name} == {int(number)}" for name, number in parts)
    handle = htcondor.Schedd(classad2.ClassAd(location)) if location else local_schedd(htcondor)
    jobs = handle.query(constraint, limit=2)
    if not jobs:
        raise BackendUnavailable(f"{schedd} has no job {job_id}")
    if len(jobs) > 1:
        raise ConfigError(f"cluster {job_id} has several jobs: name one, as CLUSTER.PROC")
    return repr(jobs[0])


def _analyze(args: Namespace, job_text: str, htcondor: Any) -> _Analysis:
    import classad2

    from backends.condor.glidein.entries import Matcher
    from backends.condor.glidein.match_syntax import hidden_from_loops

    job = classad2.ClassAd(job_text)
    is_cms = (text_of(job, "x509UserProxyFirstFQAN") or "").startswith("/cms")
    grouping = ads.GROUPINGS[args.entries or ("cms" if is_cms else "site")]
    entries = ads.ads_of_type(htcondor, args, "glideresource")
    matcher, findings = Matcher(job), []
    for entry in ads.matching(entries, "GlideGroupName", args.group):
        name = text_of(entry, "Name") or ""
        listed_as = text_of(entry, grouping.attribute) or name
        group = text_of(entry, "GlideGroupName")
        findings.append(Finding(listed_as, name, group, **matcher.judge(entry)._asdict()))
    findings.sort(key=lambda each: (each.name, each.entry))
    warnings = []
    if status := _NOT_COUNTED.get(query.value_of(job, "JobStatus")):
        warnings.append(f"job {args.job} is {status}, so no frontend asks pilots for it")
    if any(map(hidden_from_loops, matcher.match_expressions)):
        warnings.append(
            "a match expression uses `job` or `glidein` inside a comprehension. It is judged as "
            "written, but a frontend's Python may raise NameError there, and match nothing"
        )
    return _Analysis(grouping.plural, findings, warnings)


def _report(job_id: str, kind: str, findings: Sequence[Finding], show_all: bool) -> Report:
    """A site has the best verdict of its entries."""
    best: dict[str, str] = {}
    for verdict in EXCLUDED, CANNOT_TELL, MATCHES:
        best.update({each.name: verdict for each in findings if each.verdict == verdict})
    names = {
        verdict: sorted(name for name in best if best[name] == verdict)
        for verdict in (MATCHES, CANNOT_TELL, EXCLUDED)
    }
    deciding = [each for each in findings if each.verdict == best[each.name]]

    shown = []
    if not findings:
        shown.append(f"The collector lists no {kind}.")
    elif names[MATCHES]:
        lines = [f"- {one_line(name)}" for name in names[MATCHES]]
        shown.append("\n".join([f"Matching {kind}:", *lines]))
    elif not names[CANNOT_TELL]:
        shown.append(f"Job {job_id} is excluded by all {kind}.")
    shown += _by_reason([each for each in deciding if each.verdict == CANNOT_TELL])
    if show_all or not names[MATCHES]:
        shown += _by_reason([each for each in deciding if each.verdict == EXCLUDED])
    data = {
        "job": job_id,
        **{verdict.replace(" ", "_"): listed for verdict, listed in names.items()},
        "entries": [each._asdict() for each in findings],
    }
    return Report(data, shown)


def _by_reason(findings: Sequence[Finding]) -> list[str]:
    """A paragraph for each deciding clause, with a line for each name and its values."""
    paragraphs: dict[tuple[str, str], dict[str, None]] = {}
    for each in findings:
        if each.verdict == EXCLUDED:
            title = f"Excluded by {'' if each.check == 'downtime' else 'the '}{each.check}"
        elif each.check == "start expression":
            title = "The frontend matches, but cannot tell from the start expression"
        else:
            title = f"Cannot tell from the {each.check}"
        line = f"- {one_line(each.name)}: {one_line(each.detail, 1000)}"
        paragraphs.setdefault((title, each.clause), {})[line] = None
    return [
        "\n".join([f"{title}:", f"  {one_line(clause, 2000)}", *lines])
        for (title, clause), lines in sorted(paragraphs.items())
    ]


COMMAND = Command("the entries or sites that match a job, or why none does", _add_arguments, _run)
