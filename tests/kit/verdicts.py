"""Asks whether `web`, which would be worth moving from a to b, moves or stays."""

from rescheduler.planner import History, as_drained, plan
from tests.kit import cases as c
from tests.kit.planning import NOW, planned, policy, refusal, routes, snapshot


def stays(*objects, **how):
    """The refusal."""
    made = planned(c.lopsided(), objects, **how)
    assert made.moves == []
    return refusal(made, "web")


def moves(*objects, **how):
    """The method."""
    made = planned(c.lopsided(), objects, **how)
    assert routes(made) == [("web", "a", "b")]
    return made.moves[0].method


def crowded(on="aaaa", **more):
    """Replicas that fill node a, so that any empty node is worth moving to."""
    return c.web(on, cpu="900m", **more)


def targets(*objects, **how):
    return {move.target for move in planned(objects, **how).moves}


def drained(name, *objects):
    """The routes of a drain of one node."""
    marked = as_drained(snapshot(objects), [name])
    return routes(plan(marked, policy(), History(), NOW, only_drain=True))


def owned_by(kind, api_version="apps/v1"):
    owner = {"apiVersion": api_version, "kind": kind, "name": "web", "uid": "1", "controller": True}
    return {"metadata": {"ownerReferences": [owner]}}


def annotated(annotations):
    return {"metadata": {"annotations": annotations}}
