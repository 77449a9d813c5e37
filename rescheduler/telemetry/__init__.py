"""Where measurements come from: a file, Prometheus or the metrics API."""
