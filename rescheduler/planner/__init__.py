"""From a snapshot to a plan. No I/O and no clock."""
