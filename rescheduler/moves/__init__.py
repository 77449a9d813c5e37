"""The life of a Move, in the order of these files.

`book` writes it, `approval` may have to release it, and `dispatcher` checks it again and starts it.
`mover` takes it through its phases, with `upsets` watching, `roster` and `lookups` finding the pods
and `edits` touching them. `sweeper` clears what is left behind. `arrivals` steers new pods, which
have no Move.
"""
