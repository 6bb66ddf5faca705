"""Works through a policy's ClassAd expression again, to learn which of its clauses held.

HTCondor quotes the whole expression and no more. The bindings could give its value, but not the
clause, and are too heavy to load for each job. What is not understood here counts as unknown.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from enum import Enum
from functools import reduce
from typing import Any, NamedTuple

from backends.base import Limit


class Topic(Enum):
    """What a term is about, besides a Limit."""

    NOW = "the present instant"
    START = "the start of the run"
    OTHER = "usage that is no Limit"


class Term(NamedTuple):
    value: Any = None  # None if it is not known
    # Of a number, what it measures. Of a condition, what the job has too much of if it holds.
    about: Limit | Topic | None = None


UNDEFINED = object()

_NAMES: dict[Limit | Topic, str] = {
    Limit.WALL: "RemoteWallClockTime CommittedTime CumulativeSlotTime",
    Limit.CPU: "RemoteUserCpu RemoteSysCpu CumulativeRemoteUserCpu CumulativeRemoteSysCpu",
    Limit.MEMORY: "MemoryUsage ResidentSetSize ResidentSetSize_RAW ImageSize ImageSize_RAW "
    "ProportionalSetSizeKb",
    Topic.NOW: "CurrentTime ServerTime",
    Topic.START: "JobStartDate JobCurrentStartDate JobCurrentStartExecutingDate ShadowBday "
    "EnteredCurrentStatus",
    Topic.OTHER: "DiskUsage DiskUsage_RAW CpusUsage",
}
_ABOUT = {name: about for about, names in _NAMES.items() for name in names.lower().split()}
_TOKEN = r'"(?:\\.|[^"\\])*"|\d[\d.]*(?:[eE][-+]?\d+)?|[\w.]+|=[?!]=|[=!<>]=|&&|\|\||\S'
_LOOSEST_FIRST = ["||", "&&", "== != =?= =!= is isnt", "< <= > >=", "+ -", "* / %"]
_RANK = {sign: rank for rank, signs in enumerate(_LOOSEST_FIRST) for sign in signs.split()}
_LITERALS = {"true": True, "false": False, "undefined": UNDEFINED}
_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
}


class Evaluator:
    """`source_of` gives an attribute's expression by its lower-case name, or None if not known.

    A figure that reaches the share `doubt` of its bound may or may not have passed it.
    """

    def __init__(self, source_of: Callable[[str], str | None], doubt: float = 1) -> None:
        self._source_of, self._doubt = source_of, doubt
        self._attributes: dict[str, Term] = {}
        self._tokens: list[str] = []  # the next one is last

    def evaluate(self, expression: str) -> Term:
        outer, self._tokens = self._tokens, re.findall(_TOKEN, expression.lower())[::-1]
        try:
            term = self._conditional()
            return Term() if self._tokens else term
        except (IndexError, ValueError, RecursionError):
            return Term()
        finally:
            self._tokens = outer

    def _take(self, token: str) -> bool:
        return self._tokens[-1:] == [token] and bool(self._tokens.pop())

    def _conditional(self) -> Term:
        condition = self._binary(0)
        if not self._take("?"):
            return condition
        if self._take(":"):
            otherwise = self._conditional()
            return otherwise if condition.value is UNDEFINED else condition
        (then,) = self._terms_until(":")
        return _choose(condition, then, self._conditional())

    def _binary(self, loosest: int) -> Term:
        left = self._single()
        while self._tokens and _RANK.get(self._tokens[-1], -1) >= loosest:
            sign = self._tokens.pop()
            left = self._combine(left, sign, self._binary(_RANK[sign] + 1))
        return left

    def _single(self) -> Term:
        token = self._tokens.pop()
        if token == "(":
            (term,) = self._terms_until(")")
            return term
        if token == "{":
            return _unknown(self._terms_until("}"))
        if token == "!":
            return _choose(Term(self._single().value), Term(False), Term(True))
        if token == "-":
            return self._combine(Term(0), "-", self._single())
        if token.startswith('"'):
            return Term(token)
        if re.match(r"\.?\d", token):
            return Term(float(token))
        if token in _LITERALS:
            return Term(_LITERALS[token])
        if self._take("("):
            return self._call(token, self._terms_until(")"))
        return self._attribute(token.removeprefix("my."))

    def _terms_until(self, closing: str) -> list[Term]:
        terms = []
        while not self._take(closing):
            terms.append(self._conditional())
            self._take(",")
        return terms

    def _call(self, function: str, arguments: list[Term]) -> Term:
        if function == "time":
            return self._attribute("currenttime")
        if function == "ifthenelse":
            condition, then, otherwise = arguments
            return _choose(condition, then, otherwise)
        if function == "isundefined":
            (argument,) = arguments
            return self._combine(argument, "is", Term(UNDEFINED))
        if function in ("int", "real", "floor", "ceiling", "round"):
            (argument,) = arguments
            return argument
        return _unknown(arguments)

    def _attribute(self, name: str) -> Term:
        if name not in self._attributes:
            self._attributes[name] = Term()  # for one that refers to itself
            term = self.evaluate(self._source_of(name) or "")
            self._attributes[name] = Term(term.value, _ABOUT.get(name, term.about))
        return self._attributes[name]

    def _combine(self, left: Term, sign: str, right: Term) -> Term:
        if sign == "||":
            return _either(left, right)
        if sign == "&&":
            return _both(left, right)
        if sign in ("<", "<="):
            return self._combine(right, sign.replace("<", ">"), left)
        if sign in (">", ">="):
            holds = _apply(left.value, sign, right.value)
            if holds is False and left.about:
                close = _apply(left.value, sign, _apply(right.value, "*", self._doubt))
                holds = None if close is True else False
            return Term(holds, _excess(left, right))
        if sign in ("=?=", "is", "=!=", "isnt"):
            known = left.value is not None and right.value is not None
            value = (left.value == right.value) == (sign in ("=?=", "is")) if known else None
        elif sign in ("==", "!="):
            value = _apply(left.value, sign, right.value)
        else:
            return Term(_apply(left.value, sign, right.value), _mixed(left.about, right.about))
        passes_on = right.value is True and sign in ("==", "=?=", "is")
        return Term(value, left.about if passes_on else None)


def is_false(term: Term) -> bool:
    return term.value is UNDEFINED or term.value == 0


def _apply(left: Any, sign: str, right: Any) -> Any:
    if UNDEFINED in (left, right):
        return UNDEFINED
    if None in (left, right) or (sign not in ("==", "!=") and str in (type(left), type(right))):
        return None
    try:
        return _OPERATIONS[sign](left, right)
    except ArithmeticError:
        return UNDEFINED


def _mixed(one: Limit | Topic | None, other: Limit | Topic | None) -> Limit | Topic | None:
    if not one or not other or one is other:
        return one or other
    return Limit.WALL if {one, other} < {Topic.NOW, Topic.START, Limit.WALL} else Topic.OTHER


def _unknown(parts: list[Term]) -> Term:
    return Term(None, reduce(_mixed, (part.about for part in parts), None))


def _excess(greater: Term, lesser: Term) -> Limit | Topic | None:
    if (greater.about, lesser.about) == (Topic.NOW, Topic.START):
        return Limit.WALL
    if lesser.about:  # too little of something, as in a rule against idle jobs
        return Topic.OTHER
    return None if lesser.value == 0 else greater.about


def _either(left: Term, right: Term) -> Term:
    possible = [term for term in (left, right) if not is_false(term)]
    if certain := [term for term in possible if term.value]:
        return max(certain, key=lambda term: isinstance(term.about, Limit))
    topics = {term.about for term in possible}
    return Term(None, topics.pop() if len(topics) == 1 else None) if possible else Term(False)


def _both(left: Term, right: Term) -> Term:
    if is_false(left) or is_false(right):
        return Term(False)
    # Beside another measure, the time only gives the job a while to settle.
    topics = {left.about, right.about} - {None}
    about = reduce(_mixed, topics - {Limit.WALL} or topics, None)
    return Term(True if left.value and right.value else None, about)


def _choose(condition: Term, then: Term, otherwise: Term) -> Term:
    if condition.value is UNDEFINED:
        return Term(UNDEFINED)
    if condition.value is None:
        return _unknown([then, otherwise])
    if condition.value and then == Term(True):
        return condition
    return then if condition.value else otherwise
