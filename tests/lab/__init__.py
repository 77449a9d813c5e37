"""The node lab: real nodes on one machine. See docs/internals/node-lab.md."""
