"""The per-node agent, which exports the bytes between workloads from conntrack.

Each round, `meter` turns conntrack's totals into new bytes between addresses, `attribution` maps
the addresses to workloads, and `series` adds the bytes to the counters on `/metrics`.
"""
