"""Looks past single moves: finds a better placement as a whole, and then a way to get there.

The search works on a cut-down model, for speed. It only proposes: each step is then tried on the
full model, which has the last word on fit and on gain.
"""
