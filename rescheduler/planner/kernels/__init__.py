"""The numba kernels and their arrays. docs/internals/kernels.md has a worked example."""
