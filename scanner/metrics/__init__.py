"""The Prometheus series, their exporter and the schedule."""
