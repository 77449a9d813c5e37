"""The current records of a cluster, and the snapshots that are taken of them."""
