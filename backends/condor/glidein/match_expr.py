"""Evaluates a frontend's Python match expression by walking its tree. None of it is executed."""

from __future__ import annotations

import ast
import reprlib
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from types import GeneratorType
from typing import Any

from backends.condor.glidein.match_scope import FUNCTIONS, METHODS, UNPUBLISHED
from backends.condor.glidein.match_syntax import (
    COLLECTIONS,
    COMPARISONS,
    COMPREHENSIONS,
    OPERATORS,
    Comprehension,
    nodes_in,
    parse,
    source_of,
)
from backends.condor.glidein.outcome import CANNOT_TELL, EXCLUDED, MATCHES, Outcome

# For one entry. A character or an item of any value that is made or looked up costs 1.
_MOST_WORK = 1_000_000
# What each node of a comprehension costs at each turn.
_NODE_WORK = 10
_LARGEST_NUMBER = 2**128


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
    tree = parse(text)
    if isinstance(tree, str):
        return Outcome(CANNOT_TELL, _brief.repr(text), tree)
    glidein = {"attrs": attrs, "params": UNPUBLISHED, "monitor": UNPUBLISHED}
    walk = _Walk({"job": job, "glidein": glidein})
    try:
        result = walk.value(tree)
    except _CannotTell as reason:
        return Outcome(CANNOT_TELL, source_of(walk.path[-1]), str(reason))
    except RecursionError:
        return Outcome(CANNOT_TELL, _brief.repr(text), "it is nested too deeply")
    except _PYTHON_ERRORS as error:
        # A frontend takes any exception for "no match".
        failed = walk.path[-1]
        values = f"{walk.show(failed)} raises " if isinstance(failed, ast.Compare) else "raises "
        return Outcome(
            EXCLUDED, source_of(failed), f"{values}{type(error).__name__}: {error}"[:400]
        )
    if result == True:  # noqa: E712 - the frontend's own test, which 1 passes and "yes" fails
        return Outcome(MATCHES)
    deciding = walk.deciding(tree)
    values = " or ".join(map(walk.show, deciding))
    if result:
        values += ", which is not True"
    return Outcome(EXCLUDED, " or ".join(map(source_of, deciding)), values)


