"""The life of a Move, in the order of these files.

`book` writes it, `dispatcher` checks it again and starts it, `mover` takes it through its phases
with `upsets` watching and `edits` touching the pods, and `sweeper` clears what a crash left.
"""
