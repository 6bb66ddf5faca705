"""`arcscan oar planning`."""

from __future__ import annotations

import math
import shutil
import time
from argparse import Namespace
from collections.abc import Mapping

from backends.base import ConfigError
from backends.commands import Report
from backends.oar.planning import charts
from backends.oar.planning.plan import KINDS, Line, first_opening, plan
from backends.oar.sources import open_source


def report(args: Namespace, options: Mapping[str, str]) -> Report:
    if (args.need is None) != (args.duration is None):
        raise ConfigError("--need and --for go together, as in --need 4 --for 2h")
    source = open_source(options, args.source)
    schedule = source.schedule()
    is_trusted = schedule.bookings or source.shows_any_job()
    now = int(time.time())
    lines = plan(schedule, now, args.ignore_besteffort)
    if args.need:
        answer = _opening(lines, now, args.need, math.ceil(args.duration))
    else:
        answer = _overview(lines, now, math.ceil(args.span), args.svg)
    doubt = "OAR shows no job at all: unless it has never had one, this plan is wrong"
    return answer._replace(warnings=[] if is_trusted else [doubt])


def _overview(lines: list[Line], now: int, span_s: int, svg: bool) -> Report:
    by_kind = {
        f"{kind}s": {x.name: {"busy": x.busy, "free": x.free} for x in lines if x.kind == kind}
        for kind in KINDS
    }
    if svg:
        chart = charts.as_svg(lines, now, span_s)
    else:
        chart = charts.as_text(lines, now, span_s, shutil.get_terminal_size().columns)
    return Report({"now": now, **by_kind}, [chart])


def _opening(lines: list[Line], now: int, need: int, duration_s: int) -> Report:
    opening = first_opening(lines, need, duration_s)
    if opening is None:
        usable = sum(line.kind == "host" for line in lines)
        never = f"Never: the cluster has {usable} usable hosts"
        never += "." if usable < need else ", but too few stay in service for that long."
        return Report({"now": now, "start": None, "hosts": []}, [never], status=1)
    when = "Now" if opening.start == now else charts.moment(opening.start)
    others = len(opening.hosts) - need
    shown = f"{when}: {' '.join(opening.hosts[:need])}" + f" (and {others} more)" * (others > 0)
    return Report({"now": now, **opening._asdict()}, [shown])
