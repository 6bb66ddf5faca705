"""Questions to a pool's collector and schedd, for the auxiliary commands."""
