"""Which hosts eat jobs, judged against the rest of the farm for the same VO. Pure.

It is a cumulative-sum test. Each quick failure adds to a host's score the logarithm of how much
likelier a black hole makes it than the VO's failure rate elsewhere, and each job that the host
really ran takes from the score in the same way.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple

# A host that fails nothing more for this long is cleared: nobody may be sending it jobs.
LAPSE_S = 6 * 3600.0
# Chance alone reaches this score about once in some millions of endings.
_NAMED_AT = 14.5
_A_BLACK_HOLES_RATE = 0.95
# Real failures come in bursts, so no VO is taken to fail more rarely. Six in a row name a host.
_LOWEST_RATE = 0.08
_HOSTS_COMPARED, _ENDINGS_OF_EACH = 100, 10
_FEWEST_FAILING = 3  # on a small farm, fewer hosts fail together by chance
_LONGEST_RUN = 60
# If a VO's failure rate rises by this much this soon, a host was only the first to show it.
_CLEAR_RISE, _HINDSIGHT_S = 0.2, 1800
_OUTAGE = 0.8  # any rise to above this rate is clear


class Observation(NamedTuple):
    """An ending that says something about its host."""

    host: str
    vo: str
    failed: bool  # quickly
    started_at: float
    ended_at: float
    interrupted: bool = False  # from outside, as by a crash or a drain


class Episode(NamedTuple):
    since: float
    failed: int
    endings: int


@dataclass
class _Counted:
    observation: Observation
    rate: float | None  # of its VO on the other hosts, about then


class _Vo:
    """The latest endings of one VO on each host. No host counts more, however many jobs it eats."""

    def __init__(self) -> None:
        self._by_host: dict[str, deque[bool]] = {}
        self._endings = self._failed = self._hosts_failing = 0

    def add(self, host: str, failed: bool) -> None:
        latest = self._take_out(host) or deque(maxlen=_ENDINGS_OF_EACH)
        latest.append(failed)
        self._by_host[host] = latest
        self._count(latest, 1)
        if len(self._by_host) > _HOSTS_COMPARED:
            self._take_out(next(iter(self._by_host)))

    def rate_without(self, host: str) -> float | None:
        """None if the VO has ended no job elsewhere."""
        own = self._by_host.get(host) or deque()
        hosts = len(self._by_host) - bool(own)
        if not hosts:
            return None
        usual = (self._failed - sum(own) + 1) / (self._endings - len(own) + 2)
        # This one rises at once when the VO starts to fail everywhere.
        failing = self._hosts_failing - (own[-1] if own else 0)
        latest = failing / hosts if failing >= _FEWEST_FAILING else 0
        return min(max(usual, latest, _LOWEST_RATE), _A_BLACK_HOLES_RATE)

    def _take_out(self, host: str) -> deque[bool] | None:
        if latest := self._by_host.pop(host, None):
            self._count(latest, -1)
        return latest

    def _count(self, latest: deque[bool], sign: int) -> None:
        self._endings += sign * len(latest)
        self._failed += sign * sum(latest)
        self._hosts_failing += sign * latest[-1]


class _Suspect:
    """A host's endings since its score was last zero."""

    def __init__(self, since: float) -> None:
        self.since = self.failed_at = since
        self.run: deque[_Counted] = deque(maxlen=_LONGEST_RUN)
        self.score = 0.0
        self.is_named = False


class Farm:
    def __init__(self) -> None:
        self._vos: dict[str, _Vo] = defaultdict(_Vo)
        self._suspects: dict[str, _Suspect] = {}
        self._high: set[str] = set()  # suspects whose score has reached the threshold
        self._interrupted_at: dict[str, float] = {}

    def add(self, seen: Observation) -> None:
        """Roughly in the order of the jobs' ends."""
        if seen.interrupted:
            # Jobs that were running together fell to one event.
            if seen.started_at <= self._interrupted_at.get(seen.host, -math.inf):
                return
            self._interrupted_at[seen.host] = seen.ended_at
        vo, suspect = self._vos[seen.vo], self._suspects.get(seen.host)
        if suspect and seen.ended_at > suspect.failed_at + LAPSE_S:
            suspect = None
            self._clear(seen.host)
        if seen.failed:
            suspect = suspect or self._suspects.setdefault(seen.host, _Suspect(seen.ended_at))
            suspect.failed_at = max(suspect.failed_at, seen.ended_at)
        # A job that started before the trouble does not show that it is over.
        if suspect and (
            seen.failed or seen.host not in self._high or seen.started_at >= suspect.since
        ):
            self._count(suspect, _Counted(seen, vo.rate_without(seen.host)))
        vo.add(seen.host, seen.failed)
        if seen.failed:
            self._revise_rates(seen)

    def black_holes(self, now: float) -> dict[str, Episode]:
        found = {}
        for host in self._high:
            suspect = self._suspects[host]
            is_current = now < suspect.failed_at + LAPSE_S
            suspect.is_named = is_current and self._stands_out(host, suspect)
            if suspect.is_named:
                failed = sum(each.observation.failed for each in suspect.run)
                found[host] = Episode(suspect.since, failed, len(suspect.run))
        return found

    def _count(self, suspect: _Suspect, counted: _Counted) -> None:
        """This score is the most that _stands_out() can find, and costs little."""
        seen = counted.observation
        suspect.run.append(counted)
        step = _evidence(seen.failed, counted.rate or _LOWEST_RATE)
        suspect.score = min(suspect.score + step, _NAMED_AT)
        if suspect.score >= _NAMED_AT:
            self._high.add(seen.host)
        elif suspect.score <= 0:
            self._clear(seen.host)

    def _clear(self, host: str) -> None:
        del self._suspects[host]
        self._high.discard(host)

    def _revise_rates(self, failure: Observation) -> None:
        recently = failure.ended_at - _HINDSIGHT_S
        for host in self._high:
            if self._suspects[host].failed_at > recently:
                rate = self._vos[failure.vo].rate_without(host) or 0
                for counted in self._suspects[host].run:
                    seen = counted.observation
                    is_alike = seen.vo == failure.vo and seen.ended_at > recently
                    if (
                        is_alike
                        and counted.rate
                        and rate > min(counted.rate + _CLEAR_RISE, _OUTAGE)
                    ):
                        counted.rate = max(rate, counted.rate)

    def _stands_out(self, host: str, suspect: _Suspect) -> bool:
        # A host that is named stays so, unless the revised rates explain most of its failures.
        score, needed = 0.0, _NAMED_AT / 2 if suspect.is_named else _NAMED_AT
        for counted in suspect.run:
            seen = counted.observation
            if rate := counted.rate or self._vos[seen.vo].rate_without(host):
                score = max(score + _evidence(seen.failed, rate), 0)
                if score >= needed:
                    return True
        return False


def _evidence(failed: bool, rate: float) -> float:
    if failed:
        return math.log(_A_BLACK_HOLES_RATE / rate)
    return math.log((1 - _A_BLACK_HOLES_RATE) / (1 - rate))
