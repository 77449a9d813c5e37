"""Seeded clusters that no part of the planner was tuned on."""

import random
from typing import NamedTuple

from rescheduler.sandbox import objects


class App(NamedTuple):
    name: str
    millicores: int
    on: list
    namespace: str = "default"


def built(nodes, apps):
    """`nodes` maps names to millicores. Each app has a Service that prefers its own node."""
    return objects.flatten(
        [objects.node(name, f"{cpu}m", "256Gi") for name, cpu in nodes.items()],
        [objects.namespace(name) for name in sorted({app.namespace for app in apps})],
        [
            (
                objects.deployment(app.name, app.on, app.namespace, f"{app.millicores}m"),
                objects.service(app.name, app.namespace, trafficDistribution="PreferSameNode"),
            )
            for app in apps
        ],
    )


def scattered(rng, nodes, fill, sizes, replicas):
    """Apps placed at random until the nodes are this full."""
    free, apps = dict(nodes), []
    while sum(free.values()) > (1 - fill) * sum(nodes.values()):
        size, on = rng.choice(sizes), []
        for _ in range(rng.choice(replicas)):
            if roomy := [name for name, room in free.items() if room >= size]:
                on.append(rng.choices(roomy, [free[name] for name in roomy])[0])
                free[on[-1]] -= size
        apps += [App(f"app{len(apps)}", size, on)] if on else []
    return apps


def chatter(rng, apps, edges, total):
    """Flows with a heavy tail, and a few apps that many call."""
    names = [app.name for app in apps]
    fame = [rng.paretovariate(1.5) for _ in names]
    pairs = {}
    while len(pairs) < edges:
        client, server = rng.choice(names), rng.choices(names, fame)[0]
        if client != server and (server, client) not in pairs:
            pairs[client, server] = rng.lognormvariate(0, 1.3)
    return [(*pair, total * share / sum(pairs.values())) for pair, share in pairs.items()]


def microservices(seed):
    """40 nodes, 85% full."""
    rng = random.Random(seed)
    nodes = {f"node-{n}": rng.choice((16000, 32000)) for n in range(40)}
    apps = scattered(rng, nodes, 0.85, (250, 500, 1000, 2000), (1, 2, 2, 3, 4, 6, 12))
    return nodes, apps, chatter(rng, apps, len(apps) * 2 // 3, 3e9)


def small(seed):
    """Four to six nodes, 70% to 85% full: small enough for a proven optimum."""
    rng = random.Random(seed)
    nodes = {f"node-{n}": 4000 for n in range(rng.randint(4, 6))}
    apps = scattered(rng, nodes, rng.uniform(0.7, 0.85), (250, 500, 750, 1000), (1, 1, 2, 3))
    return nodes, apps, chatter(rng, apps, len(apps), 1e9)


def newly_doubled(seed, old=10):
    """`old` nodes, 87% full, and as many empty ones, with Deployments in five namespaces."""
    rng = random.Random(seed)
    size, wanted = 8000, []
    for _ in range(old // 10):
        more = []
        while abs(sum(cpu * count for cpu, count in more) / (10 * size) - 0.87) > 0.01:
            more = [(rng.randrange(100, 501, 100), rng.randint(1, 5)) for _ in range(90)]
        wanted += more
    used, apps = dict.fromkeys((f"old-{n}" for n in range(old)), 0), []
    for i, (cpu, count) in enumerate(wanted):
        on = []
        for _ in range(count):
            # As the scheduler would: replicas apart, and then the least requested node.
            roomy = [name for name in used if used[name] + cpu <= size]
            on.append(min(roomy, key=lambda name: (on.count(name), used[name])))
            used[on[-1]] += cpu
        apps.append(App(f"app{i}", cpu, on, f"team-{i % 5}"))
    return dict.fromkeys([*used, *(f"new-{n}" for n in range(old))], size), apps
