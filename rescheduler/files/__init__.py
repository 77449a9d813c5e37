"""The files that users give us: kubectl dumps, saved snapshots and traffic tables."""
