"""The index of a snapshot: nodes, workloads, pod classes, tenants, traffic and past moves."""
