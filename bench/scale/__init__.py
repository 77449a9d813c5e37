"""The largest supported cluster. See docs/scale.md."""
