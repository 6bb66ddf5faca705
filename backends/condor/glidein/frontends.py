"""`frontends`: who uses a factory, and where their pools are."""

from __future__ import annotations

import re
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import Any, NamedTuple

from backends import process
from backends.base import BackendUnavailable
from backends.commands import Command, Context, Report, Table
from backends.condor.glidein import ads
from backends.condor.pool import query
from backends.condor.pool.query import text_of

_COLLECTOR = "GlideinParamGLIDEIN_Collector"
_ATTRIBUTES = ["FrontendName", "AuthenticatedIdentity", _COLLECTOR, "WebMonitoringURL"]
# Each is a process. The addresses come from ads, so their number needs a bound.
_MOST_ASKED = 200
_MOST_HA_GROUPS = 4
_ADDRESS = re.compile(
    r"(\w[\w.-]{0,252}|\[[0-9a-fA-F:.]{2,45}\])(?::(\d{1,5})(?:-\d+)?)?(?:\?(\S*))?", re.ASCII
)


class Frontend(NamedTuple):
    frontend: str
    collector: str | None
    identity: str | None
    condor_version: str | None
    url: str | None
    error: str | None = None  # why its collector could not be asked


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", type=ads.regex, metavar="REGEX", help="only frontends with such a name"
    )
    ads.add_query_arguments(parser)
    parser.add_argument(
        "--no-contact", action="store_true", help="do not ask the collectors that the ads name"
    )


def collector_addresses(glidein_collector: str) -> list[str]:
    """One address for each HA group: its first alternative, at the start of any range."""
    text = re.sub(r"\$RANDOM_INTEGER\((\d+),[\d, ]+\)", r"\1", glidein_collector)
    addresses = []
    for group in text.split(";")[:_MOST_HA_GROUPS]:
        found = _ADDRESS.fullmatch(group.partition(",")[0].strip())
        if not found or int(found[2] or 0) > 65535:
            continue
        # Other parameters could redirect the connection, and are not needed to make it.
        sock = re.search(r"(?:^|&)sock=([\w.-]{1,100})(?:&|$)", found[3] or "", re.ASCII)
        shared_port = "?sock=" + re.sub(r"(?<=\d)-\d+$", "", sock[1]) if sock else ""
        addresses.append(f"{found[1]}:{found[2] or 9618}{shared_port}")
    return addresses


def _run(args: Namespace, context: Context) -> Iterator[Report]:
    give_up_at = time.monotonic() + args.timeout
    options = ads.condor_options(context)

    def listed(clients: list[Any]) -> dict[str, Frontend]:
        return _frontends(ads.matching(clients, "FrontendName", args.name))

    by_name = ads.summarise_ads(args, context, "glideclient", _ATTRIBUTES, listed).summary
    frontends = [by_name[name] for name in sorted(by_name)]
    if frontends and not args.no_contact:
        contact = partial(_contact, frontends, give_up_at)
        frontends = query.ask("the VOs' collectors", contact, options, args.timeout + 5)
    rows = [
        [
            each.frontend,
            each.collector,
            each.identity,
            "unreachable" if each.error else each.condor_version,
            each.url,
        ]
        for each in frontends
    ]
    warnings = [f"{each.frontend}: {each.error}" for each in frontends if each.error]
    table = Table(["Frontend", "Collector", "Identity", "CondorVers", "URL"], rows)
    yield Report([each._asdict() for each in frontends], [table], warnings, int(bool(warnings)))


def _frontends(clients: list[Any]) -> dict[str, Frontend]:
    found: dict[str, Frontend] = {}
    for ad in clients:
        name = text_of(ad, "FrontendName")
        if name and not (name in found and found[name].collector):
            identity = (text_of(ad, "AuthenticatedIdentity") or "").partition("@")[0] or None
            collector, url = text_of(ad, _COLLECTOR) or None, text_of(ad, "WebMonitoringURL")
            found[name] = Frontend(name, collector, identity, None, url)
    return found


def _contact(frontends: Sequence[Frontend], give_up_at: float, htcondor: Any) -> list[Frontend]:
    """Runs in a child, whose own children share the bindings that it has loaded."""
    # Any frontend can name any host here, so none is shown the operator's credentials.
    htcondor.param["SEC_CLIENT_AUTHENTICATION"] = "OPTIONAL"
    htcondor.param["SEC_CLIENT_AUTHENTICATION_METHODS"] = "ANONYMOUS"
    addresses = [collector_addresses(each.collector or "") for each in frontends]
    distinct = list(dict.fromkeys(address for own in addresses for address in own))
    with ExitStack() as stack:
        asked = {
            address: stack.enter_context(
                process.calling(
                    query.the_collector(address),
                    partial(_describe_pool, htcondor, address),
                    query.time_left(give_up_at),
                )
            )
            for address in distinct[:_MOST_ASKED]
        }

        @cache
        def pool_at(address: str) -> Mapping[str, Any]:
            """The fields of a Frontend. Only an answer that is needed is waited for."""
            if address not in asked:
                return {"error": f"not asked: there are more than {_MOST_ASKED} collectors"}
            try:
                return asked[address]()
            except BackendUnavailable as error:
                return {"collector": address, "error": str(error)}

        return [_with_pool(each, own, pool_at) for each, own in zip(frontends, addresses)]


def _with_pool(
    frontend: Frontend, addresses: Sequence[str], pool_at: Callable[[str], Mapping[str, Any]]
) -> Frontend:
    if not frontend.collector:
        return frontend
    if not addresses:
        return frontend._replace(error=f"{frontend.collector!r} is not a collector's address")
    answering = next((each for each in addresses if "error" not in pool_at(each)), addresses[0])
    return frontend._replace(**pool_at(answering))


def _describe_pool(htcondor: Any, address: str) -> Mapping[str, Any]:
    """Only this address is contacted, and not the hosts that it names in turn."""
    import classad2

    daemons = query.collector_ads(htcondor, address, "Negotiator", (), ["CondorVersion"])
    # A secondary collector has no negotiator's ad, but runs the same release.
    daemons = daemons or query.collector_ads(htcondor, address, "Collector", (), ["CondorVersion"])
    version = (
        re.search(r"\d[\d.]*", text_of(daemons[0], "CondorVersion") or "") if daemons else None
    )
    primary = address
    with suppress(KeyError, htcondor.HTCondorException):
        location = classad2.ClassAd({"MyAddress": f"<{address}>", "MyType": "Collector"})
        primary = htcondor.RemoteParam(location)["COLLECTOR_HOST"][:1000] or address
    return {"collector": primary, "condor_version": version[0][:20] if version else None}


COMMAND = Command("each frontend's collector, identity, version and URL", _add_arguments, _run)
