"""The glideinWMS diagnostics."""
