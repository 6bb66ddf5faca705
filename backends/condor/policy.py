"""Which limit, if any, a hold or a removal enforced."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from backends.base import Limit, Usage
from backends.condor.ad import Ad
from backends.condor.expression import Evaluator, is_false

# Hold codes, which newer releases also give to a job that is requeued in place of a hold.
_JOB_POLICY, _STARTD_POLICY, _SYSTEM_POLICY, _OUT_OF_RESOURCES = 3, 21, 26, 34
_ALLOWED_DURATION = 46, 47
# The subcodes of HTCondor's HOLD_IF_... templates. The two without a limit are cores and disk.
_LIMIT_OF_SUBCODE = {101: None, 102: Limit.MEMORY, 103: Limit.WALL, 104: None}
_QUOTED_POLICY = r"(?s)The (?:system macro|job attribute) \w+ expression '(.*)"
_TOO_MUCH = r"exceed|\bover\b|\btoo\b|limit|more than|longer than|\bmax|out of|exhaust"
_WORDS_FOR = {
    Limit.MEMORY: r"memory|\b(mem|rss|ram)\b|resident",
    Limit.CPU: r"cpu[ _-]?time|\bcput\b",
    Limit.WALL: r"\bwall|run(ning)?[ _-]?time|duration|\br[au]n(ning)? (for )?(too long|longer)",
    None: r"disk|scratch|(node|system) is out of memory",
}
# HTCondor rounds a size up by as much as this before a policy sees it, and the log has it raw.
_DOUBT_IN_A_LOG = 0.75


class Stop(NamedTuple):
    """A hold or an eviction."""

    reason: str = ""
    code: int | None = None
    subcode: int | None = None


class Blame(NamedTuple):
    """Which limit a hold or a removal is put down to."""

    limit: Limit | None = None
    # Without a limit: those that it may have been, if the job was over one of them.
    suspects: Collection[Limit] = ()


def limit_of_stop(stop: Stop, usage: Usage, ad: Ad | None = None) -> Blame:
    """Without an ad, the usage is all that is known of the job."""
    if stop.code in _ALLOWED_DURATION:
        return Blame(Limit.WALL)
    if stop.code in (_JOB_POLICY, _SYSTEM_POLICY):
        return limit_of_policy(stop.reason, usage, ad)
    if stop.code not in (_STARTD_POLICY, _OUT_OF_RESOURCES):
        return Blame()
    if stop.subcode in _LIMIT_OF_SUBCODE or stop.code == _OUT_OF_RESOURCES:
        by_code = _LIMIT_OF_SUBCODE.get(stop.subcode or 0, Limit.MEMORY)
        # Up to 24.0.11, a hold for disk has the codes of one for memory.
        return Blame(None if None in _named_in(stop.reason) else by_code)
    return Blame(_limit_in_words(stop.reason).limit)


def limit_of_policy(reason: str, usage: Usage, ad: Ad | None = None) -> Blame:
    """For a periodic expression that stopped a running job. The site may have its own words."""
    if usage.started_at is None and not usage.wall_s:
        return Blame()
    quoted = re.match(_QUOTED_POLICY, reason)
    if not quoted:
        return _limit_in_words(reason)
    expression = quoted[1].removesuffix("' evaluated to TRUE")
    term = _as_it_ran(usage, ad).evaluate(expression)
    if is_false(term):
        return Blame()
    if isinstance(term.about, Limit):
        return Blame(term.about)
    return Blame(suspects=() if term.value or term.about else tuple(Limit))


def quotes_a_policy(reason: str) -> bool:
    return bool(re.match(_QUOTED_POLICY, reason))


def is_a_persons(reason: str) -> bool:
    """The schedd adds the name of whoever asks it for a removal."""
    return not reason or bool(re.search(r"^via condor_|\(by user .*\)$", reason))


def _limit_in_words(reason: str) -> Blame:
    named = _named_in(reason)
    limits = [limit for limit in Limit if limit in named]
    if len(named) == len(limits) == 1 and re.search(_TOO_MUCH, reason.lower()):
        return Blame(limits.pop())
    return Blame(suspects=limits if named else tuple(Limit))


def _named_in(reason: str) -> set[Limit | None]:
    """None stands for a resource that no Limit names."""
    # A host may be called anything.
    words = re.sub(r"^error from \S+", "", reason[:1000].lower())
    return {limit for limit, pattern in _WORDS_FOR.items() if re.search(pattern, words)}


def _as_it_ran(usage: Usage, ad: Ad | None) -> Evaluator:
    """Sees the job as the policy did, in the last moment of its run."""
    figures = {
        "jobstatus": 2,
        "enteredcurrentstatus": usage.started_at,
        "shadowbday": usage.started_at,
        "currenttime": usage.ended_at,
        "servertime": usage.ended_at,
    }
    if ad is None:
        figures |= {
            "jobstartdate": usage.started_at,
            "jobcurrentstartdate": usage.started_at,
            "remotewallclocktime": usage.wall_s,
            "residentsetsize": usage.resident_kb,
            "residentsetsize_raw": usage.resident_kb,
            "memoryusage": usage.resident_kb and usage.resident_kb / 1024,
            "imagesize": usage.virtual_kb,
            "requestcpus": usage.cores,
        }
    sources = {name: str(figure) for name, figure in figures.items() if figure is not None}
    if ad is None:
        return Evaluator(sources.get, _DOUBT_IN_A_LOG)
    return Evaluator(lambda name: sources.get(name) or ad.source(name) or "undefined")
