"""The largest supported cluster. See docs/benchmarks.md."""
