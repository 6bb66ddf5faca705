"""Everything that knows ARC."""

__version__ = "0.1.0"
