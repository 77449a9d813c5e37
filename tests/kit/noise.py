"""The planner run cycle after cycle, under steady churn and ±20% noise on traffic and use."""

import random
from collections import defaultdict

import msgspec
from msgspec.structs import replace

from rescheduler.cluster.decoding.wire import Metadata
from rescheduler.cluster.records.moves import Move, MoveSpec, MoveStatus, timestamp
from rescheduler.cluster.records.telemetry import Use
from rescheduler.config.policy import Policy
from rescheduler.planner.model import Model
from rescheduler.planner.planning import plan_cycle
from rescheduler.planner.state.history import History
from rescheduler.planner.state.smoothing import Smoother
from tests.kit import generated
from tests.kit.planning import NOW, snapshot, traffic
from tests.kit.replay import checked

CHURNING, QUIET = 200, 100
SIZES, REPLICAS = (100, 250, 500), (1, 2, 2, 3, 4)


class World:
    def __init__(self, seed, nodes):
        self.rng = rng = random.Random(seed)
        self.nodes = {f"node-{n}": 8000 for n in range(nodes)}
        self.apps = {a.name: a for a in generated.scattered(rng, self.nodes, 0.5, SIZES, REPLICAS)}
        self.flows = generated.chatter(rng, list(self.apps.values()), len(self.apps) // 2, 6e8)
        self.appetite = defaultdict(lambda: rng.uniform(0.6, 1.6))
        self.made = len(self.apps)

    def churn(self):
        """One app leaves, and a new one is placed at random and inherits its flows."""
        rng, old = self.rng, self.apps.pop(self.rng.choice(list(self.apps)))
        name, on = f"app{self.made}", []
        self.apps[name] = generated.App(name, old.millicores, on)
        self.made += 1
        for _ in old.on:
            used = dict.fromkeys(self.nodes, old.millicores)
            for app in self.apps.values():
                for node in app.on:
                    used[node] += app.millicores
            on.append(rng.choice([node for node in used if used[node] <= self.nodes[node]]))
        self.flows = [tuple(name if end == old.name else end for end in f) for f in self.flows]

    def noisy(self, value):
        return value * self.rng.uniform(0.8, 1.2)

    def measured(self, made, just_moved):
        """A replacement has no history of its own at first."""
        usage = {}
        for pod in (each for each in made if each["kind"] == "Pod"):
            name, app = pod["metadata"]["name"], self.apps[pod["metadata"]["labels"]["app"]]
            if f"default/{name}" not in just_moved:
                cpu = self.noisy(app.millicores * self.appetite[app.name])
                usage["default", name] = Use(cpu, self.noisy(200 * 2**20))
        return traffic(*((a, b, self.noisy(rate)) for a, b, rate in self.flows)), usage


def landed(move, number, now):
    spec = MoveSpec(move.pod, move.uid, move.owner, move.workload, move.origin, move.target)
    status = MoveStatus("Succeeded", "", timestamp(now), timestamp(now + 10), disrupted=True)
    return Move(
        Metadata(f"move-{number}", move.pod.partition("/")[0]),
        replace(spec, tenant=move.tenant),
        status,
    )


def run(seed, steadied=True, nodes=12, churning=CHURNING, quiet=QUIET):
    """The evictions of each cycle, and how many moves went back to a node lately left."""
    world, steady, policy = World(seed, nodes), Smoother(), Policy()
    done, multi_step, just_moved, evictions = [], (), set(), []
    left, returns = defaultdict(list), 0
    for turn in range(churning + quiet):
        now = NOW + turn * policy.interval
        if turn < churning and turn % 4 == 0:
            world.churn()
        made = generated.built(world.nodes, world.apps.values())
        flows, usage = world.measured(made, just_moved)
        if steadied:
            flows, usage = steady.traffic(flows), steady.usage(usage)
        taken = snapshot(made, traffic=flows, usage=usage)
        plan, multi_step, _ = plan_cycle(Model(taken, policy, History(done, multi_step), now))
        checked(made, msgspec.to_builtins(plan))
        pods = [f"default/{each['metadata']['name']}" for each in made if each["kind"] == "Pod"]
        seats = [(app, i) for app in world.apps.values() for i in range(len(app.on))]
        for move in plan.moves:
            app, i = seats[pods.index(move.pod)]
            app.on[i] = move.target
            returns += move.target in left[move.workload][-3:]
            left[move.workload].append(move.origin)
            done.append(landed(move, len(done), now))
        just_moved = {move.pod for move in plan.moves}
        evictions.append(len(plan.moves))
    return evictions, returns
