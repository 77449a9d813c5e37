"""The client of the API server: credentials, requests, watches, evictions, the Lease and Events."""
