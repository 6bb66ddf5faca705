"""What a match expression can see and call: the job, the entry, and a few pure functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from backends.condor.pool.query import text_of, value_of

# Stands for a value that the frontend has but leaves out of its ads.
UNPUBLISHED = object()
_LEFT_OUT = ("PubKey", "SupportedSignTypes", "CurrentTime")
# A glideresource ad has these, with the frontend's values in place of the factory's.
_REPLACED = frozenset(["Name", "AuthenticatedIdentity", "GlideinWMSVersion", "LastHeardFrom"])


class Attributes(Mapping[str, Any]):
    """An ad as a frontend holds it: case-sensitive, evaluated, and without undefined values."""

    def __init__(self, ad: Any) -> None:
        self._ad = ad
        self._names = frozenset(ad)
        self._values: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name in self._names and name not in self._values:
            self._values[name] = value_of(self._ad, name)
        value = self._values.get(name)
        if value is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._defined)

    def __len__(self) -> int:
        return len(self._defined)

    @property
    def was_listed(self) -> bool:
        return "_defined" in vars(self)

    @cached_property
    def _defined(self) -> list[str]:
        return [name for name in sorted(self._names) if name in self]


class EntryAttributes(Attributes):
    """The factory's attributes of an entry, as far as a glideresource ad tells them."""

    def __init__(self, ad: Any) -> None:
        super().__init__(ad)
        self.asked: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.asked.add(name)
        if type(name) is str:
            if name in _REPLACED or name.startswith(_LEFT_OUT):
                return UNPUBLISHED
            if name.startswith("GlideinConfig"):
                name = name.replace("GlideinConfig", "GlideFactoryConfig", 1)
        return super().__getitem__(name)


def restore_names(entry: Any) -> None:
    """Put back the three attributes that a frontend folds into GlideFactoryName."""
    parts = (text_of(entry, "GlideFactoryName") or "").split("@", 2)
    if len(parts) == 3:
        entry["EntryName"], entry["GlideinName"], entry["FactoryName"] = parts


def _whole_number(value: Any) -> int | None:
    try:
        return int(str(value))
    except ValueError:
        return None


def _cpus(glidein: Any, estimate: Any = True) -> int:
    setting = glidein["attrs"].get("GLIDEIN_CPUS", 1)
    cpus = _whole_number(setting)
    if estimate and (cpus is None or cpus <= 0):
        return int(str(glidein["attrs"].get("GLIDEIN_ESTIMATED_CPUS", 1)))
    return {"auto": -1, "slot": -1, "node": 0}[str(setting).lower()] if cpus is None else cpus


def _nodes(glidein: Any, estimate: Any = True) -> int:
    setting = glidein["attrs"].get("GLIDEIN_NODES", 1)
    return max((_whole_number(setting) or 1) if estimate else int(str(setting)), 1)


def _same_truth(value: Any, expected: Any) -> bool:
    return str(value).lower() == str(expected).lower()


_BUILT_IN = [abs, all, any, bool, float, int, len, list, max, min, set, sorted, str, sum, tuple]
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in _BUILT_IN},  # type: ignore[attr-defined,misc]
    "getGlideinCpusNum": _cpus,
    "getGlideinNodesNum": _nodes,
    "safe_boolcomp": _same_truth,
}
METHODS: dict[type, set[str]] = {
    dict: {"get"},
    set: {"difference", "intersection", "isdisjoint", "issubset", "issuperset", "union"},
    str: {
        *("count", "endswith", "find", "isdigit", "lower", "lstrip", "partition", "replace"),
        *("rsplit", "rstrip", "split", "startswith", "strip", "upper"),
    },
}
