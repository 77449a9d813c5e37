"""Moves misplaced Kubernetes pods to the right node, without harm and with a reason."""

__version__ = "0.3.0"
