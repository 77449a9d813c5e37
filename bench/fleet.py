"""What packing saves on a fleet of EC2 instances, against the bound that HiGHS proves.

The file is a table of instance types, as docs/benchmarks.md describes it.

    python -m bench.fleet us-east-1.csv [--seeds 10] [--only nodes lopsided traffic]
"""

import argparse
import csv
import re
import statistics
import time
from functools import partial
from pathlib import Path

import msgspec

from bench.floors import conclude, held
from rescheduler.cluster.well_known import HOURLY_PRICE
from rescheduler.planner import warm_up
from tests.kit.cases import applied
from tests.kit.checker import violations
from tests.kit.fleets import InstanceType, calls, fleet, most_saved
from tests.kit.planning import MB, planned

MOVES, GOAL, HOURS = 300, 0.95, 730
# Of the bound, by whether pods are dealt by nodes' sizes and whether moves are limited.
FLOORS = {(True, True): 0.95, (True, False): 0.87, (False, True): 0.85, (False, False): 0.88}
# The MiB that the fleet's pods take for each millicore.
RATIOS = range(2, 7)
PRICED = {"traffic": {"pricePerGB": 0.02}}
PACK = PRICED | {"objective": "pack"}
# It weighs nothing but the bytes that are billed.
TRAFFIC_ALONE = {"balance": 0, "traffic": PRICED["traffic"] | {"weight": 1, "costs": {"node": 0}}}


def instance_types(path):
    columns = ("allocatable_cpu_milli", "allocatable_memory_mib", "max_pods")
    with path.open(newline="") as file:
        return [
            InstanceType(*(int(row[column]) for column in columns), float(row["usd_per_hour"]))
            for row in csv.DictReader(file)
            if re.fullmatch(r"[cmr]6i\.[248]?xlarge", row["instance_type"])
        ]


def prices(objects):
    nodes = (each["metadata"] for each in objects if each["kind"] == "Node")
    return {each["name"]: HOURS * float(each["annotations"][HOURLY_PRICE]) for each in nodes}


def node_bill(objects):
    """A month of the nodes that have a pod."""
    used = {each["spec"]["nodeName"] for each in objects if each["kind"] == "Pod"}
    return sum(price for name, price in prices(objects).items() if name in used)


def checked(objects, config, limit, flows=()):
    plan = planned(objects, config=config, max_moves=limit, flows=flows)
    assert not violations(objects, msgspec.to_builtins(plan))
    return plan


def nodes(types, seeds, limits, by_size=True):
    for limit in limits:
        shares, closer = [], []
        for seed in range(seeds):
            objects, began = fleet(types, seed, by_size=by_size), time.process_time()
            plan = checked(objects, PACK, limit)
            seconds, before = time.process_time() - began, node_bill(objects)
            saved = before - node_bill(applied(objects, plan.moves))
            idle = sum(prices(objects).values()) - before
            bound = most_saved(objects, prices(objects), limit) - idle
            shares.append(saved / bound)
            closer.append(saved / (most_saved(objects, prices(objects), limit, RATIOS) - idle))
            print(
                f"seed {seed}: {len(plan.moves)} moves save {saved:,.0f} of {before:,.0f} a month, "
                f"{shares[-1]:.1%} of the bound ({seconds:.1f} CPU-seconds)"
            )
        floor, name = FLOORS[by_size, limit is not None], f"limit {limit}, of the"
        yield held(f"{name} bound", statistics.mean(shares), floor=floor, goal=GOAL, form=".1%")
        print(f"at worst {min(shares):.1%}; {statistics.mean(closer):.1%} of the closer bound")


def traffic(types, seeds, limits, effort):
    for limit in limits:
        for seed in range(seeds):
            objects = fleet(types, seed)
            flows = calls(objects, seed, (250, 1000, 4000)[seed % 3] * MB)
            bills = {}
            for name, config in (
                ("packing alone", PACK | {"traffic": PRICED["traffic"] | {"weight": 0}}),
                ("traffic alone", TRAFFIC_ALONE),
                ("both", PACK),
            ):
                plan = checked(objects, config | {"search": {"effort": effort}}, limit, flows)
                bills["start"] = node_bill(objects) + plan.before.monthly_cost
                bills[name] = node_bill(applied(objects, plan.moves)) + plan.after.monthly_cost
            both = bills.pop("both")
            others = ", ".join(f"{name} {bill:,.0f}" for name, bill in bills.items())
            print(f"limit {limit}, seed {seed}: {others}, both {both:,.0f}", flush=True)
            yield held("both, over the better alone", both / min(bills.values()), ceiling=1)


def main():
    parts = {"nodes": nodes, "lopsided": partial(nodes, by_size=False), "traffic": traffic}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--moves", nargs="+", type=int, default=[MOVES, 0], help="0 is no limit")
    parser.add_argument("--effort", type=float, default=1.0, help="search.effort, with traffic")
    arguments = parser.parse_args()
    parts["traffic"] = partial(traffic, effort=arguments.effort)
    types, limits = instance_types(arguments.types), [each or None for each in arguments.moves]
    warm_up()
    conclude([x for name in arguments.only for x in parts[name](types, arguments.seeds, limits)])


if __name__ == "__main__":
    main()
