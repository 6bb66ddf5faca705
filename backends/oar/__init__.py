"""OAR 2 and OAR 3."""
