"""The objects of a cluster, as compact immutable records. It does no I/O.

Most kinds have two structs. `WirePod` mirrors the API's JSON, and its `record()` gives the `Pod`
that we keep.
"""
