"""The store of past results."""
