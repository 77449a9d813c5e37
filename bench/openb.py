"""How many nodes packing frees in Alibaba's GPU cluster "openb", against what capacity allows.

The folder has the trace's two tables, as docs/benchmarks.md describes them.

    python -m bench.openb FOLDER [--seeds 5]
"""

import argparse
import csv
import random
import statistics
from pathlib import Path

import msgspec

from bench.floors import conclude, held
from rescheduler.planner import warm_up
from rescheduler.sandbox.objects import deployment, flatten, node
from tests.kit.cases import sized
from tests.kit.checker import violations
from tests.kit.fleets import most_saved
from tests.kit.planning import planned

GPU, FILL = "nvidia.com/gpu", 0.6


def rows(path, gpus):
    with path.open(newline="") as file:
        return [
            [int(row[k]) for k in ("cpu_milli", "memory_mib", gpus)] for row in csv.DictReader(file)
        ]


def cluster(folder, seed):
    """Every fourth node, with pods dealt at random until 60% of the GPUs are taken."""
    rng, offers = random.Random(seed), rows(folder / "openb_node_list_gpu_node.csv", "gpu")[::4]
    free = {f"n{n:03}": offer for n, offer in enumerate(offers)}
    objects = [
        node(name, f"{cpu}m", f"{memory}Mi", allocatable={GPU: gpus})
        for name, (cpu, memory, gpus) in free.items()
    ]
    # A pod that shares a GPU has a count of 1.
    needs = rows(folder / "openb_pod_list_default.csv", "num_gpu")
    rng.shuffle(needs)
    wanted = FILL * sum(gpus for *_, gpus in offers)
    for i, need in enumerate(needs):
        fitting = [name for name, room in free.items() if all(map(int.__ge__, room, need))]
        if wanted > 0 and fitting:
            on, wanted = rng.choice(fitting), wanted - need[2]
            free[on] = [room - each for room, each in zip(free[on], need, strict=True)]
            gpus = {GPU: str(need[2])} if need[2] else {}
            spec = sized({"cpu": f"{need[0]}m", "memory": f"{need[1]}Mi"} | gpus, gpus)
            objects.append(deployment(f"job{i}", [on], spec=spec))
    return flatten(objects), list(free)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    arguments, shares = parser.parse_args(), []
    warm_up()
    for seed in range(arguments.seeds):
        objects, names = cluster(arguments.folder, seed)
        plan = planned(objects, config={"objective": "pack"})
        assert not violations(objects, msgspec.to_builtins(plan))
        bound = int(most_saved(objects, dict.fromkeys(names, 1)) + 1e-6)
        shares.append(plan.after.empty_nodes / bound)
        print(
            f"seed {seed}: {len(plan.moves)} moves take the empty nodes from "
            f"{plan.before.empty_nodes} to {plan.after.empty_nodes} of {len(names)}; "
            f"capacity allows {bound} ({shares[-1]:.1%})"
        )
    conclude([held("of what capacity allows", statistics.mean(shares), floor=0.96, form=".1%")])


if __name__ == "__main__":
    main()
