# Lowers the bill, by emptying whole nodes for an autoscaler to remove. It removes none itself.
#
# A node is started on only if all of its pods can leave. The others are filled up to their
# requests, and no further than their busiest hours allow. Replicas may share a node, but
# packing never gathers all of them on one. docs/tasks/node-bill.md says where prices come from, and how
# nodes.headroom keeps some room free.
objective: pack
