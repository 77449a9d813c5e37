"""Talking to the API server: requests, watches, evictions, the lease and Events."""
