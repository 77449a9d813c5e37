"""The records, one module for each family of kinds, with the wire structs that they come from."""