class _Walk:
    """One evaluation. It keeps each node's value, to say afterwards what decided."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.path: list[ast.AST] = []  # ends at the node that failed
        self._names: Mapping[str, Any] = names
        self._glidein = names["glidein"]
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
        if isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.GeneratorExp):
            return self._show_loop(node, node.args[0])
        if not isinstance(node, ast.Compare):
            return self._shown(node)
        shown = ast.Compare(ast.Name(self._shown(node.left)), [], [])
        for sign, operand in zip(node.ops, node.comparators):
            if operand in self._values:
                shown.ops.append(sign)
                shown.comparators.append(ast.Name(self._shown(operand)))
        return ast.unparse(shown)

    def _show_loop(self, call: ast.Call, loop: ast.GeneratorExp) -> str:
        """all() stops at the item that fails, so the values of the last turn are the reason."""
        first = loop.generators[0]
        shown = f"{self._shown(call)} for {source_of(first.target)} in {self._shown(first.iter)}"
        return f"{shown}, last {self.show(loop.elt)}" if loop.elt in self._values else shown

    def _shown(self, node: ast.AST) -> str:
        value = self._values[node]
        return (
            source_of(node) if isinstance(value, (Mapping, GeneratorType)) else _brief.repr(value)
        )

    def _spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise _CannotTell("it takes too much work")

    def _spend_on_search(self, one: Any, other: Any) -> None:
        if type(one) in _SIZED and type(other) in _SIZED:
            self._spend(len(one) * len(other) >> 8)

    def _spend_on_contents(self, value: Any) -> None:
        """A loop's variable can be put into a list twice, which doubles it at no other cost."""
        pending = [value]
        while pending:
            item = pending.pop()
            if type(item) is str:
                self._spend(len(item))
            elif type(item) in _SIZED or (type(item) is dict and item is not self._glidein):
                self._spend(len(item) * _NODE_WORK)
                pending += item.items() if type(item) is dict else item

    def _constant(self, node: ast.Constant) -> Any:
        if isinstance(node.value, bytes):
            raise _CannotTell("bytes are not supported")
        return node.value

    def _name(self, node: ast.Name) -> Any:
        if node.id in self._names:
            self._spend_on_contents(self._names[node.id])
            return self._names[node.id]
        if node.id == "string":  # in glideinWMS's manual, but not in a frontend since Python 2
            raise NameError("name 'string' is not defined")
        raise _CannotTell(f"{node.id} is not known outside the frontend")

    def _collection(self, node: ast.List | ast.Tuple | ast.Set) -> Any:
        return COLLECTIONS[type(node)]([self.value(item) for item in node.elts])

    def _comprehension(self, node: Comprehension) -> Any:
        items = iter(self.value(node.generators[0].iter))
        return COMPREHENSIONS[type(node)](self._turns(node, 0, items, ChainMap({}, self._names)))  # type: ignore[arg-type]

    def _turns(
        self, node: Comprehension, depth: int, items: Iterator[Any], names: ChainMap[str, Any]
    ) -> Iterator[Any]:
        """Lazily, as in Python: any() may stop before the item that would raise."""
        loop = node.generators[depth]
        if loop.is_async:
            raise _CannotTell("async is not supported")
        for item in items:
            self._spend(_NODE_WORK * nodes_in(node))
            _bind(loop.target, item, names)
            if not all(self._value_with(names, test) for test in loop.ifs):
                continue
            if depth + 1 < len(node.generators):
                inner = self._value_with(names, node.generators[depth + 1].iter)
                yield from self._turns(node, depth + 1, iter(inner), names)
            elif isinstance(node, ast.DictComp):
                yield self._value_with(names, node.key), self._value_with(names, node.value)
            else:
                yield self._value_with(names, node.elt)

    def _value_with(self, names: Mapping[str, Any], node: ast.AST) -> Any:
        outer, self._names = self._names, names
        value = self.value(node)  # an exception ends the whole walk
        self._names = outer
        return value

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
            if not COMPARISONS[type(sign)](left, right):
                return False
            left = right
        return True

    def _operation(self, node: ast.UnaryOp | ast.BinOp) -> Any:
        if type(node.op) not in OPERATORS:
            return _unsupported(self, node.op)
        operands = [node.operand] if isinstance(node, ast.UnaryOp) else [node.left, node.right]
        values = [self.value(operand) for operand in operands]
        by_type = {type(value): value for value in values}
        if isinstance(node.op, ast.Mult) and str in by_type:
            # A job may have text where the expression means to multiply a number.
            self._spend(len(by_type[str]) * max(by_type.get(int, 0), 0))
        elif isinstance(node.op, (ast.Mult, ast.Mod)) and not _SIZED.isdisjoint(by_type):
            raise _CannotTell("* and % are supported for numbers only")
        return OPERATORS[type(node.op)](*values)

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
        elif function is sum and len(arguments) > 1:
            raise _CannotTell("sum() is supported with one argument only")
        return function(*arguments)

    def _callee(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name) and node.id in FUNCTIONS and node.id not in self._names:
            return FUNCTIONS[node.id]
        if isinstance(node, ast.Attribute):
            owner = self.value(node.value)
            kind = dict if isinstance(owner, Mapping) else type(owner)
            if node.attr in METHODS.get(kind, ()):
                return getattr(owner, node.attr)
            if not hasattr(kind, node.attr):
                raise AttributeError(f"{kind.__name__!r} object has no attribute {node.attr!r}")
        raise _CannotTell(f"{source_of(node)}() is not supported")


def _bind(target: ast.expr, item: Any, names: ChainMap[str, Any]) -> None:
    if isinstance(target, ast.Name):
        names[target.id] = item
    elif isinstance(target, (ast.Tuple, ast.List)):
        if any(isinstance(part, ast.Starred) for part in target.elts):
            raise _CannotTell("* is not supported in a loop's variables")
        parts = list(islice(item, len(target.elts) + 1))
        if len(parts) != len(target.elts):
            raise ValueError(f"expected {len(target.elts)} values to unpack")
        for name, part in zip(target.elts, parts):
            _bind(name, part, names)
    else:
        raise _CannotTell("a loop's variable must be a name")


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
    **dict.fromkeys(COLLECTIONS, _Walk._collection),
    **dict.fromkeys(COMPREHENSIONS, _Walk._comprehension),
}
