"""The life of a Move, from its creation to its end.

`writer` creates it, `approval` may have to approve it, and `dispatcher` validates and starts it.
One of `methods` decides each next step, as a pure function of a `moment`: an `observation`, the
`memory` of what came before, and the time. `reconciler` carries the step out, through `requests`
and `edits`. `relapses` watches the replacement afterwards, and `orphans` frees the pods that are
left behind. `assist` holds other tools' evictions, by the rules of `exposure` and `holds`.
`new_pods` steers new pods, which have no Move.
"""
