"""The baseline: the one move that most raises the local share, again and again. Plain numpy."""

import numpy as np

from rescheduler.cluster.well_known import ZONE
from tests.kit.checker import amounts, demand, hard_spreads, key, labels

_RESOURCES = ("cpu", "memory", "pods")


def greedy(made, flows, limit):
    """A plan, as JSON. It keeps hard spreads, which must be over zones and of a pod's own app."""
    nodes = [each for each in made if each["kind"] == "Node"]
    names = [node["metadata"]["name"] for node in nodes]
    free = np.array([[amounts(n["status"]["allocatable"])[r] for r in _RESOURCES] for n in nodes])
    zone = np.unique([labels(node).get(ZONE, "") for node in nodes], return_inverse=True)[1]
    pods, need, skew = {}, {}, {}
    for pod in (each for each in made if each["kind"] == "Pod"):
        app, n = pod["metadata"]["labels"]["app"], names.index(pod["spec"]["nodeName"])
        pods.setdefault(app, [[] for _ in names])[n].append(key(pod))
        need[app] = np.array([demand(pod)[r] for r in _RESOURCES])
        free[n] -= need[app]
        skew[app] = min((each["maxSkew"] for each in hard_spreads(pod)), default=np.inf)
    peers = {}
    for client, server, rate in flows:
        client, server = client.rpartition("/")[2], server.rpartition("/")[2]
        peers.setdefault(client, []).append((server, rate))
        peers.setdefault(server, []).append((client, rate))
    count = {app: np.array([len(here) for here in pods[app]]) for app in peers}

    def margins(app):
        """What a replica adds by arriving on each node, and takes away by leaving it."""
        step = 1 / count[app].sum()
        x, arriving, leaving = count[app] * step, 0, 0
        for peer, rate in peers[app]:
            y = count[peer] / count[peer].sum()
            arriving = arriving + rate * (np.minimum(x + step, y) - np.minimum(x, y))
            leaving = leaving + rate * (np.minimum(x, y) - np.minimum(x - step, y))
        return arriving, np.where(count[app] > 0, leaving, np.inf)

    def spread_allows(app, origin):
        """The nodes that keep its skew. An only replica must surge, and so still counts at home."""
        counts, allowed = np.bincount(zone, count[app]), []
        for z in range(counts.size):
            after = counts + (np.arange(counts.size) == z)
            surged = np.ptp(after) <= skew[app] or counts.sum() > 1
            after[zone[origin]] -= 1
            allowed.append(surged and np.ptp(after) <= skew[app])
        return np.array(allowed)[zone]

    known, moves = {app: margins(app) for app in peers}, []
    while len(moves) < limit:
        best = (1.0, None, 0, 0)
        for app, (arriving, leaving) in known.items():
            arriving = np.where((free >= need[app]).all(axis=1), arriving, -np.inf)
            for origin in np.argsort(leaving, kind="stable")[:2]:
                gains = arriving - leaving[origin]
                gains[origin] = -np.inf
                if gains.max() > best[0] and skew[app] < np.inf:
                    gains[~spread_allows(app, origin)] = -np.inf
                if gains.max() > best[0]:
                    best = (gains.max(), app, origin, gains.argmax())
        _, app, origin, target = best
        if app is None:
            break
        pods[app][target].append(pod := pods[app][origin].pop())
        for node, sign in ((origin, -1), (target, 1)):
            count[app][node] += sign
            free[node] -= sign * need[app]
        known |= {each: margins(each) for each in (app, *(peer for peer, _ in peers[app]))}
        moves.append({"pod": pod, "from": names[origin], "to": names[target]})
        moves[-1]["method"] = "evict" if count[app].sum() > 1 else "surge"
    return {"moves": moves}
