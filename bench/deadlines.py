"""Drains nodes under deadlines of 30 s, 2 minutes and none, with and without assistance.

Each node runs 14 only replicas with random start times. `kubectl drain` empties it, and at its
deadline it dies. The run fails if assistance is worse in any seed.

    python -m bench.deadlines [--seeds 5]
"""

import argparse
import asyncio
import contextlib
import random
import sys
from typing import NamedTuple

from bench.outages import Outages, workload_of
from rescheduler.cluster import kinds
from rescheduler.sandbox import Sandbox, objects, until
from rescheduler.sandbox.observer import serving
from rescheduler.sandbox.service import Service, configure
from tests.kit.service import STILL, edit, steering_works

WORKLOADS = 14
# By deadline, the longest time that a pod takes to start. Some cannot make it, whatever is done.
SLOWEST = {30: 40, 120: 140, None: 40}
# A pod's second start differs from its first by up to this share.
VARIATION = 0.15
SPOT = {"karpenter.sh/capacity-type": "spot"}
SCALE_DOWN = {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}
# The seconds between the beginnings of two drains.
APART = 4


class Harm(NamedTuple):
    down_at_deadline: int
    seconds_dark: float


class Trial:
    """One node to drain, with a namespace and two empty nodes of its own."""

    def __init__(self, deadline, seed):
        self.deadline, self.seed = deadline, seed
        self.name = f"in-{deadline or 'no'}-s-{seed}"
        rng = random.Random(f"{deadline} {seed}")
        first = {f"app{i}": rng.randint(3, SLOWEST[deadline]) for i in range(WORKLOADS)}
        self._starts = {
            app: (seconds, round(seconds * rng.uniform(1 - VARIATION, 1 + VARIATION)))
            for app, seconds in first.items()
        }

    def start_time(self, pod):
        return self._starts[pod["metadata"]["labels"]["app"]][pod["spec"]["nodeName"] != self.name]

    async def stage(self, box):
        """The pods start on the node, and only then do the others join."""
        pool = {"pool": self.name}
        labels = pool | (SPOT if self.deadline == 30 else {})
        await box.add(objects.namespace(self.name), objects.node(self.name, labels=labels))
        for app in self._starts:
            built = objects.deployment(app, [None], self.name, spec={"nodeSelector": pool})
            await box.add(built[0])
        await until(lambda: self._all_serve(box), 400, f"the pods of {self.name} to start")
        await box.add(objects.node(f"{self.name}-{i}", labels=pool) for i in range(2))

    async def _all_serve(self, box):
        pods = await box.pods(self.name)
        return len(pods) == WORKLOADS and all(map(serving, pods))

    async def drain(self, box, outages):
        taints = [SCALE_DOWN] if self.deadline == 120 else []
        await edit(box, kinds.NODE, self.name, {"spec": {"unschedulable": True, "taints": taints}})
        draining = asyncio.create_task(box.kubectl("drain", self.name))
        await (asyncio.sleep(self.deadline) if self.deadline else asyncio.wait([draining]))
        on_it = {"fieldSelector": f"spec.nodeName={self.name}", "gracePeriodSeconds": 0}
        up = {
            workload_of(pod)
            for pod in await box.pods(self.name)
            if serving(pod) and pod["spec"]["nodeName"] != self.name
        }
        await box.api.request("DELETE", kinds.POD.path(self.name), params=on_it)
        await box.api.delete(kinds.NODE.path(name=self.name))
        await draining
        await until(lambda: self._all_serve(box), 400, f"the pods of {self.name} to serve again")
        dark = sum(each for name, each in outages.dark.items() if name.startswith(f"{self.name}/"))
        return Harm(WORKLOADS - len(up) if self.deadline else 0, dark)


async def measure(trials, assisted):
    by_name = {trial.name: trial for trial in trials}
    async with Sandbox() as box, contextlib.AsyncExitStack() as stack:
        await box.install()
        box.kubelet.start_delay = lambda pod: by_name[pod["metadata"]["namespace"]].start_time(pod)
        await asyncio.gather(*(trial.stage(box) for trial in trials))
        if assisted:
            await configure(box, STILL | {"drain": {"assist": True}})
            service = await stack.enter_async_context(Service(box))
            await steering_works(box)
            await until(lambda: service.metric("cycles_total"), 300, "the first cycle")
        workloads = set(map(workload_of, await box.pods()))
        outages = await stack.enter_async_context(Outages(box.api, workloads))

        async def drain(turn, trial):
            await asyncio.sleep(turn * APART)
            return await trial.drain(box, outages)

        return await asyncio.gather(*(drain(*each) for each in enumerate(trials)))


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    trials = [Trial(deadline, seed) for deadline in SLOWEST for seed in seeds]
    alone, assisted = [await measure(trials, each) for each in (False, True)]
    print(f"Of {WORKLOADS} only replicas, without assistance and with it:")
    print(f"{'Deadline':>8} {'Seed':>5} {'Down at the deadline':>22} {'Seconds dark':>16}")
    failures = []
    for trial, without, with_it in zip(trials, alone, assisted, strict=True):
        down = f"{without.down_at_deadline:16} {with_it.down_at_deadline:5}"
        dark = f"{without.seconds_dark:10.0f} {with_it.seconds_dark:5.0f}"
        print(f"{trial.deadline or 'none':>8} {trial.seed:5} {down} {dark}")
        if any(ours > theirs for ours, theirs in zip(with_it, without, strict=True)):
            failures.append(f"Assistance was worse on {trial.name}.")
        if trial.deadline is None and with_it.seconds_dark:
            failures.append(f"A workload went dark on {trial.name}, which had no deadline.")
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    asyncio.run(main())
