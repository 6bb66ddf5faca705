"""ARC's files: configuration, the control directory and session directories."""
