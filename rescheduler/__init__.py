"""Moves misplaced Kubernetes pods to the right node, without harm and with a reason."""
