"""Reads traffic and measured use from a file, Prometheus or the metrics API."""
