"""A job's final ClassAd, in the `Name = value` lines of HTCondor's history files.

Only literals are needed, and reading them here spares the scanner the bindings' import.
"""

from __future__ import annotations


class Ad:
    def __init__(self, text: str) -> None:
        # Names ignore case, and the last of a repeated attribute wins.
        self._lines = {line.partition(" = ")[0].lower(): line for line in text.strip().split("\n")}

    def __str__(self) -> str:
        return "\n".join(self._lines.values())

    def source(self, name: str) -> str:
        return self._lines.get(name.lower(), "").partition(" = ")[2].strip()

    def text(self, name: str) -> str:
        """In this syntax only a quote is escaped."""
        value = self.source(name)
        return value[1:-1].replace('\\"', '"') if value[:1] == value[-1:] == '"' else ""

    def number(self, name: str) -> float | None:
        """None for what is missing, negative or not a number."""
        try:
            value = float(self.source(name) or "nan")
        except ValueError:
            return None
        return value if 0 <= value < 1e15 else None

    def integer(self, name: str) -> int | None:
        value = self.number(name)
        return None if value is None else int(value)

    @property
    def cluster(self) -> str:
        return self.source("ClusterId")

    @property
    def grid_id(self) -> str:
        """ARC submits each job from its session directory, which is named after it."""
        return self.text("Iwd").rstrip("/.").rpartition("/")[2]
