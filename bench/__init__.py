"""Benchmarks. Run one from the project's root, as in `python -m bench.m3 --help`."""
