"""The numba kernels, and the arrays that they work on."""
