"""Puts our files in ARC's data directory, and takes them out again."""
