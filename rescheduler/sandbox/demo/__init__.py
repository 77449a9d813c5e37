"""The demo: a badly placed shop on the sandbox, and the real service at work on it."""
