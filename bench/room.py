"""Room for waiting pods of 2, 4 and 8 GPUs, on a production cluster at 90% of its GPUs.

FOLDER holds the two CSV files of Alibaba's trace "openb", which is published in
hkust-adsl/kubernetes-scheduler-simulator under the Apache License 2.0. It has no placement, so pods
are dealt at random, and a shared GPU counts as a whole one.

    python -m bench.room FOLDER [--seed 0] [--instances 40]
"""

import argparse
import csv
import random
import time
from collections import Counter
from pathlib import Path

from bench.floors import conclude, held
from rescheduler.planner import History
from rescheduler.planner.model import Model
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.triggered import plan_triggered
from tests.kit import fragmented
from tests.kit.planning import NOW, policy, snapshot

FULL = 0.9
SMALL = 20
BACKLOG = 256


def sizes(path, gpus):
    with path.open() as file:
        columns = ("cpu_milli", "memory_mib", gpus)
        return [tuple(int(row[each]) for each in columns) for row in csv.DictReader(file)]


def all_waiting(cluster, waiting):
    """All the pods wait at once. Those that the scheduler could place are placed first."""
    cluster = fragmented.Cluster(cluster.nodes, list(map(list, cluster.held)))
    unplaced = [size for size in waiting if not cluster.place(size)]
    placed = Counter(size[2] for size in waiting) - Counter(size[2] for size in unplaced)
    found = list(zip(unplaced, fragmented.moves_for(cluster, unplaced), strict=True))
    for gpus, count in sorted(Counter(size[2] for size in waiting).items()):
        moves = [moves for size, moves in found if size[2] == gpus and moves is not None]
        print(
            f"{gpus} GPUs: of {count} pods {placed[gpus]} fit as it is, and {len(moves)} get room "
            f"in {sum(moves)} moves; pods by their moves: {dict(sorted(Counter(moves).items()))}",
            flush=True,
        )


def against_highs(name, instances, count):
    """Prints our moves beside the fewest, and returns how often we find room, and both."""
    pairs = []
    for cluster, size in instances:
        if len(pairs) == count:
            break
        if not cluster.fits(size) and (best := fragmented.fewest(cluster, size)):
            pairs.append((*fragmented.moves_for(cluster, [size]), best))
    solved = [(ours, best) for ours, best in pairs if ours]
    ours, best = map(sum, zip(*solved, strict=True))
    print(
        f"{name}: room in {len(solved)} of {len(pairs)} that HiGHS solves, by {ours} moves against "
        f"{best} ({ours / best - 1:+.1%}); the fewest in {sum(a == b for a, b in solved)}; "
        f"HiGHS's moves where we find none: {sorted(best for ours, best in pairs if not ours)}",
        flush=True,
    )
    return len(solved), ours, best


def backlog_cost(cluster, name, sizes):
    """Prints what Pending pods add to a cycle. No two are alike, so each is searched for."""
    waiting = [(cpu + i, memory, gpus) for i, (cpu, memory, gpus) in enumerate(sizes)]
    taken, spent = snapshot(fragmented.built(cluster, waiting)), []
    for _ in range(2):
        model = Model(taken, policy(), History(), NOW)
        budgets, began = Budgets(model), time.process_time()
        room = plan_triggered(model, budgets).kept
        spent.append(time.process_time() - began)
    print(f"{len(sizes)} pods {name} add {min(spent):.2f} CPU-s to a cycle; {len(room)} get room")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--instances", type=int, default=40)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    nodes = sizes(arguments.folder / "openb_node_list_gpu_node.csv", "gpu")
    pods = sizes(arguments.folder / "openb_pod_list_default.csv", "num_gpu")
    large = [size for size in pods if size[2] > 1]
    for spread in (False, True):
        cluster = fragmented.dealt(nodes, pods, FULL, rng, spread)
        print(
            f"{sum(map(len, cluster.held))} pods on {len(nodes)} nodes, each dealt to "
            f"{'a node with the most GPUs free' if spread else 'any node'}:"
        )
        all_waiting(cluster, rng.sample(large, len(large)))

    most = max(nodes, key=lambda size: size[::-1])
    backlog_cost(cluster, "with more GPUs than any node", [(1000, 1024, most[2] + 1)] * BACKLOG)
    # With no CPU free, every node is worth a search and none of its pods has anywhere to go.
    cramped = [
        (room[0] - cluster.free(n)[0] + 2 * BACKLOG, *room[1:]) for n, room in enumerate(nodes)
    ]
    hopeless = [(16_000, 1024, 2)] * BACKLOG
    backlog_cost(cluster._replace(nodes=cramped), "where no node has CPU to spare", hopeless)

    def sampled():
        some, spread = rng.sample(nodes, SMALL), rng.random() < 0.5
        return fragmented.dealt(some, pods, FULL, rng, spread), rng.choice(large)

    found = [
        against_highs(name, iter(draw, None), arguments.instances)
        for name, draw in (
            (f"{SMALL} nodes of the trace", sampled),
            ("10 generated nodes", lambda: fragmented.generated(rng.random())),
        )
    ]
    solved, ours, fewest = map(sum, zip(*found, strict=True))
    conclude(
        [
            held("room found", solved / (2 * arguments.instances), floor=78 / 80, form=".1%"),
            held("our moves over the fewest", ours / fewest, ceiling=1.1),
        ]
    )


if __name__ == "__main__":
    main()
