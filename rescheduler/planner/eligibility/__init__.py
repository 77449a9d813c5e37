"""Which pods may move at all, and whether by surge or by eviction."""
