"""Everything that knows ARC."""

__version__ = "0.2.0"
