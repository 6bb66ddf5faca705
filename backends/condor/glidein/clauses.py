"""Evaluates a ClassAd expression clause by clause, to name the one that decides.

Import it only in a child that has loaded htcondor2, which adds functions such as stringListMember.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import classad2

from backends.condor.glidein.match_syntax import MOST_CHARACTERS
from backends.condor.glidein.outcome import CANNOT_TELL, EXCLUDED, MATCHES, Outcome
from backends.condor.pool.query import parse_expression, value_of

_MOST_DEPTH = 30
_STRING = r'"(?:\\"|[^"])*"?'
_PUNCTUATION = re.compile(_STRING + r"|=\?=|&&|\|\||[?(){}[\]]")
_REFERENCE = re.compile(_STRING + r"|\d[\w.]*|(?:(\w+)\.)?([A-Za-z_]\w*)\b(?!\s*\()", re.ASCII)
_KEYWORDS = frozenset(["true", "false", "undefined", "error", "is", "isnt"])


class Reference(NamedTuple):
    scope: str  # "my", "target" or ""
    name: str


class _Clause(NamedTuple):
    text: str
    expression: Any
    references: list[Reference]
    sign: str  # between the parts
    parts: list[_Clause]


class Scope(NamedTuple):
    my: Any
    target: Any = None
    # Whether the ads may differ here from those that the expression is meant for.
    is_unknown: Callable[[Reference], bool] = lambda _: False


def evaluate(text: str, scope: Scope) -> Outcome:
    tree = _parse(text)
    return Outcome(CANNOT_TELL, text[:120], tree) if isinstance(tree, str) else _judge(tree, scope)


@lru_cache(maxsize=256)
def _parse(text: str) -> _Clause | str:
    """The tree, or why there is none."""
    if len(text) > MOST_CHARACTERS:
        return f"it is longer than {MOST_CHARACTERS} characters"
    return _tree(text.strip(), _MOST_DEPTH) or "it is not a ClassAd expression"


def _tree(text: str, depth_left: int) -> _Clause | None:
    expression = parse_expression(text)
    if expression is None:
        return None
    sign, texts = _split(text) if depth_left else ("", [])
    parts = [part for each in texts if (part := _tree(each, depth_left - 1))]
    if len(parts) == len(texts) == 1:
        return parts[0]
    references = {
        Reference(scope.lower(), name): None
        for scope, name in _REFERENCE.findall(text)
        if name and name.lower() not in _KEYWORDS
    }
    parts = parts if len(parts) == len(texts) else []
    return _Clause(text[:1000], expression, list(references), sign, parts)


def _split(text: str) -> tuple[str, list[str]]:
    """The outermost `||` or `&&` and its operands. Brackets around it all are a lone operand."""
    depth = 0
    outermost: dict[str, list[int]] = {"||": [], "&&": [], "?": [], ")": []}
    for token in _PUNCTUATION.finditer(text):
        depth += (token[0] in "({[") - (token[0] in ")}]")
        if depth == 0 and token[0] in outermost:
            outermost[token[0]].append(token.start())
    for sign in () if outermost["?"] else ("||", "&&"):
        if cuts := outermost[sign]:
            starts = [0, *(cut + 2 for cut in cuts)]
            return sign, [text[start:end].strip() for start, end in zip(starts, [*cuts, None])]
    if text.startswith("(") and outermost[")"] == [len(text) - 1]:
        return "&&", [text[1:-1].strip()]
    return "", []


def _judge(clause: _Clause, scope: Scope) -> Outcome:
    if unknown := [each.name for each in clause.references if scope.is_unknown(each)]:
        doubt = Outcome(CANNOT_TELL, clause.text, f"it needs {', '.join(unknown[:8])}")
        return _judge_parts(clause, scope) if clause.parts else doubt
    try:
        result = clause.expression.eval(scope.my, scope.target)
    except (UnicodeDecodeError, classad2.ClassAdException) as error:
        return Outcome(CANNOT_TELL, clause.text, str(error))
    if type(result) in (bool, int, float) and result:
        return Outcome(MATCHES)
    if clause.parts and (outcome := _judge_parts(clause, scope)).verdict == EXCLUDED:
        return outcome
    values = ", ".join(_with_value(each, scope) for each in clause.references[:8])
    return Outcome(EXCLUDED, clause.text, values or "never true")


def _judge_parts(clause: _Clause, scope: Scope) -> Outcome:
    decisive = EXCLUDED if clause.sign == "&&" else MATCHES
    outcomes = []
    for part in clause.parts:
        outcomes.append(_judge(part, scope))
        if outcomes[-1].verdict == decisive:
            return outcomes[-1]
    for outcome in outcomes:
        if outcome.verdict == CANNOT_TELL:
            return outcome
    if decisive == EXCLUDED:
        return Outcome(MATCHES)
    details = dict.fromkeys(outcome.detail for outcome in outcomes)
    return Outcome(EXCLUDED, " || ".join(each.clause for each in outcomes), "; ".join(details))


def _with_value(reference: Reference, scope: Scope) -> str:
    where, name = reference.scope, reference.name
    in_target = where == "target" or (not where and name not in scope.my)
    ad = scope.target if in_target else scope.my
    value = None if ad is None else value_of(ad, name)
    return f"{name} is undefined" if value is None else f"{name} = {value!r:.120}"
