"""Replays a plan on the objects alone: whether it fits, and how much traffic it keeps local."""

import sys
from collections import Counter

from rescheduler.sandbox.box import shipped
from tests.kit.checker import violations

TRAFFIC_FIRST = shipped("config") / "traffic-first.yaml"


class LocalShare:
    """The measure of ByteDance's data set, worked out from the objects alone."""

    def __init__(self, made, flows):
        self.flows = [(a.rpartition("/")[2], b.rpartition("/")[2], rate) for a, b, rate in flows]
        self.total = sum(rate for *_, rate in flows)
        self.app, self.nodes = {}, {}
        for pod in (each for each in made if each["kind"] == "Pod"):
            app = pod["metadata"]["labels"]["app"]
            self.app[f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"] = app
            self.nodes.setdefault(app, Counter())[pod["spec"]["nodeName"]] += 1

    def move(self, move):
        nodes = self.nodes[self.app[move["pod"]]]
        nodes[move["from"]] -= 1
        nodes[move["to"]] += 1

    def now(self, flows=None):
        """The share of all traffic that these flows, or else all, keep local."""
        local = 0.0
        for client, server, rate in self.flows if flows is None else flows:
            a, b = self.nodes[client], self.nodes[server]
            of_a, of_b = a.total(), b.total()
            local += rate * sum(min(a[n] / of_a, b[n] / of_b) for n in a.keys() & b.keys())
        return local / self.total


def checked(made, plan):
    if wrong := violations(made, plan):
        sys.exit("\n".join(["The plan does not fit:", *wrong]))
    return plan


def curve(made, flows, plan):
    share = LocalShare(made, flows)
    points = [share.now()]
    for move in plan["moves"]:
        own = [flow for flow in share.flows if share.app[move["pod"]] in flow[:2]]
        before = share.now(own)
        share.move(move)
        points.append(points[-1] + share.now(own) - before)
    return points
