"""The per-node traffic exporter: conntrack → meter → ledger → series → `/metrics`."""
