"""The part of Python's syntax that a match expression may use, and how its text is read."""

from __future__ import annotations

import ast
import operator
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Union

MOST_CHARACTERS = 20_000
_MOST_DEPTH = 100
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
OPERATORS: dict[type, Callable[..., Any]] = {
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
COLLECTIONS: dict[type, Callable[[Any], Any]] = {ast.List: list, ast.Tuple: tuple, ast.Set: set}
COMPREHENSIONS: dict[type, Callable[[Any], Any]] = {
    ast.ListComp: list,
    ast.SetComp: set,
    ast.DictComp: dict,
    ast.GeneratorExp: iter,
}
Comprehension = Union[ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp]


@lru_cache(maxsize=256)
def parse(text: str) -> ast.expr | str:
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
def source_of(node: ast.AST) -> str:
    try:
        return ast.unparse(node)[:1000]
    except (RecursionError, ValueError):
        return type(node).__name__


@lru_cache(maxsize=4096)
def nodes_in(tree: ast.AST) -> int:
    return sum(isinstance(node, ast.expr) for node in ast.walk(tree))


def hidden_from_loops(text: str) -> bool:
    """Whether `job` or `glidein` is used inside a comprehension, after its first `in`.

    A frontend gives them to eval() as local names, which Python 3 does not show to a generator,
    nor to any other comprehension before 3.12.
    """
    tree = parse(text)
    loops = [] if isinstance(tree, str) else ast.walk(tree)
    return any(
        _uses_of_ads(loop) > _uses_of_ads(loop.generators[0].iter)
        for loop in loops
        if isinstance(loop, (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp))
    )


def _uses_of_ads(tree: ast.AST) -> int:
    return sum(isinstance(n, ast.Name) and n.id in ("job", "glidein") for n in ast.walk(tree))
