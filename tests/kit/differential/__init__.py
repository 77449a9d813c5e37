"""Puts random clusters and pods to both our fit and the real kube-scheduler."""
