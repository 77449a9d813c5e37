"""Moves made under every fault that we know of, with a witness."""
