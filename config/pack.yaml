# Empties whole nodes, so that an autoscaler can remove them. It removes none itself.
#
# A node is started on only if all of its pods can leave. The others are filled up to their
# requests, or to their measured use where that is higher. Replicas may share a node, but
# packing never gathers all of them on one.
objective: pack
