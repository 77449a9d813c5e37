"""Where a pod fits: the scheduler's filters, and our own, as arrays for the kernels."""
