"""The mutating webhook that steers new pods, and its certificates."""
