"""The cluster of Alibaba's Tianchi contest of 2020, its score, and a bound on that score."""

import csv
import random
from collections import Counter, defaultdict
from typing import NamedTuple

import highspy

from rescheduler.sandbox.objects import deployment, flatten, namespace, node
from tests.kit.cases import repelling, sized
from tests.kit.fleets import priced
from tests.kit.phrases import spread

NAMESPACES, MOST_KEPT_APART = 20, 100
CONFIG = {"objective": "pack", "movePrice": 0.43}


class Size(NamedTuple):
    cores: int
    memory: int
    disk: int
    pods: int = 1

    @property
    def points(self):
        """What a node of this size adds to the score."""
        return 2 * self.cores + self.memory


class Contest(NamedTuple):
    """Each node's size by its name, and each group's size and its replicas' nodes."""

    nodes: dict
    sizes: dict
    groups: dict

    def drawn(self, seed, share):
        """A random share of the nodes, with their pods."""
        names = random.Random(seed).sample(sorted(self.nodes), round(share * len(self.nodes)))
        nodes = {name: self.nodes[name] for name in names}
        groups = {group: [n for n in on if n in nodes] for group, on in self.groups.items()}
        return Contest(nodes, self.sizes, {group: on for group, on in groups.items() if on})

    def objects(self):
        made = [namespace(f"team-{i}") for i in range(NAMESPACES)]
        for name, size in self.nodes.items():
            disk = {"ephemeral-storage": f"{size.disk}Gi"}
            built = node(name, size.cores, f"{size.memory}Gi", size.pods, allocatable=disk)
            made.append(priced(built, size.points / 100))
        for i, (name, on) in enumerate(self.groups.items()):
            cores, memory, disk, _ = self.sizes[name]
            asked = {"cpu": str(cores), "memory": f"{memory}Gi", "ephemeral-storage": f"{disk}Gi"}
            stacks = len(on) > MOST_KEPT_APART or len(set(on)) < len(on)
            apart = spread(name, maxSkew=2) if stacks else repelling(name)
            made += deployment(name, on, f"team-{i % NAMESPACES}", spec=sized(asked) | apart)
        return flatten(made)

    def score(self, moves=()):
        """Points for the nodes in use, and one for each move and each stacked replica."""
        on = {group: Counter(nodes) for group, nodes in self.groups.items()}
        for move in moves:
            on[move["workload"].partition("/")[2]].update({move["from"]: -1, move["to"]: 1})
        used = {name for counts in on.values() for name in +counts}
        stacked = sum(count - 1 for counts in on.values() for count in (+counts).values())
        return sum(self.nodes[name].points for name in used) + len(moves) + stacked

    def bound(self):
        """The least points for nodes, by a linear program over the ways to fill each kind."""
        wanted = Counter()
        for group, on in self.groups.items():
            wanted[self.sizes[group]] += len(on)
        kinds, model = Counter(self.nodes.values()), _solver()
        for count in wanted.values():
            model.addRow(count, highspy.kHighsInf, 0, [], [])
        for count in kinds.values():
            model.addRow(0, count, 0, [], [])

        def add(kind, counts):
            rows = [*range(len(wanted)), len(wanted) + list(kinds).index(kind)]
            model.addCol(kind.points, 0, highspy.kHighsInf, len(rows), rows, [*counts, 1])

        held = defaultdict(Counter)
        for group, on in self.groups.items():
            for name in on:
                held[name][self.sizes[group]] += 1
        for name, pods in held.items():
            add(self.nodes[name], [pods[size] for size in wanted])
        improved = True
        while improved:
            model.run()
            duals, improved = model.getSolution().row_dual, False
            least = model.getObjectiveValue()
            for kind, scarcity in zip(kinds, duals[len(wanted) :], strict=True):
                counts, value = _best_filling(kind, wanted, duals)
                if value + scarcity > kind.points + 1e-6:
                    add(kind, counts)
                    improved = True
        return least


def _solver():
    model = highspy.Highs()
    model.silent()
    model.setOptionValue("threads", 1)
    model.setOptionValue("mip_rel_gap", 0)
    return model


def _best_filling(kind, wanted, values):
    """The counts of each size of pod that are worth the most on one node, and that worth."""
    model = _solver()
    counts = [model.addIntegral(0, count) for count in wanted.values()]
    for r, room in enumerate(kind):
        model.addConstr(sum(size[r] * x for size, x in zip(wanted, counts, strict=True)) <= room)
    model.maximize(sum(value * x for value, x in zip(values, counts, strict=False)))
    return [round(model.val(x)) for x in counts], model.getObjectiveValue()


def load(folder):
    """Reads nodes.csv and pods.csv, as docs/tasks/node-bill.md describes them."""
    columns, sizes, groups = ("cores", "memory_gb", "disk_gb"), {}, defaultdict(list)
    with (folder / "nodes.csv").open(newline="") as file:
        nodes = {
            row["node"]: Size(*(int(row[each]) for each in (*columns, "max_pods")))
            for row in csv.DictReader(file)
        }
    with (folder / "pods.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            sizes[row["group"]] = Size(*(int(row[each]) for each in columns))
            groups[row["group"]].append(row["node"])
    return Contest(nodes, sizes, dict(groups))


def generated(seed):
    """A small cluster of the same kind: most nodes run out of memory first, and a few of cores."""
    rng = random.Random(seed)
    nodes = {f"n{n}": Size(88, 156 if n % 6 else 336, 1000, 23) for n in range(48)}
    shapes = [Size(4, 8, 40), Size(8, 16, 60), Size(8, 16, 60), Size(8, 32, 100)]
    sizes = {f"group-{g}": rng.choice(shapes) for g in range(50)}
    free, groups = dict(nodes), {}
    for group, size in sizes.items():
        fitting = [name for name, room in free.items() if all(map(int.__ge__, room, size))]
        groups[group] = rng.sample(fitting, min(rng.randint(2, 12), len(fitting)))
        free |= {name: Size(*map(int.__sub__, free[name], size)) for name in groups[group]}
    return Contest(nodes, sizes, groups)
