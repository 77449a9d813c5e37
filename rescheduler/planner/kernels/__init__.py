"""The numba kernels, and the arrays that they work on. docs/kernels.md has a worked example."""
