"""Everything that knows a batch system."""
