"""The life of a Move, from its creation to its end.

`writer` creates it, `approval` may have to approve it, and `dispatcher` validates and starts it.
`reconciler` takes it through its phases: `abort_conditions` says when to stop, `pod_index` and
`lookups` find the pods, and `edits` patches them. `orphans` frees the pods that are left behind.
`new_pods` steers new pods, which have no Move.
"""
