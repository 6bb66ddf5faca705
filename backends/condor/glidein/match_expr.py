"""Evaluates a frontend's Python match expression by walking its tree. None of it is executed."""

from __future__ import annotations

import ast
import operator
import reprlib
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from backends.condor.glidein.match_scope import FUNCTIONS, METHODS, UNPUBLISHED
from backends.condor.glidein.outcome import CANNOT_TELL, EXCLUDED, MATCHES, Outcome

MOST_CHARACTERS = 20_000
_MOST_DEPTH = 100
# For one entry. A character or an item of any value that is made or looked up costs 1.
_MOST_WORK = 1_000_000
_LARGEST_NUMBER = 2**128


class _Comparison(NamedTuple):
    sign: str
    holds: Callable[[Any, Any], Any]


_COMPARISONS = {
    ast.Eq: _Comparison("==", operator.eq),
    ast.NotEq: _Comparison("!=", operator.ne),
    ast.Lt: _Comparison("<", operator.lt),
    ast.LtE: _Comparison("<=", operator.le),
    ast.Gt: _Comparison(">", operator.gt),
    ast.GtE: _Comparison(">=", operator.ge),
    ast.Is: _Comparison("is", operator.is_),
    ast.IsNot: _Comparison("is not", operator.is_not),
    ast.In: _Comparison("in", lambda item, items: item in items),
    ast.NotIn: _Comparison("not in", lambda item, items: item not in items),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_COLLECTIONS: dict[type, Callable[[Any], Any]] = {ast.List: list, ast.Tuple: tuple, ast.Set: set}
_SIZED = frozenset([str, list, tuple, set])
_PYTHON_ERRORS = (LookupError, TypeError, ValueError, AttributeError, NameError, ArithmeticError)

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 120
_brief.maxlist = _brief.maxtuple = _brief.maxset = 12
_brief.maxlevel = 2


class _CannotTell(Exception):
    """With the reason."""


def evaluate(text: str, job: Mapping[str, Any], attrs: Mapping[str, Any]) -> Outcome:
    """What a frontend decides for this job and an entry with these attributes."""
    tree = _parse(text)
    if isinstance(tree, str):
        return Outcome(CANNOT_TELL, _brief.repr(text), tree)
    glidein = {"attrs": attrs, "params": UNPUBLISHED, "monitor": UNPUBLISHED}
    walk = _Walk({"job": job, "glidein": glidein})
    try:
        result = walk.value(tree)
    except _CannotTell as reason:
        return Outcome(CANNOT_TELL, _source(walk.path[-1]), str(reason))
    except _PYTHON_ERRORS as error:
        # A frontend takes any exception for "no match".
        failed = walk.path[-1]
        values = f"{walk.show(failed)} raises " if isinstance(failed, ast.Compare) else "raises "
        return Outcome(EXCLUDED, _source(failed), f"{values}{type(error).__name__}: {error}"[:400])
    if result == True:  # noqa: E712 - the frontend's own test, which 1 passes and "yes" fails
        return Outcome(MATCHES)
    deciding = walk.deciding(tree)
    values = " or ".join(map(walk.show, deciding))
    if result:
        values += ", which is not True"
    return Outcome(EXCLUDED, " or ".join(map(_source, deciding)), values)


@lru_cache(maxsize=256)
def _parse(text: str) -> ast.expr | str:
    """The tree, or why there is none."""
    if len(text) > MOST_CHARACTERS:
        return f"it is longer than {MOST_CHARACTERS} characters"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        return f"it is not Python 3: {error}"
    except (RecursionError, MemoryError):
        return "it is nested too deeply"
    level: list[ast.AST] = [tree]
    for _ in range(_MOST_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return "it is nested too deeply" if level else tree


@lru_cache(maxsize=4096)
def _source(node: ast.AST) -> str:
    try:
        return ast.unparse(node)[:1000]
    except (RecursionError, ValueError):
        return type(node).__name__


class _Walk:
    """One evaluation. It keeps each node's value, to say afterwards what decided."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self.path: list[ast.AST] = []  # ends at the node that failed
        self._names = names
        self._values: dict[ast.AST, Any] = {}
        self._work_left = _MOST_WORK

    def value(self, node: ast.AST) -> Any:
        self.path.append(node)
        value = _STEPS.get(type(node), _unsupported)(self, node)
        kind = type(value)
        if kind in _SIZED:
            self._spend(len(value))
        elif kind is int and abs(value) > _LARGEST_NUMBER:
            raise _CannotTell("the number is too large")
        elif value is UNPUBLISHED:
            raise _CannotTell("the frontend does not publish it")
        self._values[self.path.pop()] = value
        return value

    def deciding(self, node: ast.AST) -> list[ast.AST]:
        """The smallest clauses that gave the result."""
        if not isinstance(node, ast.BoolOp):
            return [node]
        reached = [operand for operand in node.values if operand in self._values]
        if isinstance(node.op, ast.Or) and not self._values[node]:
            return [clause for operand in reached for clause in self.deciding(operand)]
        return self.deciding(reached[-1])

    def show(self, node: ast.AST) -> str:
        """A clause with values in place of its operands."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return f"not ({' or '.join(map(self.show, self.deciding(node.operand)))})"
        if not isinstance(node, ast.Compare):
            return self._shown(node)
        words = [self._shown(node.left)]
        for sign, operand in zip(node.ops, node.comparators):
            if operand in self._values:
                words += _COMPARISONS[type(sign)].sign, self._shown(operand)
        return " ".join(words)

    def _shown(self, node: ast.AST) -> str:
        value = self._values[node]
        return _source(node) if isinstance(value, Mapping) else _brief.repr(value)

    def _spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise _CannotTell("it takes too much work")

    def _spend_on_search(self, one: Any, other: Any) -> None:
        if type(one) in _SIZED and type(other) in _SIZED:
            self._spend(len(one) * len(other) >> 8)

    def _constant(self, node: ast.Constant) -> Any:
        if isinstance(node.value, bytes):
            raise _CannotTell("bytes are not supported")
        return node.value

    def _name(self, node: ast.Name) -> Any:
        if node.id in self._names:
            return self._names[node.id]
        if node.id == "string":  # in glideinWMS's manual, but not in a frontend since Python 2
            raise NameError("name 'string' is not defined")
        raise _CannotTell(f"{node.id} is not known outside the frontend")

    def _collection(self, node: ast.List | ast.Tuple | ast.Set) -> Any:
        return _COLLECTIONS[type(node)]([self.value(item) for item in node.elts])

    def _subscript(self, node: ast.Subscript) -> Any:
        return self.value(node.value)[self.value(node.slice)]

    def _slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.value(part) for part in (node.lower, node.upper, node.step)))

    def _choice(self, node: ast.IfExp) -> Any:
        return self.value(node.body if self.value(node.test) else node.orelse)

    def _boolean(self, node: ast.BoolOp) -> Any:
        stop_at = isinstance(node.op, ast.Or)
        for operand in node.values:
            value = self.value(operand)
            if bool(value) is stop_at:
                break
        return value

    def _compare(self, node: ast.Compare) -> bool:
        left = self.value(node.left)
        for sign, operand in zip(node.ops, node.comparators):
            right = self.value(operand)
            self._spend_on_search(left, right)
            if not _COMPARISONS[type(sign)].holds(left, right):
                return False
            left = right
        return True

    def _operation(self, node: ast.UnaryOp | ast.BinOp) -> Any:
        if type(node.op) not in _OPERATORS:
            return _unsupported(self, node.op)
        operands = [node.operand] if isinstance(node, ast.UnaryOp) else [node.left, node.right]
        values = [self.value(operand) for operand in operands]
        by_type = {type(value): value for value in values}
        if isinstance(node.op, ast.Mult) and str in by_type:
            # A job may have text where the expression means to multiply a number.
            self._spend(len(by_type[str]) * max(by_type.get(int, 0), 0))
        elif isinstance(node.op, (ast.Mult, ast.Mod)) and not _SIZED.isdisjoint(by_type):
            raise _CannotTell("* and % are supported for numbers only")
        return _OPERATORS[type(node.op)](*values)

    def _call(self, node: ast.Call) -> Any:
        function = self._callee(node.func)
        if node.keywords:
            raise _CannotTell("keyword arguments are not supported")
        arguments = [self.value(argument) for argument in node.args]
        if isinstance(node.func, ast.Attribute) and arguments:
            text = self._values[node.func.value]
            self._spend_on_search(text, arguments[0])
            if node.func.attr == "replace" and len(arguments) > 1:
                self._spend((text.count(arguments[0]) + 1) * len(arguments[1]))
        elif function in (int, str) and arguments:
            # Reading digits takes quadratic time, and a whole ad has no faithful text.
            self._spend_on_search(arguments[0], arguments[0] if function is int else None)
            if isinstance(arguments[0], Mapping):
                raise _CannotTell("a whole ad cannot be converted")
        return function(*arguments)

    def _callee(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name) and node.id in FUNCTIONS:
            return FUNCTIONS[node.id]
        if isinstance(node, ast.Attribute):
            owner = self.value(node.value)
            kind = dict if isinstance(owner, Mapping) else type(owner)
            if node.attr in METHODS.get(kind, ()):
                return getattr(owner, node.attr)
            if not hasattr(kind, node.attr):
                raise AttributeError(f"{kind.__name__!r} object has no attribute {node.attr!r}")
        raise _CannotTell(f"{_source(node)}() is not supported")


def _unsupported(_: _Walk, node: Any) -> Any:
    raise _CannotTell(f"{type(node).__name__} is not supported")


_STEPS: dict[type, Callable[[_Walk, Any], Any]] = {
    ast.Constant: _Walk._constant,
    ast.Name: _Walk._name,
    ast.Subscript: _Walk._subscript,
    ast.Slice: _Walk._slice,
    ast.IfExp: _Walk._choice,
    ast.BoolOp: _Walk._boolean,
    ast.Compare: _Walk._compare,
    ast.UnaryOp: _Walk._operation,
    ast.BinOp: _Walk._operation,
    ast.Call: _Walk._call,
    **dict.fromkeys(_COLLECTIONS, _Walk._collection),
}
