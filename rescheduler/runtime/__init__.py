"""What the process needs of its machine: compiled kernels, threads, cores and ports."""
