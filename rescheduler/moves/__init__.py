"""The life of a Move, in the order of these files.

`book` writes it, `dispatcher` checks it again and starts it, `mover` takes it through its phases
with `upsets` watching, `lookups` reading the pods and `edits` touching them, and `sweeper` clears
what is left behind.
"""
