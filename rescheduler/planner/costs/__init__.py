"""What a placement costs: the ten criteria, as arrays for the kernels."""
