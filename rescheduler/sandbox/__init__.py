"""A real control plane on loopback, for the demo, tests and benchmarks."""
