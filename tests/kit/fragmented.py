"""Clusters whose free room is in fragments, and the fewest moves that HiGHS proves can join it.

A size is (millicores, MiB, GPUs). A cluster is the size of each node, and of each pod on it.
"""

import operator
import random
from collections import Counter
from typing import NamedTuple

import highspy

from rescheduler.planner import History
from rescheduler.planner.model import Model
from rescheduler.planner.search.triggered import plan_triggered
from rescheduler.sandbox.objects import deployment, flatten, node
from tests.kit import cases
from tests.kit.checker import violations
from tests.kit.planning import NOW, policy, snapshot

GPU = "nvidia.com/gpu"
_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


class Cluster(NamedTuple):
    nodes: list
    held: list

    def free(self, n):
        return [room - sum(pod[r] for pod in self.held[n]) for r, room in enumerate(self.nodes[n])]

    def fits(self, size):
        return any(_within(size, self.free(n)) for n in range(len(self.nodes)))

    def place(self, size):
        """Puts a pod on the first node that has room, and returns whether one has."""
        n = next((n for n in range(len(self.nodes)) if _within(size, self.free(n))), None)
        if n is not None:
            self.held[n].append(size)
        return n is not None


def _within(size, room):
    return all(map(operator.le, size, room))


def dealt(nodes, pods, share, rng, spread=False):
    """Deals pods in a random order until this share of the GPUs is taken.

    Each goes to any node that it fits on, or with `spread` to one with the most GPUs free.
    """
    cluster, free = Cluster(nodes, [[] for _ in nodes]), list(nodes)
    wanted = share * sum(size[2] for size in nodes)
    for size in rng.sample(pods, len(pods)):
        if wanted <= 0:
            break
        if fitting := [n for n, room in enumerate(free) if _within(size, room)]:
            if spread and size[2]:
                most = max(free[n][2] for n in fitting)
                fitting = [n for n in fitting if free[n][2] == most]
            cluster.held[n := rng.choice(fitting)].append(size)
            free[n], wanted = cluster.free(n), wanted - size[2]
    return cluster


def generated(seed):
    """A small cluster of pods with 1 to 4 GPUs, and the size of a pod that waits."""
    rng = random.Random(seed)

    def size(gpus):
        return gpus * rng.randint(2, 12) * 1000, gpus * rng.randint(8, 56) * 1024, gpus

    nodes = [(gpus * 10_000, gpus * 49_152, gpus) for gpus in rng.choices((4, 8, 8), k=10)]
    pods = [size(gpus) for gpus in rng.choices((1, 1, 2, 2, 3, 4), k=100)]
    return dealt(nodes, pods, rng.uniform(0.8, 0.9), rng), size(rng.choice((4, 6, 8)))


def built(cluster, waiting):
    """The objects. Each pod is a Deployment's only replica, and `waiting` are Pending."""

    def app(name, on, size):
        gpus = {GPU: size[2]} if size[2] else {}
        asked = {"cpu": f"{size[0]}m", "memory": f"{size[1]}Mi"} | gpus
        return deployment(name, [on], spec=cases.sized(asked, gpus))

    made = []
    for n, (cpu, memory, gpus) in enumerate(cluster.nodes):
        made.append(node(f"n{n}", f"{cpu}m", f"{memory}Mi", allocatable={GPU: gpus}))
        made += [app(f"app-{n}-{i}", f"n{n}", size) for i, size in enumerate(cluster.held[n])]
    for i, size in enumerate(waiting):
        made.append(app(f"waiting-{i}", None, size))
        made[-1][-1]["status"]["conditions"] = [_UNSCHEDULABLE]
    return flatten(made)


def moves_for(cluster, waiting):
    """The moves that a plan makes for each waiting pod, or None for one that it leaves no room.

    The checker replays them, and each pod is then put where the plan says, and must fit.
    """
    made = built(cluster, waiting)
    model = Model(snapshot(made), policy(), History(), NOW)
    # These moves are the first of any plan. The search for the others is left out.
    triggered, pod = plan_triggered(model, None), model.index.pod
    steps = triggered.simulation.steps
    moves = [
        {"pod": pod(step.pod).key, "from": model.nodes[step.origin], "to": model.nodes[step.target]}
        for step in steps
    ]
    assert violations(made, {"moves": moves}) == []
    after = Cluster(cluster.nodes, [list(pods) for pods in cluster.held])
    for move in moves:
        n, i = map(int, move["pod"].split("-")[1:3])
        after.held[int(move["from"][1:])].remove(cluster.held[n][i])
        after.held[int(move["to"][1:])].append(cluster.held[n][i])
    found = [None] * len(waiting)
    for p, room in triggered.kept.items():
        i, n = int(pod(p).name.split("-")[1]), int(model.nodes[room][1:])
        assert _within(waiting[i], after.free(n))
        after.held[n].append(waiting[i])
        found[i] = sum(step.room_for == p for step in steps)
    return found


def fewest(cluster, size):
    """The fewest moves after which a pod of this size fits, or None if no placement has room.

    HiGHS chooses only the final placement, so it may swap two pods where no order of moves could.
    """
    model = highspy.Highs()
    model.silent()
    model.setOptionValue("mip_rel_gap", 0)
    model.setOptionValue("threads", 1)
    nodes = range(len(cluster.nodes))
    hosts = [model.addBinary() for _ in nodes]
    model.addConstr(sum(hosts) == 1)
    changes, arrivals = [[(size, host)] for host in hosts], []
    for pod, count in Counter(pod for pods in cluster.held for pod in pods).items():
        come = [model.addIntegral(0, count) for _ in nodes]
        go = [model.addIntegral(0, cluster.held[n].count(pod)) for n in nodes]
        model.addConstr(sum(come) == sum(go))
        arrivals += come
        for n in nodes:
            changes[n].append((pod, come[n] - go[n]))
    for n in nodes:
        for r, free in enumerate(cluster.free(n)):
            model.addConstr(sum(pod[r] * change for pod, change in changes[n]) <= free)
    model.minimize(sum(arrivals))
    if model.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
        return None
    assert model.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return round(model.getObjectiveValue())
