"""What a glideinWMS pilot leaves in its output, whichever batch system has run it."""
